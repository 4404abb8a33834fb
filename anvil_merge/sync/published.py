"""The published log: putting it together from segments, and checking it before any of it is believed."""

from typing import NamedTuple

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.log import local_mode
from anvil_merge.log.event import SYSTEM_ACTOR, Event
from anvil_merge.log.lines import chunks, read
from anvil_merge.log.log import Log
from anvil_merge.storage.layout import Folder
from anvil_merge.sync import BRANCH, branch, ledger, segments
from anvil_merge.sync.branch import BadBranch
from anvil_merge.sync.difference import Difference
from anvil_merge.sync.ledger import Version
from anvil_merge.sync.segments import Segment

Texts = dict[str, bytes | memoryview]  # by blob


class Published(NamedTuple):
    version: Version = Version()
    log: bytes = b""


class Rewound(Refusal):
    """The branch lacks events that it once held. Someone may be purging a secret, so they are not just sent again."""

    def __init__(self, how: str) -> None:
        super().__init__(
            f"{BRANCH} {how}. This clone still has every event, and sent none. Ask whoever did that why. "
            "To send them all again, run `anvil-merge sync --republish`."
        )


def repo_of(folder: Folder) -> Repo:
    """Run git at the top, as the project's own folder may not exist on this branch."""
    assert folder.worktree, "only a clone has shared state"
    return Repo(folder.worktree.top)


def as_recorded(folder: Folder, live: bytes) -> bytes:
    """Return the published log as the ledger knows it. git is asked only for segments that `live` has changed."""
    known = ledger.load(folder).published.segments
    found, repo = segments.found_in(live, known), repo_of(folder)
    return b"".join(found.get(segment.blob) or repo.blob(segment.blob) or b"" for segment in known)


def at(folder: Folder, revision: str) -> bytes | None:
    """Return the log at a revision of the branch, or None for any other revision, such as one of the code."""
    repo = repo_of(folder)
    commit = repo.commit(revision)
    if not commit or not repo.ask("ls-tree", "--full-tree", commit, "--", branch.segment_name(0)):
        return None
    blobs = branch.listing(repo, commit).segments
    texts = branch.read(repo, commit, blobs)
    return b"".join(texts[blob] for blob in blobs)


def unpublished(folder: Folder, live: bytes) -> list[Event]:
    return Difference.between(live, as_recorded(folder, live)).events


def unpublished_ids(folder: Folder) -> set[str]:
    if ledger.counted(folder) == 0:
        return set()
    return {event.id for event in unpublished(folder, system.contents(folder.log))}


def inventory(folder: Folder) -> Log:
    """Return the events that the branch holds."""
    return Log(as_recorded(folder, system.contents(folder.log)))


def load(repo: Repo, folder: Folder, commit: str, known: Version, live: bytes) -> Published:
    """Read a commit of the branch. Refuse one that is damaged, is another project's, or lacks events of `known`."""
    if not commit:
        if known.commit:
            raise Rewound("was deleted")
        return Published()
    texts: Texts = {**segments.found_in(live, known.segments)}
    if commit == known.commit:
        texts |= branch.read(repo, commit, (blob for blob, _ in known.segments if blob not in texts))
        return Published(known, b"".join(texts[blob] for blob, _ in known.segments))

    listed = branch.listing(repo, commit)
    if listed.other_files[branch.HEADER] != known.other_files.get(branch.HEADER):
        _check_path(folder, branch.project_path(repo, commit, listed.other_files))
    texts |= branch.read(repo, commit, (blob for blob in listed.segments if blob not in texts))
    checked = {segment.blob for segment in known.segments}
    for index, blob in enumerate(listed.segments):
        if blob not in checked:
            _check_segment(commit, index, bytes(texts[blob]))
    log = b"".join(texts[blob] for blob in listed.segments)
    check_same_project(live, log, BRANCH)
    _check_nothing_is_missing(repo, known, listed, texts)
    sized = tuple(Segment(blob, len(texts[blob])) for blob in listed.segments)
    return Published(Version(commit, sized, listed.other_files), log)


def check_same_project(ours: bytes, theirs: bytes, their_name: str) -> None:
    mine, yours = _project_of(ours), _project_of(theirs)
    if mine and yours and mine != yours:
        raise Refusal(f"{their_name} holds the project {yours!r}, and this clone has {mine!r}. They were not merged.")


def _project_of(log: bytes) -> str:
    opening = next(chunks(log, len(log), step=1 << 14), b"")
    return next((event.target_id for event in read(opening).events if event.action == "project.created"), "")


def _check_path(folder: Folder, path: str) -> None:
    if path != folder.prefix:
        raise Refusal(
            f"{BRANCH} holds the project in {path or 'the top folder'}, and this is the one in "
            f"{folder.prefix or 'the top folder'}. A repository can share one project."
        )


def _check_segment(commit: str, index: int, text: bytes) -> None:
    name, reading = branch.segment_name(index), read(text)
    if reading.damage:
        raise BadBranch(commit, f"is damaged: line {reading.damage[0].number} of {name} {reading.damage[0].reason}")
    if reading.torn:
        raise BadBranch(commit, f"is damaged: {name} is cut short")
    if local_mode.unmigrated(reading.events):
        raise BadBranch(commit, f"is damaged: {name} holds a local-mode event")


def _check_nothing_is_missing(repo: Repo, known: Version, listed: branch.Listing, texts: Texts) -> None:
    """Events are compared, and not ancestry: a shallow clone has none, and a new commit can remove events too."""
    before, after = {segment.blob for segment in known.segments}, set(listed.segments)
    old = [texts.get(blob) or repo.blob(blob) for blob in before - after]
    if None in old:  # git keeps every ancestor of the tip, so the old commit is not one
        raise Rewound("was rewound")
    change = Difference.between(b"\n".join(filter(None, old)), b"\n".join(texts[blob] for blob in after - before))
    if missing := [event for event in change.events if event.actor != SYSTEM_ACTOR]:
        raise Rewound(f"was rewound: it lacks {len(missing):,} of the events that it held")
