"""The timeline: a lane for each agent, and in it a bar for each claim."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from anvil_merge.log.actors import Actor
from anvil_merge.results import Attempt
from anvil_merge.state.fields import instant
from anvil_merge.storage.projection import Projection

LONGEST = timedelta(hours=24)
MOST_BARS = 1000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOST_TICKS = 6
_TICK_SECONDS = (1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 14400)


class Outcome(StrEnum):
    """How a claim ended, as the legend says it."""

    WORKING = "working"
    SUBMITTED = "submitted"
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"
    RELEASED = "released"
    LOST = "lost a race"


WASTED = (Outcome.REJECTED, Outcome.EXPIRED, Outcome.RELEASED, Outcome.LOST)
_OF_ATTEMPT = {"active": Outcome.WORKING, "accepted": Outcome.APPROVED, "superseded": Outcome.LOST}
_OF_ATTEMPT |= {outcome.value: outcome for outcome in Outcome}


class Stint(NamedTuple):
    """The time that an agent spent on an attempt."""

    task_id: str
    attempt: Attempt
    agent: Actor
    start: datetime
    end: datetime
    outcome: Outcome


class Bar(NamedTuple):
    stint: Stint
    left: float  # in percent of the timeline's width
    width: float
    row: int  # of its lane, as one agent may hold several tasks


class Lane(NamedTuple):
    agent: Actor
    bars: list[Bar]
    rows: int
    idle_since: datetime | None  # None while it holds a task
    idle_left: float
    wasted: timedelta


class Timeline(NamedTuple):
    start: datetime
    end: datetime
    ticks: list[tuple[float, datetime]]
    machines: dict[str, list[Lane]]  # by device
    left_out: int


def recent_tasks(view: Projection) -> set[str]:
    """Return the tasks whose claims may be on the timeline."""
    latest = f"""
        SELECT claims.task_id FROM claims LEFT JOIN events ending ON ending.id = ended_by
        ORDER BY status = 'active' DESC, coalesce(ending.timestamp, created_at) DESC LIMIT {MOST_BARS}
    """
    return {key for (key,) in view.db.execute(latest)}


def stints_of(view: Projection, attempts: dict[str, list[Attempt]], now: datetime) -> list[Stint]:
    """Give each attempt a start and an end. One that lost a race ends with the last write under it."""
    last_writes = dict(view.db.execute("SELECT claim_id, max(timestamp) FROM suppressed GROUP BY claim_id"))
    found = []
    for task_id, of_task in attempts.items():
        for attempt in of_task:
            outcome, claim_id = _OF_ATTEMPT.get(attempt["outcome"], Outcome.RELEASED), attempt["claim_id"]
            start = min(max(instant(attempt["started_at"]) or now, _EPOCH), now)  # another clock may be wrong
            end = instant(attempt["ended_at"] or last_writes.get(claim_id, "")) or start
            if outcome == Outcome.WORKING and (claim := view.state.claims[claim_id]):
                end = instant(claim.lease_expires_at) or now
                outcome = Outcome.EXPIRED if claim.has_expired(now) else outcome
            agent = Actor(attempt["actor"], attempt["device"], attempt["device_label"])
            found.append(Stint(task_id, attempt, agent, start, min(max(start, end), now), outcome))
    return found


def timeline(stints: list[Stint], claims: int, now: datetime) -> Timeline:
    """Lay out the last day of work, of a project with so many claims. It ends now, unless all has long been quiet."""
    latest = sorted(stints, key=lambda stint: stint.end)[-MOST_BARS:]
    end = latest[-1].end if latest and now - latest[-1].end > LONGEST / 2 else now
    shown = sorted((stint for stint in latest if end - stint.end < LONGEST), key=lambda stint: stint.start)
    start = max(shown[0].start, end - LONGEST) if shown else end
    if claims > len(shown) == MOST_BARS:  # a claim that is left out must not pass for idle time
        start = max(start, latest[0].end)
    start = min(start, end - timedelta(seconds=1))

    def percent(moment: datetime) -> float:
        return round(max(moment - start, timedelta()) / (end - start) * 100, 2)

    by_agent: dict[tuple[str, str], list[Stint]] = defaultdict(list)
    for stint in shown:
        by_agent[stint.agent.device, stint.agent.name].append(stint)
    machines: dict[str, list[Lane]] = defaultdict(list)
    for own in sorted(by_agent.values(), key=lambda own: _by_name(own[-1].agent)):
        bars: list[Bar] = []
        row_ends: dict[int, datetime] = {}
        for stint in own:
            row = next((row for row, free in row_ends.items() if free <= stint.start), len(row_ends))
            row_ends[row] = stint.end
            left = min(percent(stint.start), 99.7)
            bars.append(Bar(stint, left, round(max(percent(stint.end) - left, 0.3), 2), row))
        last = max(row_ends.values())
        idle_since = None if any(stint.outcome == Outcome.WORKING for stint in own) else last
        wasted = sum((one.end - max(one.start, start) for one in own if one.outcome in WASTED), timedelta())
        lane = Lane(own[-1].agent, bars, len(row_ends), idle_since, percent(last), wasted)
        machines[lane.agent.device].append(lane)
    ticks = [(percent(moment), moment) for moment in _round_times(start, end)]
    return Timeline(start, end, ticks, machines, claims - len(shown))


def _by_name(agent: Actor) -> tuple[str, int, str]:
    """Sort agent-2 before agent-10."""
    return agent.label, len(agent.name), agent.name


def _round_times(start: datetime, end: datetime) -> list[datetime]:
    step = next(step for step in _TICK_SECONDS if (end - start).total_seconds() <= step * _MOST_TICKS)
    first = (int(start.timestamp()) // step + 1) * step
    return [datetime.fromtimestamp(second, UTC) for second in range(first, int(end.timestamp()) + 1, step)]
