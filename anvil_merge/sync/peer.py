"""`Peer`: another home of the shared log's events."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple, Protocol

from anvil_merge.errors import Refusal
from anvil_merge.log.event import Event
from anvil_merge.state.conflicts import Conflict


class Pulled(NamedTuple):
    events: Sequence[Event] = ()  # that the shared log did not have
    conflicts: Sequence[Conflict] = ()  # what merging them set aside


class PushOutcome(Enum):
    """How a push ended."""

    UP_TO_DATE = auto()  # there was nothing to send
    ACCEPTED = auto()
    BEATEN = auto()  # another machine moved the branch first
    INTERRUPTED = auto()  # the connection failed, and the push may have arrived
    REFUSED = auto()  # trying again will not help


class Pushed(NamedTuple):
    outcome: PushOutcome = PushOutcome.UP_TO_DATE
    events: Sequence[Event] = ()  # that were sent
    conflicts: Sequence[Conflict] = ()
    problem: Refusal | None = None  # what to report, if it was not accepted
    onto: str = ""  # the commit that it was to follow
    seconds: float = 0.0  # how long it took

    def require(self) -> None:
        """Raise the problem, if there is one."""
        if self.problem:
            raise self.problem


class Peer(Protocol):
    def pull(self) -> Pulled:
        """Bring the peer's new events into the shared log."""

    def push(self) -> Pushed:
        """Give the peer the events that it lacks."""
