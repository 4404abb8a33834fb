"""How the projection knows the log's content: a digest for each run of lines.

Blocks end only where everything before sorts before everything after. So when later bytes change, the events of the
intact blocks still stand, and only the rest is read again.
"""

import hashlib
import os
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import BinaryIO, NamedTuple

from anvil_merge.log.event import Event, moment
from anvil_merge.log.lines import chunks, read, split

BLOCK_BYTES = 1 << 16


class Block(NamedTuple):
    stop: int  # the offset at which it ends
    sha256: bytes
    seq: int  # of the last event up to here; 0 if reading cannot restart here


def cut(data: bytes, written: list[Event], events: list[Event], offset: int = 0, seq: int = 0) -> list[Block]:
    """Cut bytes into blocks, given their events in file order and all events in clock order."""
    pieces = list(chunks(data, len(data), BLOCK_BYTES))
    moments = map(moment, written)
    spans = [list(islice(moments, sum(map(bool, split(piece))))) for piece in pieces]
    blocks, start, stop = [], 0, 0
    if spans and all(spans):
        latest = accumulate(map(max, spans), max)
        earliest = [*list(accumulate(map(min, reversed(spans)), min))[-2::-1], None]
        for piece, before, after in zip(pieces, latest, earliest, strict=True):
            stop += len(piece)
            if before < after if after else piece.endswith(b"\n"):
                digest = hashlib.sha256(memoryview(data)[start:stop]).digest()
                blocks.append(Block(offset + stop, digest, seq + bisect_right(events, before, key=moment)))
                start = stop
    if start < len(data):
        blocks.append(Block(offset + len(data), hashlib.sha256(memoryview(data)[start:]).digest(), 0))
    return blocks


def pieces(file: BinaryIO, size: int) -> Iterator[bytes]:
    """Read runs of whole lines, each of about a size. Lines of one moment, such as a verdict's, stay together."""
    while data := file.read(size):
        parts = [data, file.readline()]
        last = read(line := file.readline()).events
        while line and [*map(moment, read(line).events)] in ([], [*map(moment, last)]):
            parts.append(line)
            line = file.readline()
        file.seek(-len(line), os.SEEK_CUR)
        yield b"".join(parts)


def restart_point(blocks: list[Block]) -> Block | None:
    """Choose where to read on from. A short last block is read again, or each append would leave one more."""
    usable = [block for block in blocks if block.seq]
    if len(usable) > 1 and usable[-1].stop - usable[-2].stop < BLOCK_BYTES:
        usable.pop()
    return usable[-1] if usable else None


def intact(file: BinaryIO, blocks: list[Block]) -> int:
    """Count the leading blocks that the file still holds."""
    start = file.seek(0)
    for count, block in enumerate(blocks):
        if hashlib.sha256(file.read(block.stop - start)).digest() != block.sha256:
            return count
        start = block.stop
    return len(blocks)
