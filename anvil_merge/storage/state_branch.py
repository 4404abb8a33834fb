"""The format of the branch `anvil-state`: reading a commit of it, and writing the next.

    state.json              which project this is, and where its home is: see project_home.py
    events-000001.jsonl     the log, in segments that concatenate to an ordinary log
    events-000002.jsonl
    config.yaml, id_mapping.json, allowed-findings, purges, README.md

Anyone who can push may have written the branch. So it is never checked out, and only these names are read, as blobs.
Any other file is kept as it is.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from anvil_merge.errors import Code, Refusal
from anvil_merge.git.config import Config
from anvil_merge.git.repo import OFFLINE, Repo, blob_id, reason
from anvil_merge.log.event import MAX_LINE_BYTES
from anvil_merge.storage import branch_segments
from anvil_merge.storage.branch_segments import Segment

BRANCH = "anvil-state"
# A sync keeps a ref of its own. If it moved origin/anvil-state while the user's `git pull` did, the pull would fail.
OUR_REF = "refs/anvil/state"
HIDDEN_REF = "refs/anvil/hidden"  # where `share --hidden` keeps the state on the remote
THIS_CLONE = "."  # git's name for the repository itself, which stands in for a remote where there is none
HEADER = "state.json"
README = "README.md"
ALLOWED = "allowed-findings"
PURGES = "purges"
CONFIG = "config.yaml"
ID_MAPPING = "id_mapping.json"
MAX_FILE_BYTES = MAX_LINE_BYTES + (8 << 20)

README_TEXT = b"""\
# anvil-state

This branch holds the project's tasks, claims and evidence. `anvil-merge sync` writes it, and `anvil-merge install`
joins it. Do not merge it, and do not edit it by hand.
"""


class BadBranch(Refusal):
    """The branch holds something that no sync would have written."""

    code = Code.BAD_BRANCH

    def __init__(self, commit: str, fault: str) -> None:
        super().__init__(
            f"{BRANCH} at {commit[:12]} {fault}, so nothing was taken from it. "
            "Revert the commit that did that, or restore it from a clone that has joined with "
            "`anvil-merge sync --republish`, which also undoes a reset."
        )


class MissingFile(Refusal):
    """This clone lacks a blob of the branch."""


class Version(NamedTuple):
    """The files of one commit of the branch. `Version()` is a branch that does not exist."""

    commit: str = ""
    segments: tuple[Segment, ...] = ()
    other_files: Mapping[str, str] = {}  # the blob of each, by name
    foreign: Mapping[str, str] = {}  # the mode, type and id of each entry that is not ours, by name

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> "Version":
        if not stored:
            return cls()
        files = stored["other_files"], stored.get("foreign", {})
        return cls(stored["commit"], tuple(map(Segment._make, stored["segments"])), *files)

    @property
    def size(self) -> int:
        """The size of its log."""
        return sum(segment.size for segment in self.segments)

    def size_shared_with(self, other: "Version", limit: int) -> int:
        """Return the size of the segments that open both logs, up to a limit."""
        size = 0
        for mine, theirs in zip(self.segments, other.segments, strict=False):
            if mine != theirs or size + mine.size > limit:
                break
            size += mine.size
        return size


class Revision(NamedTuple):
    """A version with its text. Its log is the first `start` bytes of the live log, and then `end`."""

    version: Version
    start: int
    end: bytes


def tracking_ref(remote: str, hidden: bool = False) -> str:
    """Name the ref that the user's own `git fetch` moves. With no remote, other clones push to the state's own ref."""
    if remote == THIS_CLONE:
        return HIDDEN_REF if hidden else f"refs/heads/{BRANCH}"
    return f"refs/remotes/{remote}/{BRANCH}{'-hidden' if hidden else ''}"


def place(remote: str) -> str:
    """Name the branch as messages do."""
    return BRANCH if remote == THIS_CLONE else f"{BRANCH} on {remote}"


def segment_name(index: int) -> str:
    return f"events-{index + 1:06d}.jsonl"


# Reading


def is_state(repo: Repo, commit: str) -> bool:
    """Tell a commit of the branch from one of the code."""
    return bool(repo.ask("ls-tree", "--full-tree", commit, "--", segment_name(0)))


def read_version(repo: Repo, commit: str) -> Version:
    """List the files of a commit, or refuse. Sizes are checked first, as a small pack can hold a huge blob."""
    if not commit:
        return Version()
    files: dict[str, Segment] = {}
    foreign = {}
    listing = repo.attempt("ls-tree", "-z", "--long", "--full-tree", commit, env=OFFLINE)
    if listing.returncode:
        raise _lacking(commit)
    for entry in os.fsdecode(listing.stdout).split("\0")[:-1]:
        about, _, name = entry.partition("\t")
        mode, kind, blob, size = about.split()
        if name not in (HEADER, README, ALLOWED, PURGES, CONFIG, ID_MAPPING) and not re.fullmatch(
            r"events-\d+\.jsonl", name
        ):
            foreign[name] = f"{mode} {kind} {blob}"
            continue
        if mode not in ("100644", "100755") or name in files:
            raise BadBranch(commit, f"holds {name!r}, which is not a plain file")
        if not size.isdigit():
            raise _lacking(commit)
        if int(size) > MAX_FILE_BYTES:
            raise BadBranch(commit, f"holds a file of more than {MAX_FILE_BYTES >> 20} MiB")
        files[name] = Segment(blob, int(size))
    ordered: list[Segment] = []
    while segment_name(len(ordered)) in files:
        ordered.append(files.pop(segment_name(len(ordered))))
    if HEADER not in files:
        raise BadBranch(commit, f"has no {HEADER}")
    if stray := sorted(name for name in files if name.startswith("events-")):
        raise BadBranch(commit, f"holds {stray[0]!r}, and not the segment before it")
    return Version(commit, tuple(ordered), {name: file.blob for name, file in files.items()}, foreign)


def read_file(repo: Repo, version: Version, name: str) -> bytes:
    """Read one of a version's files other than its segments."""
    if (text := repo.blob(version.other_files[name])) is None:
        raise _lacking(version.commit)
    return text


def read_segments(repo: Repo, version: Version, start: int = 0) -> Iterator[tuple[str, Segment, bytes]]:
    """Yield each segment with its name and its text, from an offset of the log on."""
    offset = 0
    for index, segment in enumerate(version.segments):
        if offset + segment.size > start:
            if (text := repo.blob(segment.blob)) is None:
                raise _lacking(version.commit)
            yield segment_name(index), segment, text[max(start - offset, 0) :]
        offset += segment.size


def read_from(repo: Repo, version: Version, start: int) -> bytes:
    """Return a version's log from an offset on."""
    return b"".join(text for _, _, text in read_segments(repo, version, start))


def size_in_common(path: str, version: Version) -> int:
    """Return the size of the leading segments that a file opens with. git need not unpack those."""
    size = 0
    with open(path, "rb") as file:
        for segment in version.segments:
            if blob_id(file.read(segment.size), like=segment.blob) != segment.blob:
                break
            size += segment.size
    return size


def _lacking(commit: str) -> MissingFile:
    return MissingFile(f"this clone lacks a file of {BRANCH} at {commit[:12]}. Run `anvil-merge sync`.")


# Writing


def stable_segments(parent: Version, unchanged: int) -> Version:
    """Return the leading segments that the next commit keeps, if so many bytes of the log are unchanged."""
    kept, size = [], 0
    for segment in parent.segments[:-1]:  # the last one ended only because the log did
        if size + segment.size > unchanged or segment.size < branch_segments.WHOLE.least:
            break
        kept.append(segment)
        size += segment.size
    return Version(segments=tuple(kept))


def write_version(repo: Repo, parent: Version, kept: Version, end: bytes, new_files: Mapping[str, bytes]) -> Version:
    """Write the blobs for a log that is some kept segments and then an end. The version has no commit yet."""
    known, stored = {segment.blob for segment in parent.segments}, list(kept.segments)
    for text in branch_segments.cut(end):
        blob = blob_id(text, like=parent.commit)
        stored.append(Segment(blob if blob in known else _write_blob(repo, text), len(text)))
    written = {name: _write_blob(repo, text) for name, text in new_files.items()}
    return Version("", tuple(stored), {**parent.other_files, **written}, parent.foreign)


def commit(config: Config, version: Version, parent: str, subject: str, timeout: float | None) -> Version:
    """Commit a version as the user. Unlike `git commit`, commit-tree signs only when it is told to."""
    repo = config.repo
    blobs = {segment_name(index): segment.blob for index, segment in enumerate(version.segments)}
    entries = {name: f"100644 blob {blob}" for name, blob in {**blobs, **version.other_files}.items()}
    listing = "".join(f"{entry}\t{name}\0" for name, entry in {**version.foreign, **entries}.items())
    options = [repo.run("mktree", "-z", "--missing", stdin=os.fsencode(listing)).decode().strip()]
    if parent:
        options += ["-p", parent]
    if config.is_true("commit.gpgsign"):
        options.append("-S")
    done = repo.attempt("commit-tree", *options, "-m", f"[skip ci] {subject}", timeout=timeout)
    if done.returncode:
        raise Refusal(f"git could not commit to {BRANCH}: {reason(done)}")
    return version._replace(commit=done.stdout.decode().strip())


def _write_blob(repo: Repo, text: bytes) -> str:
    return repo.run("hash-object", "-w", "--stdin", stdin=text).decode().strip()
