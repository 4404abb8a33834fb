"""Which line of a workspace is which shared event.

The table is written after the log that it describes, and names the bytes that it covers. So after a crash it covers
too little, or nothing. The lines beyond it are then matched to their shared twins by content, and none is sent twice.
"""

import hashlib
import json
import os
import zlib
from copy import copy
from dataclasses import dataclass, field

from anvil_merge import system
from anvil_merge.anvil.workspace import Workspace
from anvil_merge.errors import Refusal
from anvil_merge.storage.layout import Folder

DIRECTORY = "bridge"
FORMAT = 1
NOT_SHARED = ""  # the shared id of a helper line


@dataclass
class Table:
    size: int = 0  # of the part of the workspace's log that it covers
    checksum: int = 0  # of that part
    ids: dict[str, str] = field(default_factory=dict)  # shared id by local id, in the workspace's order
    renames: dict[str, str] = field(default_factory=dict)  # the same for operation ids and digests that differ
    tip: str | None = None  # see Lineage
    titles: dict[str, str] = field(default_factory=dict)  # by shared id, for PRD texts that were retitled here
    held: list[str] = field(default_factory=list)  # shared lines that a secret keeps on this machine
    prd_files: dict[str, str] = field(default_factory=dict)  # by PRD, the digest of the text that its file last had
    told: list[str] = field(default_factory=list)  # the deletions of survivors that the user has heard of
    tolerated: list[str] = field(default_factory=list)  # the faults, by our schemas, in lines that this anvil wrote
    screened: list[str] = field(default_factory=list)  # what was kept from anvil, and the user has heard of

    def covers_start_of(self, data: bytes) -> bool:
        return len(data) >= self.size and zlib.crc32(memoryview(data)[: self.size]) == self.checksum

    def extend_over(self, data: bytes) -> None:
        """Cover the bytes that follow."""
        self.size += len(data)
        self.checksum = zlib.crc32(data, self.checksum)

    def copy(self) -> "Table":
        return Table(**{name: copy(value) for name, value in vars(self).items()})

    def emptied(self) -> "Table":
        """Return the table for a log that starts again."""
        return Table(held=self.held, prd_files=dict(self.prd_files), told=self.told, screened=self.screened)


def path_of(folder: Folder, workspace: Workspace) -> str:
    """A clone that is moved, or used with `ANVIL_ROOT`, has more than one workspace."""
    return folder.file(DIRECTORY, f"{hashlib.sha256(os.fsencode(workspace.path)).hexdigest()[:12]}.json")


def load(path: str) -> Table:
    try:
        stored = json.loads(system.contents(path))
        if stored.pop("format") > FORMAT:
            raise Refusal(f"a newer anvil-merge wrote {path}. Upgrade this one.")
        return Table(**stored)
    except (ValueError, KeyError, TypeError, AttributeError):  # missing or damaged: matching by content restores it
        return Table()


def save(path: str, table: Table) -> None:
    system.replace(path, json.dumps({"format": FORMAT, **vars(table)}, separators=(",", ":")).encode(), mode=0o600)
