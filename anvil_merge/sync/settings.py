"""The branch's files besides the log. The config seeds a new clone, and false alarms are pooled."""

import os

from anvil_merge import system
from anvil_merge.git.repo import Repo
from anvil_merge.log.lines import text_of
from anvil_merge.storage.layout import Folder
from anvil_merge.sync import branch, segments
from anvil_merge.sync.branch import ALLOWED, HEADER, README, SEEDS
from anvil_merge.sync.ledger import Version


def take_in(repo: Repo, folder: Folder, version: Version, known: Version) -> None:
    """A file that this clone has is never replaced."""
    wanted = {
        name: blob
        for name, blob in version.other_files.items()
        if (name in SEEDS and not os.path.exists(folder.file(name)))
        or (name == ALLOWED and blob != known.other_files.get(name))
    }
    texts = branch.read(repo, version.commit, wanted.values())
    for name, blob in wanted.items():
        if name == ALLOWED:
            pool(folder, texts[blob])
        else:
            system.replace(folder.file(name), texts[blob])


def pool(folder: Folder, allowed: bytes) -> None:
    """Add another list of false alarms to a folder's. Its lines go first, so that all clones settle on one text."""
    own = system.contents(folder.allowed)
    lines = dict.fromkeys(line.strip() for line in f"{text_of(allowed)}\n{text_of(own)}".encode().splitlines())
    pooled = b"".join(line + b"\n" for line in lines if line)
    if pooled != own:
        system.replace(folder.allowed, pooled)


def outgoing(folder: Folder, version: Version) -> dict[str, bytes]:
    """Return the files that the next commit adds or changes, by name."""
    texts = {HEADER: branch.header_for(folder.prefix), README: branch.README_TEXT}
    texts |= {name: system.contents(folder.file(name)) for name in SEEDS}
    changed = {name: text for name, text in texts.items() if text and name not in version.other_files}
    allowed = system.contents(folder.allowed)
    if allowed and segments.blob_id(allowed, like=version.commit) != version.other_files.get(ALLOWED):
        changed[ALLOWED] = allowed
    return changed
