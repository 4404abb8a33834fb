"""`IdMap`: which line of a workspace is which shared event.

The id map is written after the log that it describes, and names the bytes that it covers. So after a crash it covers
too little, or nothing. The lines beyond it are then matched to their shared twins by content, and none is sent twice.
"""

import hashlib
import os
import zlib
from copy import copy
from dataclasses import dataclass, field

from anvil_merge.anvil.workspace import Workspace
from anvil_merge.storage.clone_database import CloneDatabase, Fact

NOT_SHARED = ""  # the shared id of a helper line


@dataclass
class IdMap:
    size: int = 0  # of the part of the workspace's log that it covers
    checksum: int = 0  # of that part
    ids: dict[str, str] = field(default_factory=dict)  # shared id by local id, in the workspace's order
    renames: dict[str, str] = field(default_factory=dict)  # the same for operation ids and digests that differ
    tip: str | None = None  # see Lineage
    titles: dict[str, str] = field(default_factory=dict)  # by shared id, for PRD texts that were retitled here
    withheld: list[str] = field(default_factory=list)  # shared lines that a secret keeps on this machine
    prd_files: dict[str, str] = field(default_factory=dict)  # by PRD, the digest of the text that its file last had
    tolerated: list[str] = field(default_factory=list)  # the faults, by our schemas, in lines that this anvil wrote
    diverged: bool = False  # a line was shared in a form with another effect, so the log must be written anew

    def covers_start_of(self, data: bytes) -> bool:
        return len(data) >= self.size and zlib.crc32(memoryview(data)[: self.size]) == self.checksum

    def extend_over(self, data: bytes) -> None:
        """Cover the bytes that follow."""
        self.size += len(data)
        self.checksum = zlib.crc32(data, self.checksum)

    def copy(self) -> "IdMap":
        return IdMap(**{name: copy(value) for name, value in vars(self).items()})

    def emptied(self) -> "IdMap":
        """Return the id map for a log that starts again."""
        return IdMap(withheld=self.withheld, prd_files=dict(self.prd_files))


def key_of(workspace: Workspace) -> str:
    """Name a workspace in the clone's database. A clone that is moved, or used with `ANVIL_ROOT`, has several."""
    return hashlib.sha256(os.fsencode(workspace.path)).hexdigest()[:12]


def load(database: CloneDatabase, key: str) -> IdMap:
    """Return a workspace's id map. If it is lost, matching by content restores it."""
    return IdMap(**database.get(Fact.ID_MAP, key) or {})


def save(database: CloneDatabase, key: str, id_map: IdMap) -> None:
    database.set(Fact.ID_MAP, vars(id_map), key)
