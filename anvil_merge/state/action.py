"""The types in which an action is declared. The declarations are in `actions/`, each beside its effect."""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from anvil_merge.log.actors import Actor
from anvil_merge.log.event import Event, Payload
from anvil_merge.state.claim_lookahead import Role
from anvil_merge.state.fields import loose, names
from anvil_merge.state.fold import Fold
from anvil_merge.state.model import State
from anvil_merge.state.reasons import Cause


class Field(Enum):
    """The types of payload field. `payload_validation.py` has the check for each."""

    NAME = auto()
    TITLE = auto()  # a name that may be blank
    TEXT = auto()
    NAMES = auto()
    TIME = auto()
    FLAG = auto()
    DECISION = auto()
    PRIORITY = auto()
    VERSION = auto()


class Schema(NamedTuple):
    """The fields of a payload that we write."""

    required: Mapping[str, Field] = {}
    optional: Mapping[str, Field] = {}


class WrittenBy(Enum):
    """Who may write an action."""

    ANYONE = auto()
    OWN_COMMAND = auto()  # `append` may not, as the command checks more than the fold can
    NOBODY = auto()  # it derives from the log, or marks it


class BesideAnvil(Enum):
    """What we may do in a log that anvil drives. anvil dies on an action or a payload that it does not expect."""

    NOTHING = auto()
    COMMAND = auto()  # our command for it writes a payload that anvil takes
    APPEND = auto()  # so does `append`, as the schema lists every field
    UNKNOWN = auto()  # anvil does not know the action, so the bridge keeps it out of anvil's workspace
    CARRIED = auto()  # as UNKNOWN, but anvil's logs need it, so there it is always in a carrier


class Reach(Enum):
    """Which merges must read an event of the shared history."""

    NAMED = auto()  # those that dispute something that it names
    SETTING = auto()  # all: it is part of what every task rests on, as a PRD or a feature is
    EVERYTHING = auto()  # all, and with it every other event


class Creates(NamedTuple):
    letter: str  # of the new id, as in T-4f2a9c
    key: str  # the payload field that holds it


class Write(NamedTuple):
    """An event that someone wants to write."""

    state: State
    event: Event
    actor: Actor
    alias: Callable[[str], str]  # for messages


Effect = Callable[[Fold, Event], None]
Touches = Callable[[Event], Iterable[str] | None]


def anything(_: Event) -> None:
    """Return None: the event may touch anything, so a merge that has one replays the log.

    This is the `touches` of an action whose reach its payload does not show.
    """


def naming(*keys: str, lists: tuple[str, ...] = ()) -> Touches:
    """Return the `touches` of an action that reads and changes only its target and what these fields name."""

    def touches(event: Event) -> list[str]:
        payload = event.payload
        listed = [name for key in lists for name in names(payload, key)]
        return [event.target_id, *(loose(payload, key) for key in keys), *listed]

    return touches


def as_it_is(payload: Payload) -> Payload:
    """Return the payload unchanged. This is the `restate` of an action that binds no digest."""
    return payload


class Action(NamedTuple):
    """All that is known of one action: its effect, who may write it, and how merges treat it."""

    name: str
    effect: Effect | None = None  # raises Unmet if a precondition fails. None for an action that is only recorded.
    payload: Schema | None = None  # what we agree to write
    writer: WrittenBy = WrittenBy.ANYONE
    permit: Callable[[Write], None] | None = None  # raises Refusal if this actor may not write it now
    beside_anvil: BesideAnvil = BesideAnvil.NOTHING
    touches: Touches = anything
    reach: Reach = Reach.NAMED
    creates: Creates | None = None
    role: Role | None = None  # the part that it plays in deciding who wins
    # The payload without what anvil's digests bind, if the event can follow its task to another id.
    restate: Callable[[Payload], Payload] | None = None
    # Records what is needed to explain the loss, and returns the parts of the event that may still count.
    when_set_aside: Callable[[Fold, Event, Cause], list[Event]] | None = None
