"""Cutting a log into the files of the state branch, so that a sync writes only what changed.

The lines themselves decide where a segment ends. Cuts at fixed offsets would all move when a late event sorts into the
middle, and every later blob would be new. These stay where they are, and two clones with one log write the same blobs.
"""

import zlib
from collections.abc import Iterator
from typing import NamedTuple


class Grain(NamedTuple):
    """How finely a log is cut."""

    least: int  # the bytes that a segment has before it can end
    usual_extra: int  # how far past that the cut comes, on average


# These numbers are part of the branch's format. Every sync stores the last segment anew, so the lines that do not yet
# fill a whole segment are cut into short ones.
WHOLE = Grain(least=160 * 1024, usual_extra=96 * 1024)
SHORT = Grain(least=8 * 1024, usual_extra=8 * 1024)


class Segment(NamedTuple):
    blob: str  # its id in git
    size: int


def cut(log: bytes) -> Iterator[bytes]:
    """Cut a log into runs of whole lines. It may also be the rest of one, after a whole segment."""
    start = 0
    for grain in (WHOLE, SHORT):
        while stop := _end_of_segment(log, start, grain):
            yield log[start:stop]
            start = stop
    if start < len(log):
        yield log[start:]


def _end_of_segment(log: bytes, start: int, grain: Grain) -> int | None:
    """Find where a segment ends.

    Each line's chance to end the segment is in proportion to its length, so long lines make no larger segments.
    """
    line_start = max(start, log.rfind(b"\n", start, start + grain.least - 1) + 1)
    while line_end := log.find(b"\n", line_start) + 1:
        line = log[line_start:line_end]
        if zlib.crc32(line) % grain.usual_extra < len(line):
            return line_end
        line_start = line_end
    return None
