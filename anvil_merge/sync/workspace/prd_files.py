"""Keeping a workspace's PRD files at the revision that counts. anvil refuses every claim while a file differs."""

import base64
import hashlib
import os
import re
from contextlib import suppress

from anvil_merge import system
from anvil_merge.anvil.translation import content_in
from anvil_merge.anvil.workspace import Workspace
from anvil_merge.log.lines import read
from anvil_merge.state.fields import DEFAULT_PRD, loose
from anvil_merge.state.model import PrdFact
from anvil_merge.sync.workspace.id_map import IdMap

_SAFE_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")  # the id comes from the network, and names a file
_WINDOWS_DEVICE = re.compile(r"(aux|con|nul|prn|com[1-9]|lpt[1-9])(\..*)?")


def follow(workspace: Workspace, id_map: IdMap, final_texts: dict[str, PrdFact], log: list[bytes]) -> list[str]:
    """Write each file that has no edits of its own, and return a note on each that has. `log` is the log, in parts."""
    local_digests = {shared: local for local, shared in id_map.renames.items()}
    notes = []
    for prd_id, fact in final_texts.items():
        wanted = local_digests.get(fact.source_sha256, fact.source_sha256)
        if not wanted or not _SAFE_ID.fullmatch(prd_id):
            continue
        path = path_of(workspace, prd_id)
        found = hashlib.sha256(system.contents(path)).hexdigest() if os.path.exists(path) else None
        if found not in (None, wanted, id_map.prd_files.get(prd_id)):
            if id_map.prd_files.get(prd_id) != wanted:  # else they are edits of the revision that counts
                _write(f"{path}.incoming", wanted, log)
                notes.append(
                    f"{path} has edits of yours, and stays. Revision {fact.revision}, which counts, is in "
                    f"{path}.incoming. Merge the two and run `anvil prd parse`, or move that file over yours."
                )
            continue
        if found != wanted:
            _write(path, wanted, log)
        id_map.prd_files[prd_id] = wanted
        with suppress(FileNotFoundError):
            os.unlink(f"{path}.incoming")
    return notes


def path_of(workspace: Workspace, prd_id: str) -> str:
    if prd_id in (DEFAULT_PRD, "prd"):
        return os.path.join(workspace.path, "prd.md")
    name = prd_id
    if prd_id != prd_id.lower() or _WINDOWS_DEVICE.fullmatch(prd_id):  # anvil encodes what a file system may confuse
        name = "_anvil-prd-" + base64.b32encode(prd_id.encode()).decode().rstrip("=")
    return os.path.join(workspace.path, "prds", f"{name}.md")


def _write(path: str, digest: str, log: list[bytes]) -> None:
    """Write the text that has a digest."""
    mentions = [line for part in log for line in part.split(b"\n") if digest.encode() in line]
    for content in map(content_in, read(b"\n".join(mentions)).events):
        if loose(content, "source_sha256") == digest and (text := loose(content, "source_text")):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            system.replace(path, text.encode())
            return
