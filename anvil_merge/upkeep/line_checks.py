"""Checking every line of a project's logs, one at a time, so that a million events fit in memory.

Most events are progress notes, which have no effect on the state. Of those only the id, lamport and parent are kept.
"""

import os
from codecs import BOM_UTF8
from collections.abc import Iterator, Set
from typing import Any, NamedTuple

from anvil_merge import system
from anvil_merge.anvil import replayable_lines
from anvil_merge.anvil.dialect import dialect_of
from anvil_merge.log import carriers
from anvil_merge.log.event import ANVIL_MARK, SYSTEM_ACTOR, Event, Unreadable, clock, exact, expect, is_derived, parse
from anvil_merge.log.ids import hash_id, is_sequence_id
from anvil_merge.log.lines import TORN, in_clock_order, split
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.results import Problem
from anvil_merge.state import payload_validation
from anvil_merge.state.actions import EFFECTS
from anvil_merge.state.fields import content_operation
from anvil_merge.upkeep import fast_hashing, snapshot_stubs

REPAIR = "Run `anvil-merge repair`."
RECONCILE = "Run `anvil-merge reconcile`."
_LONGEST_PLAIN_TARGET = 200


def error(where: str, message: str) -> Problem:
    return Problem(severity="error", where=where, message=message)


def warning(where: str, message: str) -> Problem:
    return Problem(severity="warning", where=where, message=message)


class Surveyed(NamedTuple):
    """The lines of one file that the fold needs, in order, with carriers still wrapped."""

    lines: list[Event]
    local: bool = False
    damaged: bool = False


class Survey:
    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.lamports: dict[str, int] = {}  # of every event so far, carried or not
        self.parents: dict[str, str | None] = {}  # of the events that are left out of `Surveyed.lines`
        self._orphans: list[tuple[str, Event]] = []  # with where each is. Their parents may come later.
        self._good_envelopes: set[tuple[str, str, str]] = set()
        self._texts: dict[str, str] = {}
        self._is_anvils = False

    def read(self, path: str) -> Surveyed:
        name = shown(path)
        expect(os.path.getsize(path))
        kept: list[Event] = []
        irregular, in_order, previous = False, True, None
        for number, event in _events(path):
            if event is None:
                irregular = True
                continue
            irregular = irregular or not event.lamport or event.id in self.lamports
            in_order = in_order and (previous is None or clock(previous) < clock(event))
            last_id, previous = previous and previous.id, event
            self._check(name, number, event)
            if event.action == carriers.ACTION and (held := carriers.cargo(event)):
                irregular = irregular or held.id in self.lamports
                self._check(name, number, held)
            if event.action in EFFECTS or event.action in (ANVIL_MARK, carriers.ACTION) or event.actor == SYSTEM_ACTOR:
                kept.append(self._shared(event))
            else:
                self.parents[event.id] = last_id if event.parent == last_id else event.parent  # one string, not two
        if irregular:
            return self._read_whole(path, in_order)
        if not in_order:
            self._out_of_order(name)
        return Surveyed(kept if in_order else in_clock_order(kept))

    def finish(self, pending: Set[str], lines: list[Event]) -> None:
        """Judge the events that came before their parents.

        A parent may be `pending`, and away in a stash. Or it was the carrier of one of the `lines`, which counts again.
        """
        lacking = any(event.parent not in self.lamports for _, event in self._orphans)
        if lacking and dialect_of(lines).uses_carriers:
            pending = {*pending, *(replayable_lines.carrier_for(line).id for line in lines)}
        for where, event in self._orphans:
            if event.parent in self.lamports:
                self._check_lamport(where, event, self.lamports[event.parent])
            elif event.parent not in pending and not is_sequence_id(event.parent or "") and not carriers.cargo(event):
                cause = "A cherry-pick or revert does that; `verify --since` finds other losses."
                self.problems.append(
                    warning(where, f"{event.id} follows {event.parent}, which is not in the log. {cause}")
                )

    def _read_whole(self, path: str, in_order: bool) -> Surveyed:
        """Read a file as every other command does. It has broken, repeated or local-mode lines."""
        name, text = shown(path), system.contents(path)
        log = Log(text)
        numbers = {line: number for number, line in enumerate(split(text), 1)}
        self.problems += [error(f"{name}:{one.number}", f"this line {one.reason}. {REPAIR}") for one in log.damage]
        if log.torn:
            self.problems.append(error(f"{name}:{numbers[log.torn]}", f"this line {TORN}. {REPAIR}"))
        seen = set()
        for event in log.written:
            if event.id in seen:
                where = f"{name}:{numbers[event.line]}" if event.line in numbers else name
                self.problems.append(error(where, f"{event.id} is there more than once. {REPAIR}"))
            seen.add(event.id)
        if log.mended:
            message = f"it has stray local-mode lines, or events beside their carriers. {RECONCILE}"
            self.problems.append(error(name, message))
        elif not log.local and not in_order and len(seen) == len(log.written):
            self._out_of_order(name)
        return Surveyed(log.lines, log.local, bool(log.damage))

    def _out_of_order(self, name: str) -> None:
        self.problems.append(warning(name, f"its lines are not in clock order, as after a union merge. {RECONCILE}"))

    def _check(self, name: str, number: int, event: Event) -> None:
        if fault := self._envelope_fault(event):
            self.problems.append(error(f"{name}:{number}", f"{event.id} has a bad envelope. {fault}."))
        self.lamports[event.id] = event.lamport
        if event.id != fast_hashing.hash_id(event, event.payload, event.parent):
            if is_sequence_id(event.id):
                return
            if not _has_its_id(event):
                message = f"{event.id} is not the hash of its line, which was edited. Restore it from git."
                self.problems.append(error(f"{name}:{number}", message))
        lamport_of_parent = self.lamports.get(event.parent) if event.parent else 0
        if lamport_of_parent is None and event.lamport > 0:
            self._orphans.append((f"{name}:{number}", event))
        elif event.lamport <= (lamport_of_parent or 0):
            self._check_lamport(f"{name}:{number}", event, lamport_of_parent or 0)

    def _check_lamport(self, where: str, event: Event, of_parent: int) -> None:
        stands_in_for_it = event.lamport == of_parent and is_derived(event)
        if event.lamport <= of_parent and not stands_in_for_it:
            message = f"{event.id} has lamport {event.lamport}, which is not above its parent's. Restore it from git."
            self.problems.append(error(where, message))

    def _envelope_fault(self, event: Event) -> str:
        """Validate once for each actor, action and kind, and again for any unusual target or timestamp."""
        key, target, time = (event.actor, event.action, event.target_kind), event.target_id, event.timestamp
        usual_target = target[:1].isalnum() and len(target) < _LONGEST_PLAIN_TARGET
        usual_time = time[10:17:3] == "T::" and time.endswith(("Z", "+00:00"))
        if usual_target and usual_time and key in self._good_envelopes:
            return ""
        fault = payload_validation.envelope_fault({"payload_json": {}} | exact(event.line))
        if not fault:
            self._good_envelopes.add(key)
        return fault

    def _shared(self, event: Event) -> Event:
        """Return an event that keeps no copy of a text that another already holds."""
        share = self._texts.setdefault
        payload: dict[str, Any] = event.payload
        for key, value in payload.items():
            if type(value) is str and len(value) < 24:
                payload[key] = share(value, value)
        names = [share(text, text) for text in event[5:9]]
        self._is_anvils = self._is_anvils or event.action == ANVIL_MARK
        line = event.line if self._is_anvils else b""  # only a carrier is made from the line itself
        return Event._make([*event[:5], *names, payload, line, None])


def _events(path: str) -> Iterator[tuple[int, Event | None]]:
    """Yield each line's number and event, or None for a line that holds none."""
    with open(path, "rb") as file:
        for number, text in enumerate(file, 1):
            if line := text.removeprefix(BOM_UTF8).strip():
                try:
                    yield number, parse(line)
                except Unreadable:
                    yield number, None


def _has_its_id(event: Event) -> bool:
    """Tell whether an event's id is the one that it should have.

    A migrated batch may have the id of its PRD operation, and a stub has that of the line that it stands for.
    """
    if event.id == hash_id(exact(event.line)) or snapshot_stubs.is_stub(event):
        return True
    operation = content_operation(event.payload)
    return operation is not None and event.id == operation[0]
