"""Cutting a log into the files of the state branch, so that a sync writes only what changed.

The lines themselves decide where a segment ends. Cuts at fixed offsets would all move when a late event sorts into the
middle, and every later blob would be new. These stay where they are, and two clones with one log write the same blobs.
"""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Both numbers are part of the branch's format.
LEAST_BYTES = 80 * 1024  # no segment but the last is shorter
USUAL_EXTRA_BYTES = 48 * 1024  # how far past that the cut comes, on average


class Segment(NamedTuple):
    blob: str  # its id in git
    size: int


def cut(log: bytes, start: int = 0) -> Iterator[bytes]:
    """Cut a log into runs of whole lines, from the start of a segment on."""
    while start < len(log):
        stop = _end_of_segment(log, start)
        yield log[start:stop]
        start = stop


def _end_of_segment(log: bytes, start: int) -> int:
    """Each line's chance to end the segment is in proportion to its length, so long lines make no larger segments."""
    line_start = max(start, log.rfind(b"\n", start, start + LEAST_BYTES - 1) + 1)
    while line_end := log.find(b"\n", line_start) + 1:
        line = log[line_start:line_end]
        if zlib.crc32(line) % USUAL_EXTRA_BYTES < len(line):
            return line_end
        line_start = line_end
    return len(log)


def found_in(log: bytes, segments: Sequence[Segment]) -> dict[str, memoryview]:
    """Return the text of the leading segments that a log still opens with, by blob. git need not unpack those."""
    found, start, view = {}, 0, memoryview(log)
    for segment in segments:
        text = view[start : start + segment.size]
        if blob_id(text, like=segment.blob) != segment.blob:
            break
        found[segment.blob] = text
        start += segment.size
    return found


def blob_id(text: bytes | memoryview, like: str) -> str:
    """Return the id that git gives some text, in the hash function that another id of the repository shows."""
    digest = hashlib.new("sha1" if len(like) == 40 else "sha256", b"blob %d\0" % len(text))
    digest.update(text)
    return digest.hexdigest()
