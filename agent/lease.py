"""The right to write to NSX, which lasts only while neutron-server hears our heartbeats.

The server gives a silent agent's networks away without telling it. So an agent that was paused
or cut off writes nothing more until it has read again whose each network is.
"""

import threading
import time
from collections.abc import Callable

from .status import MustWait


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)  # This one also counts a suspension.


def lease_seconds(report_interval: float) -> float:
    """Two heartbeats may be lost. With Neutron's defaults it is 92 s, and failover takes 150."""
    return 3 * report_interval + 2


class Lease:
    def __init__(self, seconds: float, clock: Callable[[], float] = _uptime) -> None:
        self.clock = clock
        self._seconds = seconds
        self._ends_at = clock() + seconds
        self._was_renewed = False
        #: Counts the lapses. What a worker knew before one no longer counts.
        self._term = 0
        self._worker = threading.local()

    @property
    def has_lapsed(self) -> bool:
        return self.clock() > self._ends_at

    @property
    def is_confirmed(self) -> bool:
        return self._was_renewed and not self.has_lapsed

    def begin_term(self) -> None:
        self._term += 1

    def renew(self, heartbeat_sent_at: float) -> None:
        self._ends_at, self._was_renewed = heartbeat_sent_at + self._seconds, True

    def begin_pass(self) -> None:
        self._worker.term = self._term

    def require(self) -> None:
        if self.has_lapsed or getattr(self._worker, "term", self._term) != self._term:
            raise MustWait("neutron-server has missed our heartbeats, and may have given it away")
