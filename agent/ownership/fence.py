"""The agent may write only while neutron-server hears its heartbeats.

The server gives a silent agent's networks to others, and does not tell it. So an agent that was
paused or cut off writes to no network until it has read again who owns that network.
"""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple

from ...backend.errors import RetryLater


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)  # This clock also runs during a suspension.


def fence_seconds(report_interval: float) -> float:
    """Two heartbeats may be lost. With Neutron's defaults this is 92 s, and failover takes 150."""
    return 3 * report_interval + 2


class _Pass(NamedTuple):
    term: int
    only_withdraws: bool


class WriteFence:
    def __init__(self, seconds: float, clock: Callable[[], float] = _uptime) -> None:
        self.clock = clock
        self.seconds = seconds
        self._open_until = clock() + seconds
        self._was_renewed = False
        #: Counts the lapses. A pass that began before a lapse may not write after it.
        self._term = 0
        #: The caller's pass. The threads that a back end starts for the pass inherit it.
        self._pass: ContextVar[_Pass | None] = ContextVar("pass", default=None)

    @property
    def has_lapsed(self) -> bool:
        return self.clock() > self._open_until

    @property
    def is_confirmed(self) -> bool:
        return self._was_renewed and not self.has_lapsed

    def begin_term(self) -> None:
        self._term += 1

    def renew(self, heartbeat_sent_at: float) -> None:
        self._open_until, self._was_renewed = heartbeat_sent_at + self.seconds, True

    def begin_pass(self, *, only_withdraws: bool = False) -> None:
        self._pass.set(_Pass(self._term, only_withdraws))

    @property
    def only_withdraws(self) -> bool:
        """Whether the calling thread does nothing but withdraw stale identities."""
        current = self._pass.get()
        return bool(current and current.only_withdraws)

    def require(self) -> None:
        current = self._pass.get()
        if self.has_lapsed or (current and current.term != self._term):
            raise RetryLater("neutron-server has missed our heartbeats, and may have given it away")
