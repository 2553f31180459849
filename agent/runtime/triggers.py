"""How one part of the agent asks another for work, without knowing it."""

import math
import threading
import time

from .work_queue import Backoff, WorkQueue

#: The least time between two resyncs that `resync_soon` has caused.
_FORCED_RESYNC_SECONDS = 60


class Trigger:
    """Requests a run of one `Task`. Any number of requests during a run cause one more."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._due_at = math.inf

    def fire(self, delay: float = 0) -> None:
        """A run that starts before the delay is over satisfies the request too."""
        with self._changed:
            self._due_at = min(self._due_at, time.monotonic() + delay)
            self._changed.notify()

    def is_due(self) -> bool:
        return self._due_at <= time.monotonic()

    def wait(self, longest_seconds: float) -> None:
        latest = time.monotonic() + longest_seconds
        with self._changed:
            while (left := min(self._due_at, latest) - time.monotonic()) > 0:
                self._changed.wait(None if left == math.inf else left)

    def clear(self) -> None:
        with self._changed:
            self._due_at = math.inf


class Triggers:
    def __init__(self, workers: int, backoff: Backoff, *, with_labels: bool = False) -> None:
        #: The networks that need a pass.
        self.passes = WorkQueue(max(1, workers // 2), backoff)
        #: The networks whose metadata identities may have gone stale.
        self.withdrawals = WorkQueue(workers, backoff)
        #: The networks whose labels in IPAM may be outdated. None if the driver keeps no labels.
        self.labels = WorkQueue(max(1, workers // 4), backoff) if with_labels else None
        #: Asks which networks are scheduled to us, whereupon the server schedules the free ones.
        self.listing = Trigger()
        self.resync = Trigger()
        self.orphan_search = Trigger()
        #: While this is set, a paced resync breaks off, and the next one is not paced.
        self.hurry = threading.Event()
        self._lock = threading.Lock()
        self._forced_at = -math.inf

    def resync_at_once(self) -> None:
        """For when events have probably been lost."""
        self.hurry.set()
        self.resync.fire()

    def resync_soon(self) -> None:
        """For causes that may repeat, such as unusable messages. Only the first resyncs at once."""
        with self._lock:
            now = time.monotonic()
            if self._forced_at <= now:
                self._forced_at = max(now, self._forced_at + _FORCED_RESYNC_SECONDS)
            self.resync.fire(self._forced_at - now)
