"""When to talk to the remote: whether to try again, after what pause, and when to skip the fetch.

Of the machines that push on one commit, one wins. So the pushes that are wasted stay few only if about one machine
tries in each round trip. A loser's random pause therefore grows with the round trip and with its rivals.
"""

import math
import random
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from anvil_merge.errors import Code, Refusal
from anvil_merge.log.event import timestamp_of
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import place
from anvil_merge.sync.remote import Beaten, NoAnswer, Unreachable
from anvil_merge.sync.time_limit import TimeLimit

PATIENCE_SECONDS = 300.0  # for a turn on a busy branch
_MOST_FAILURES = 5  # of a fetch, or of a push, for a passing reason
_ROUND_TRIPS_A_RIVAL = 1.5
_RIVALS_SINCE = timedelta(minutes=1)
_MOST_UNSEEN_RIVALS = 8
_LOSSES_BEFORE_HURRYING = 5
_JUST_PUBLISHED_SECONDS = 1.0
_LONGEST_ROUND_TRIP_SECONDS = 1.0  # the rest of a slow attempt is its own work

T = TypeVar("T")


class Crowded(Refusal):
    """Other machines were first, every time."""

    code = Code.CROWDED

    def __init__(self, remote: str) -> None:
        super().__init__(f"other machines kept pushing {place(remote)} first. Try again.")


class Retries:
    """One exchange's failures and lost races, which decide whether it tries again, and when."""

    def __init__(self, store: SharedStore, limit: TimeLimit | None = None) -> None:
        self._store, self._limit = store, limit or TimeLimit()
        self._deadline = time.monotonic() + PATIENCE_SECONDS
        self._failures = 0
        self._round_trip = math.inf

    @property
    def is_out_of_patience(self) -> bool:
        return time.monotonic() > self._deadline

    def after_failure(self, problem: Refusal) -> None:
        """Pause, or raise the problem. A few are worth another try, but not after a connection has hung."""
        self._failures += 1
        is_hopeless = problem.is_final or isinstance(problem, NoAnswer)
        if is_hopeless or self._failures == _MOST_FAILURES or not self._limit.left:
            raise problem
        self._limit.sleep(pause_after_failure(self._failures))

    def after_loss(self, losses: int, round_trip: float) -> None:
        """Pause after another machine has pushed first."""
        self._round_trip = min(self._round_trip, round_trip)  # a busy machine adds to all but the quickest
        self._limit.sleep(min(pause_after_loss(self._store, losses, self._round_trip), self._limit.left / 4))

    def despite_failures(self, attempt: Callable[[], T]) -> T:
        """Make an attempt, and make it again while the remote is out of reach and `after_failure` allows."""
        while True:
            try:
                return attempt()
            except Unreachable as problem:
                self.after_failure(problem)

    def until_first(self, attempt: Callable[[], T]) -> T:
        """Repeat a fetch and a push that replaces the state, as a purge's does, while that push is beaten."""
        losses, last_tip = 0, None
        while True:
            started = time.monotonic()
            try:
                return self.despite_failures(attempt)
            except Beaten as loss:
                if loss.onto == last_tip:  # the branch has not moved, so the host failed, as on a stale lock
                    self.after_failure(loss)
                elif self.is_out_of_patience:
                    raise Crowded(loss.remote) from None
                else:
                    self.after_loss(losses := losses + 1, min(time.monotonic() - started, _LONGEST_ROUND_TRIP_SECONDS))
                last_tip = loss.onto


def pause_after_loss(store: SharedStore, losses: int, round_trip: float) -> float:
    """Choose a pause. It grows while the crowd is unknown, and then shrinks, so that nobody loses for ever."""
    crowd = max(recent_writers(store), min(2**losses, _MOST_UNSEEN_RIVALS))
    hurry = min(_LOSSES_BEFORE_HURRYING / losses, 1) ** 2
    return random.uniform(0, _ROUND_TRIPS_A_RIVAL * round_trip * crowd * hurry)


def pause_after_failure(failures: int) -> float:
    return random.uniform(0.5, 1) * 0.1 * 2.0 ** (failures - 1)


def recent_writers(store: SharedStore) -> int:
    """Count the devices that wrote in the last minute. anvil records no device, so there its actors are counted."""
    query = """
        SELECT count(DISTINCT coalesce(nullif(device, ''), actor))
        FROM (SELECT * FROM events ORDER BY seq DESC LIMIT 500) WHERE timestamp > ?
    """
    since = timestamp_of(datetime.now(UTC) - _RIVALS_SINCE)
    return int(store.query(lambda view: view.db.execute(query, [since]).fetchone()[0]))


def may_skip_fetch(store: SharedStore) -> bool:
    """Tell whether the branch is likely to be where this clone's last push left it. If it is not, a push just fails."""
    commit, until = store.database.get(Fact.LAST_PUSH) or ("", 0)
    if not commit or commit != store.head or (until is not None and time.time() >= until):
        return False
    with store.locked():  # a log that lacks some of that push, as after a full disk, gets it back by a pull
        return store.in_common() == store.published.size


def note_push(store: SharedStore, fetched: bool, met_others: bool) -> None:
    """Record for how long a push shows where the branch is.

    With nobody else about, that is until a push fails. Otherwise it is a moment, and not twice in a row, or one busy
    clone could keep the branch to itself.
    """
    _, until = store.database.get(Fact.LAST_PUSH) or ("", None)
    if met_others:
        until = time.time() + _JUST_PUBLISHED_SECONDS
    elif fetched:
        until = None
    elif until is not None:
        until = 0
    store.database.set(Fact.LAST_PUSH, [store.head, until])
