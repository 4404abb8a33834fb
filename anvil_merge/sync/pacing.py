"""When to talk to the remote: how long to pause after a lost race, and when to skip the fetch.

Of the machines that push on one commit, one wins. So the pushes that are wasted stay few only if about one machine
tries in each round trip. A loser's random pause therefore grows with the round trip and with its rivals.
"""

import random
import time
from datetime import UTC, datetime, timedelta

from anvil_merge.log.event import timestamp_of
from anvil_merge.storage.database import Fact
from anvil_merge.storage.shared_store import SharedStore

_ROUND_TRIPS_A_RIVAL = 1.5
_RIVALS_SINCE = timedelta(minutes=1)
_MOST_UNSEEN_RIVALS = 8
_LOSSES_BEFORE_HURRYING = 5
_JUST_PUBLISHED_SECONDS = 1.0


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
    return bool(commit) and commit == store.head and (until is None or time.time() < until)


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
