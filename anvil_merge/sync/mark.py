"""The mark by which the pre-push script knows, without starting Python, that there is no state to send.

It is a file that lists the logs which were wholly published when it was written. The script goes on only if one of
them is not older than the mark.
"""

import os
from collections.abc import Mapping
from contextlib import suppress

from anvil_merge import system
from anvil_merge.storage.layout import Folder
from anvil_merge.sync import ledger

NAME = "all-published"


def put(folder: Folder, other_logs: Mapping[str, str]) -> None:
    """Mark the clone, unless an event is unpublished. `other_logs` has their stamps from before they were read.

    The mark is written first and checked second. A write that the check misses is then no older than the mark.
    """
    paths = [folder.log, *other_logs]
    system.replace(folder.file(NAME), *(os.fsencode(path) + b"\n" for path in paths), durable=False)
    if ledger.counted(folder) != 0 or any(ledger.stamp(path) != stamp for path, stamp in other_logs.items()):
        remove(folder)


def renew(folder: Folder) -> None:
    """Keep the mark good after events came in from the branch, so that a push after a pull is not slowed."""
    with suppress(FileNotFoundError):
        written = os.stat(folder.file(NAME)).st_mtime_ns
        paths = os.fsdecode(system.contents(folder.file(NAME))).splitlines()
        other_logs = {path: ledger.stamp(path) for path in paths[1:]}
        if all(os.stat(path).st_mtime_ns < written for path in other_logs):
            put(folder, other_logs)


def remove(folder: Folder) -> None:
    with suppress(FileNotFoundError):
        os.unlink(folder.file(NAME))
