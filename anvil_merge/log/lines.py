"""From the bytes of a file to events, and back."""

import json
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from mmap import mmap
from operator import attrgetter
from typing import NamedTuple

from anvil_merge.log.event import Event, NotJson, Unreadable, clock, depths, encode, expect, parse, same_content

UTF16_MARKS = (BOM_UTF16_LE, BOM_UTF16_BE)
TORN = "is cut short"
_MOST_SALVAGE_WORK = 1 << 27  # characters. Each attempt that fails may read the whole line.
_MARKER = rb"(?:<+|>+|\|+)(?: .*)?|=+"


class Damage(NamedTuple):
    """A line that stops a log from being read."""

    number: int
    line: bytes
    reason: str


class Reading(NamedTuple):
    events: list[Event]  # in file order, duplicates included
    damage: list[Damage]
    torn: bytes = b""  # a last line that a crash cut short


def split(data: bytes) -> list[bytes]:
    """Cut at LF only, and take off each line its BOM, CR and outer spaces. Blank lines stay, empty."""
    expect(len(data))
    return [line.removeprefix(BOM_UTF8).strip() for line in BytesIO(data)]


def text_of(data: bytes) -> str:
    """Decode a file that people edit. PowerShell writes UTF-16."""
    return data.decode("utf-16" if data.startswith(UTF16_MARKS) else "utf-8-sig", errors="replace")


def chunks(data: bytes | mmap, size: int, step: int, start: int = 0) -> Iterator[bytes]:
    """Cut the first `size` bytes into runs of whole lines, each of about `step` bytes."""
    while start < size:
        stop = data.find(b"\n", start + step, size) + 1 or size
        yield data[start:stop]
        start = stop


def read(data: bytes) -> Reading:
    if data.startswith(UTF16_MARKS):
        return Reading([], [Damage(1, data, "starts UTF-16 text, and the log must be UTF-8")])
    events: list[Event] = []
    damage: list[Damage] = []
    lines = split(data)
    while lines and not lines[-1]:
        lines.pop()
    for number, line in enumerate(lines, 1):
        try:
            if line:
                events.append(parse(line))
        except Unreadable as error:
            if is_marker(line):
                damage.append(Damage(number, line, "is a conflict marker"))
            elif not isinstance(error, NotJson):
                damage.append(Damage(number, line, str(error)))
            elif any(salvage(line)):
                damage.append(Damage(number, line, "holds an event glued to other text"))
            elif number == len(lines) and _is_cut_short(line, data):
                return Reading(events, damage, line)
            else:
                damage.append(Damage(number, line, str(error)))
    return Reading(events, damage)


def _is_cut_short(line: bytes, data: bytes) -> bool:
    """Tell whether an unreadable line is a write that was cut short.

    A line that closes was written whole and spoilt later, so it is not ours to leave out.
    """
    if 0 in depths(line) or re.search(rb'"lamport": ?\d+\}$|"id": ?"E\d+"\}$', line[-60:]):
        return False
    return line.startswith((b"{", b"\0")) or not data.endswith(b"\n")


def is_marker(line: bytes) -> bool:
    return re.fullmatch(_MARKER, line) is not None


def salvage(line: bytes) -> Iterator[Event]:
    """Find the whole events in a line onto which another was glued."""
    text = line.decode(errors="surrogateescape")
    decoder, end, false_starts = json.JSONDecoder(), 0, 0
    for start in re.finditer(r'\{ ?"(?:timestamp|action|id)"', text):
        if start.start() < end:
            continue
        try:
            fields, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            if (false_starts := false_starts + 1) * len(text) > _MOST_SALVAGE_WORK:
                return
        else:
            with suppress(ValueError, RecursionError):
                yield parse(encode(fields))


def dedupe(events: Iterable[Event]) -> tuple[dict[str, Event], list[Event]]:
    """Index events by id. Also return those whose id was taken by other content.

    Of two spellings of one event the shorter stays, whichever came first. A snapshot's part and the stub that an
    archive keeps of it are one event too, and there the longer stays.
    """
    by_id: dict[str, Event] = {}
    clashes = []
    for event in events:
        first = by_id.setdefault(event.id, event)
        if first is event:
            continue
        if event.action == first.action == "snapshot" and clock(event) == clock(first):
            by_id[event.id] = max(first, event, key=lambda part: (len(part.line), part.line))
        elif not same_content(first, event):
            clashes.append(event)
        elif (len(event.line), event.line) < (len(first.line), first.line):
            by_id[event.id] = event
    return by_id, clashes


def clash_damage(data: bytes, clash: Event) -> Damage:
    return Damage(line_number(data, clash), clash.line, f"gives the id {clash.id} to a second, different event")


def line_number(data: bytes, event: Event) -> int:
    return data.count(b"\n", 0, max(data.find(event.line), 0)) + 1


def in_clock_order(events: Iterable[Event]) -> list[Event]:
    return sorted(events, key=clock)


def join(events: Iterable[Event]) -> bytes:
    return b"\n".join([*map(attrgetter("line"), events), b""])


def common_size(one: bytes | mmap, other: bytes | mmap, limit: int) -> int:
    """Return the size of the whole lines that open both buffers, up to a limit."""
    size, step = 0, 1 << 16  # malloc would ask the kernel anew for each larger slice
    limit = min(limit, len(one), len(other))
    while step:
        stop = size + step
        if stop <= limit and one[size:stop].startswith(memoryview(other)[size:stop]):  # `==` would copy both
            size = stop
        else:
            step //= 2
    return one.rfind(b"\n", 0, size) + 1
