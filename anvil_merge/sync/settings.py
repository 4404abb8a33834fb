"""The branch's files besides the log. The config seeds a new clone, and false alarms are pooled."""

import os
from collections.abc import Iterable, Mapping

from anvil_merge import system
from anvil_merge.git.repo import blob_id
from anvil_merge.log.lines import text_of
from anvil_merge.storage import state_branch
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import ALLOWED, HEADER, README, SEEDS, Version


def incoming(store: SharedStore, version: Version, known: Version) -> dict[str, bytes]:
    """Read the files of a version that this clone has not seen, by name."""
    seeds = [name for name in SEEDS if name in version.other_files and not os.path.exists(store.folder.file(name))]
    is_allowed_new = version.other_files.get(ALLOWED) not in (None, known.other_files.get(ALLOWED))
    names = [*seeds, ALLOWED] if is_allowed_new else seeds
    return {name: state_branch.read_file(store.repo, version, name) for name in names}


def of_folder(folder: Folder, seeds: Iterable[str] = SEEDS) -> dict[str, bytes]:
    """Read a folder's own files, by name."""
    return {name: text for name in (*seeds, ALLOWED) if (text := system.contents(folder.file(name)))}


def apply(folder: Folder, texts: Mapping[str, bytes]) -> None:
    """Give a folder some files. False alarms are added to its own, and no other file that it has is replaced."""
    for name, text in texts.items():
        if name == ALLOWED:
            _pool(folder, text)
        elif not os.path.exists(folder.file(name)):
            system.replace(folder.file(name), text)


def outgoing(folder: Folder, version: Version) -> dict[str, bytes]:
    """Return the files that the next commit adds or changes, by name."""
    texts = {HEADER: state_branch.header_for(folder.prefix), README: state_branch.README_TEXT, **of_folder(folder)}
    changed = {name: text for name, text in texts.items() if name not in version.other_files}
    if ALLOWED in texts and blob_id(texts[ALLOWED], like=version.commit) != version.other_files.get(ALLOWED):
        changed[ALLOWED] = texts[ALLOWED]
    return changed


def _pool(folder: Folder, allowed: bytes) -> None:
    """Add another list of false alarms to a folder's. Its lines go first, so that all clones settle on one text."""
    own = system.contents(folder.allowed)
    lines = dict.fromkeys(line.strip() for line in f"{text_of(allowed)}\n{text_of(own)}".encode().splitlines())
    pooled = b"".join(line + b"\n" for line in lines if line)
    if pooled != own:
        system.replace(folder.allowed, pooled)
