"""The format of the branch `anvil-state`: reading a commit of it, and writing the next.

    state.json              {"format": 1, "path": "services/api"}
    events-000001.jsonl     the log, in segments that concatenate to an ordinary log
    events-000002.jsonl
    config.yaml, id_mapping.json, allowed-findings, README.md

Anyone who can push may have written the branch. So it is never checked out, and only these names are read, as blobs.
"""

import json
import os
import posixpath
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from anvil_merge.errors import Refusal
from anvil_merge.git.repo import OFFLINE, Repo, reason
from anvil_merge.log import lines
from anvil_merge.log.event import MAX_LINE_BYTES
from anvil_merge.sync import BRANCH, segments
from anvil_merge.sync.ledger import Version
from anvil_merge.sync.segments import Segment

FORMAT = 1
HEADER = "state.json"
README = "README.md"
ALLOWED = "allowed-findings"
CONFIG = "config.yaml"
SEEDS = (CONFIG, "id_mapping.json")  # a new clone starts with these, and then has its own
MAX_FILE_BYTES = MAX_LINE_BYTES + (8 << 20)

README_TEXT = b"""\
# anvil-state

This branch holds the project's tasks, claims and evidence. `anvil-merge sync` writes it, and `anvil-merge install`
joins it. Do not merge it, and do not edit it by hand.
"""


class BadBranch(Refusal):
    """The branch holds something that no sync would have written."""

    def __init__(self, commit: str, fault: str) -> None:
        super().__init__(
            f"{BRANCH} at {commit[:12]} {fault}, so nothing was taken from it. "
            "Revert the commit that did that, then run `anvil-merge sync`."
        )


class Listing(NamedTuple):
    """A commit whose file names are in order. None of its files has been read yet."""

    commit: str
    segments: list[str]  # their blobs, in order
    other_files: dict[str, str]

    @property
    def blobs(self) -> list[str]:
        return [*self.segments, *self.other_files.values()]


def segment_name(index: int) -> str:
    return f"events-{index + 1:06d}.jsonl"


def listing(repo: Repo, commit: str) -> Listing:
    blobs = {}
    for entry in os.fsdecode(repo.run("ls-tree", "-z", "--full-tree", commit, env=OFFLINE)).split("\0")[:-1]:
        about, _, name = entry.partition("\t")
        mode, _, blob = about.split()
        if mode not in ("100644", "100755") or name in blobs:
            raise BadBranch(commit, f"holds {name!r}, which is not a plain file")
        blobs[name] = blob
    ordered: list[str] = []
    while segment_name(len(ordered)) in blobs:
        ordered.append(blobs.pop(segment_name(len(ordered))))
    if HEADER not in blobs:
        raise BadBranch(commit, f"has no {HEADER}")
    if odd := sorted(blobs.keys() - {HEADER, README, ALLOWED, *SEEDS}):
        project_path(repo, commit, blobs)  # a newer format may have other files, and that is the better message
        raise BadBranch(commit, f"holds {odd[0]!r}, which has no place there")
    return Listing(commit, ordered, blobs)


def project_path(repo: Repo, commit: str, other_files: Mapping[str, str]) -> str:
    """Read the header: the path from the top of a worktree to the project, which is empty for the top itself."""
    try:
        header = json.loads(read(repo, commit, [other_files[HEADER]])[other_files[HEADER]])
        if header["format"] > FORMAT:
            raise Refusal(f"{BRANCH} is in format {header['format']}. Upgrade anvil-merge to read it.")
        path: str = header["path"]
        parts = {part.lower() for part in path.split("/")}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise BadBranch(commit, f"has a {HEADER} that cannot be read") from None
    if path and (parts & {"", ".", "..", ".git"} or not path.isprintable() or posixpath.isabs(path)):
        raise BadBranch(commit, f"gives the project the path {path!r}")
    return path


def header_for(path: str) -> bytes:
    return json.dumps({"format": FORMAT, "path": path}).encode() + b"\n"


def read(repo: Repo, commit: str, blobs: Iterable[str]) -> dict[str, bytes]:
    """Read some files of a commit. Their sizes are checked first, as a small pack can hold a huge blob."""
    wanted = list(dict.fromkeys(blobs))
    if not wanted:
        return {}
    request = "".join(f"{blob}\n" for blob in wanted).encode()
    sizes = repo.run("cat-file", "--batch-check=%(objectsize)", stdin=request, env=OFFLINE, check=False).split()
    if any(size.isdigit() and int(size) > MAX_FILE_BYTES for size in sizes):
        raise BadBranch(commit, f"holds a file of more than {MAX_FILE_BYTES >> 20} MiB")
    texts = {}
    for blob in wanted:
        if (text := repo.blob(blob)) is None:
            raise Refusal(f"this clone lacks a file of {BRANCH} at {commit[:12]}. Run `anvil-merge sync`.")
        texts[blob] = text
    return texts


def store(repo: Repo, log: bytes, parent: Version, parent_log: bytes, new_files: Mapping[str, bytes]) -> Version:
    """Write the blobs for a log, and return a version that has no commit yet. The unchanged start costs nothing."""
    unchanged = lines.common_size(log, parent_log, len(log))
    stored, start = [], 0
    for segment in parent.segments[:-1]:  # the last one ended only because the log did
        if start + segment.size > unchanged or segment.size < segments.WHOLE.least:
            break
        stored.append(segment)
        start += segment.size
    known = {segment.blob for segment in parent.segments}
    for text in segments.cut(log, start):
        blob = segments.blob_id(text, like=parent.commit)
        stored.append(Segment(blob if blob in known else _write_blob(repo, text), len(text)))
    written = {name: _write_blob(repo, text) for name, text in new_files.items()}
    return Version("", tuple(stored), {**parent.other_files, **written})


def commit(repo: Repo, version: Version, parent: str, subject: str, timeout: float | None) -> Version:
    """Commit a version as the user. Unlike `git commit`, commit-tree signs only when it is told to."""
    blobs = {segment_name(index): segment.blob for index, segment in enumerate(version.segments)}
    entries = "".join(f"100644 blob {blob}\t{name}\n" for name, blob in {**blobs, **version.other_files}.items())
    options = [repo.run("mktree", "--missing", stdin=entries.encode()).decode().strip()]
    if parent:
        options += ["-p", parent]
    if repo.ask("config", "--type=bool", "commit.gpgSign") == "true":
        options.append("-S")
    done = repo.attempt("commit-tree", *options, "-m", f"{subject} [skip ci]", timeout=timeout)
    if done.returncode:
        raise Refusal(f"git could not commit to {BRANCH}: {reason(done)}")
    return version._replace(commit=done.stdout.decode().strip())


def _write_blob(repo: Repo, text: bytes) -> str:
    return repo.run("hash-object", "-w", "--stdin", stdin=text).decode().strip()
