"""`TimeLimit`: when to give up waiting for the remote, or for a task."""

import math
import time

_TICK_SECONDS = 0.1


class TimeLimit:
    """The time that a caller will wait for an answer. Another thread may end it early."""

    def __init__(self, seconds: float = math.inf, within: "TimeLimit | None" = None) -> None:
        self._end, self._within = time.monotonic() + seconds, within
        self.is_cancelled = False

    @property
    def left(self) -> float:
        outer = self._within.left if self._within else math.inf
        return 0.0 if self.is_cancelled else max(min(self._end - time.monotonic(), outer), 0.0)

    def cancel(self) -> None:
        self.is_cancelled = True

    def sleep(self, seconds: float) -> None:
        """Sleep, but not beyond the limit."""
        end = time.monotonic() + seconds
        while (rest := min(end - time.monotonic(), self.left)) > 0:
            time.sleep(min(rest, _TICK_SECONDS))
