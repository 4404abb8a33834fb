"""The evidence buffer: ignored files, readable by their owner only, that may hold secrets."""

import hashlib
import os

from anvil_merge.log import files
from anvil_merge.store.layout import BUFFER, Folder


def keep(folder: Folder, data: bytes, pattern: str) -> str:
    """Store bytes under a name in which {} stands for their digest. Return the path."""
    path = os.path.join(folder.private(BUFFER), pattern.format(hashlib.sha256(data).hexdigest()[:16]))
    files.replace(path, data, mode=0o600)
    return path


def back_up(folder: Folder, data: bytes) -> str:
    return keep(folder, data, "backup-{}.bak")
