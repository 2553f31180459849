"""A job with a thread of its own, run on demand or at intervals, until it succeeds."""

import logging
import math
import threading
import time
from collections.abc import Callable

import tenacity

from .status import EXPECTED_ERRORS
from .work_queue import Backoff

LOG = logging.getLogger(__name__)


class Task:
    """Triggers merge: any number during one run cause one more."""

    def __init__(
        self,
        name: str,
        action: Callable[[], None],
        backoff: Backoff,
        interval: float | None = None,
        *,
        rests: bool = False,
    ) -> None:
        """One that `rests` pauses after each run for as long as the run took."""
        self._name = name
        self._action = action
        self._backoff = backoff
        self._interval = interval or math.inf
        self._rests = rests
        self._changed = threading.Condition()
        self._triggered_for = math.inf
        self._stopping = threading.Event()
        self._busy = False
        self._thread = threading.Thread(target=self._loop, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def trigger(self, delay: float = 0) -> None:
        """Any run that starts sooner will do."""
        with self._changed:
            self._triggered_for = min(self._triggered_for, time.monotonic() + delay)
            self._changed.notify()

    def stop(self) -> None:
        """No further run starts."""
        self._stopping.set()
        self.trigger()

    def join(self) -> None:
        self._thread.join()

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def is_idle(self) -> bool:
        with self._changed:
            return not self._busy and self._triggered_for > time.monotonic()

    def _loop(self) -> None:
        retrying = tenacity.Retrying(
            wait=lambda state: self._backoff.delay(state.attempt_number),
            sleep=self._sleep,
            before_sleep=self._log_failure,
        )
        while not self._stopping.is_set():
            self._wait_until_due()
            retrying(self._attempt)
            self._busy = False

    def _wait_until_due(self) -> None:
        latest = time.monotonic() + self._interval
        with self._changed:
            while (left := min(self._triggered_for, latest) - time.monotonic()) > 0:
                self._changed.wait(None if left == math.inf else left)
            self._busy = True

    def _attempt(self) -> None:
        with self._changed:
            self._triggered_for = math.inf
        if not self._stopping.is_set():
            began = time.monotonic()
            self._action()
            if self._rests:
                self._sleep(time.monotonic() - began)

    def _sleep(self, seconds: float) -> None:
        self._stopping.wait(seconds)

    def _log_failure(self, state: tenacity.RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        trace = None if isinstance(error, EXPECTED_ERRORS) else error
        LOG.warning("The %s failed and will be repeated: %s", self._name, error, exc_info=trace)


class Throttle:
    """Triggers a task at once, and then at most once in so many seconds. No trigger is lost."""

    def __init__(self, task: Task, seconds: float) -> None:
        self._task = task
        self._seconds = seconds
        self._lock = threading.Lock()
        self._last_slot = -math.inf

    def trigger(self) -> None:
        with self._lock:
            now = time.monotonic()
            if self._last_slot <= now:
                self._last_slot = max(now, self._last_slot + self._seconds)
            self._task.trigger(self._last_slot - now)
