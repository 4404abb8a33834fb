"""Events as lines of text, with or without a graph of their forks."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from anvil_merge.cli.safe_printing import shortened
from anvil_merge.log import carriers
from anvil_merge.log.actors import Actor, Names
from anvil_merge.log.event import Unreadable, parse
from anvil_merge.results import EventRow

_TELLING_FIELDS = ("title", "decision", "to", "superseded_by", "notes", "release_reason", "task_id", "file")


def lines(events: list[EventRow]) -> Iterator[str]:
    """Describe each event. A name that two devices use among them gets the device's label."""
    actors = [Actor(event["actor"], event["device"], event["device_label"]) for event in events]
    names = Names(actors)
    for event, actor in zip(events, actors, strict=True):
        yield _line({**event, "actor": names.of(actor)})


def _line(event: Mapping[str, Any]) -> str:
    payload = event["payload_json"]
    detail = next(
        (str(payload[key]) for key in _TELLING_FIELDS if payload.get(key) not in (None, event["target_id"])), ""
    )
    text = f"{event['id']}  {event['timestamp'][:19]}  {event['actor']}  {event['action']}  {event['target_id']}"
    if detail:
        text += f"  {shortened(detail, 100)}"
    return f"{text}  [set aside: {event['suppressed']}]" if event.get("suppressed") else text


def graph(events: list[EventRow]) -> Iterator[str]:
    """Draw a lane for each chain of parents. `*` is an event and `x` one that does not count."""
    names = {event["carrier_id"] or event["id"]: event["id"] for event in events} | {e["id"]: e["id"] for e in events}
    parents = [names.get(event["parent_event_id"] or "") for event in events]
    children = Counter(parents)
    lanes: list[str | None] = []  # the event whose children each lane waits for
    for event, parent, text in zip(events, parents, lines(events), strict=True):
        lane = lanes.index(parent) if parent and parent in lanes else _free(lanes)
        children[parent] -= 1
        if parent and lanes[lane] == parent and children[parent]:
            fork, lane = lane, _free(lanes, after=lane)
            cells = ["| " if waiting else "  " for waiting in lanes]
            cells[fork:lane] = ["|_" if waiting else "__" for waiting in lanes[fork:lane]]
            yield ("".join(cells[:lane])[:-1] + "\\" + "".join(cells[lane:])).rstrip()
        cells = ["|" if waiting else " " for waiting in lanes]
        cells[lane] = "x" if event["suppressed"] else "*"
        yield f"{' '.join(cells)}  {text}"
        lanes[lane] = event["id"] if children[event["id"]] else None
        while lanes and not lanes[-1]:
            lanes.pop()


def _free(lanes: list[str | None], after: int = -1) -> int:
    if None not in lanes[after + 1 :]:
        lanes.append(None)
    return lanes.index(None, after + 1)


def of_raw_line(raw: bytes) -> str:
    """Describe a line on its own, as a diff needs. One that is not an event is shown as it is."""
    try:
        written = parse(raw)
    except Unreadable:
        return raw.decode(errors="replace")
    event = carriers.unwrapped(written)
    reason = carriers.reason(written) if event.carrier else None
    return _line(event._asdict() | {"payload_json": event.payload, "suppressed": reason})
