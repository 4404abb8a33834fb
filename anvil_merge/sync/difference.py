"""What one version of a log holds and another lacks, at a cost that depends on the difference alone."""

from typing import NamedTuple

from anvil_merge.log import carriers, lines
from anvil_merge.log.event import Event
from anvil_merge.log.lines import read


class Difference(NamedTuple):
    lines: list[Event]  # that only the one log has
    other_lines: list[Event]  # that only the other has

    @classmethod
    def between(cls, one: bytes, other: bytes) -> "Difference":
        start = lines.common_size(one, other, len(one))
        mine, yours = one[start:].split(b"\n"), other[start:].split(b"\n")
        return cls(_parsed(mine, unless_in=set(yours)), _parsed(yours, unless_in=set(mine)))

    @property
    def events(self) -> list[Event]:
        """The events that the other log lacks in any form. Wrapping one in a carrier does not make it new."""
        known = {event.id for event in unwrapped(self.other_lines)}
        return [event for event in unwrapped(self.lines) if event.id not in known]


def unwrapped(lines: list[Event]) -> list[Event]:
    return [carriers.unwrapped(line) for line in lines]


def without(lines: list[Event], ids: set[str]) -> list[Event]:
    """Leave out some events, whether they stand plain or in a carrier."""
    return [line for line in lines if carriers.real_id(line) not in ids]


def _parsed(lines: list[bytes], unless_in: set[bytes]) -> list[Event]:
    return read(b"\n".join(line for line in lines if line not in unless_in)).events
