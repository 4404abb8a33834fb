"""How far this machine's clock may be ahead of the team's. A fast clock would take over leases that have not ended.

git tells no time. But an event that another device stamped 9:00, and that is here by our 9:02, shows that we are at
most two minutes ahead. The clone remembers the least such gap, and judges other devices' leases that much later.
"""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from anvil_merge.log.actors import device_of
from anvil_merge.log.event import Event, instant_of, parse
from anvil_merge.state.model import Claim
from anvil_merge.storage import device
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore

_TOLERATED = timedelta(minutes=1)


def observe(store: LogStore, events: Iterable[Event], now: datetime) -> timedelta:
    """Learn from some events that are here by now, and return the most that our clock can be ahead."""
    known = store.database.get(Fact.CLOCK_LEAD)
    if known == 0:
        return timedelta(0)
    own = device.current_id(store.folder.root)
    others = (event for event in events if device_of(event.payload).id not in ("", own))
    leads = [max((now - event.instant - _TOLERATED).total_seconds(), 0) for event in others]
    if leads and (known is None or min(leads) < known):
        known = min(leads)
        with suppress(OSError):  # a reader may not write
            store.database.set(Fact.CLOCK_LEAD, known)
    return timedelta(seconds=known or 0)


def doubt(store: LogStore, view: Projection, claim: Claim, now: datetime) -> timedelta:
    """Return how much longer a lease may last that has ended by our clock. Only shared state promises that it holds."""
    if not isinstance(store, SharedStore) or claim.device in ("", own := device.current_id(store.folder.root)):
        return timedelta(0)
    latest = view.value("SELECT line FROM events WHERE device NOT IN ('', ?) ORDER BY seq DESC LIMIT 1", own)
    overdue = now - instant_of(claim.lease_expires_at)
    return max(observe(store, [parse(latest.encode())] if latest else [], now) - overdue, timedelta(0))
