"""`claim --next --wait`: waiting for a free task, with no push and few fetches."""

import random
import time
from collections.abc import Callable

from anvil_merge import system
from anvil_merge.errors import Code, Refusal
from anvil_merge.results import Receipt
from anvil_merge.sync.time_limit import TimeLimit

_FIRST_PAUSE_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 60.0  # so 50 idle agents fetch about once a second between them
_SECONDS_FOR_A_CLAIM = 10.0  # of a caller's time limit
_TICK_SECONDS = 0.2
_WORTH_WAITING_FOR = (Code.NOTHING_FREE, Code.UNREACHABLE, Code.CROWDED, Code.BUSY)


def for_task(
    claim: Callable[[], Receipt],
    is_worth_trying: Callable[[], bool],
    log: str,
    seconds: float,
    limit: TimeLimit,
    polls_remote: bool,
) -> Receipt:
    """Try a claim until it succeeds or the wait ends.

    It is tried after each pause, and as soon as a change to the log makes that worth while.
    """
    if not seconds > 0:
        raise Refusal("a wait must be a number of seconds from 0 up.")
    wait, pause = TimeLimit(min(seconds, limit.left - _SECONDS_FOR_A_CLAIM), within=limit), _FIRST_PAUSE_SECONDS
    while True:
        try:
            return claim()
        except Refusal as refusal:
            if refusal.code not in _WORTH_WAITING_FOR or refusal.is_final or not wait.left:
                raise
            seen, end = system.RACY, time.monotonic() + pause * random.uniform(0.5, 1)
            while time.monotonic() < end and wait.left:
                wait.sleep(_TICK_SECONDS)
                if refusal.code == Code.NOTHING_FREE and seen != (seen := system.stamp([log])) and is_worth_trying():
                    break
            if not limit.left:
                raise
        if polls_remote:
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
