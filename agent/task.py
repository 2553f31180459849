"""A job with a thread of its own, run on demand or at intervals, until it succeeds."""

import logging
import threading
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
    ) -> None:
        self._name = name
        self._action = action
        self._backoff = backoff
        self._interval = interval
        self._triggered = threading.Event()
        self._stopping = threading.Event()
        self._busy = False
        self._thread = threading.Thread(target=self._loop, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def trigger(self) -> None:
        self._triggered.set()

    def stop(self) -> None:
        """No further run starts."""
        self._stopping.set()
        self._triggered.set()

    def join(self) -> None:
        self._thread.join()

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def is_idle(self) -> bool:
        return not (self._triggered.is_set() or self._busy)

    def _loop(self) -> None:
        retrying = tenacity.Retrying(
            wait=lambda state: self._backoff.delay(state.attempt_number),
            sleep=self._sleep,
            before_sleep=self._log_failure,
        )
        while not self._stopping.is_set():
            self._triggered.wait(self._interval)
            self._busy = True
            retrying(self._attempt)
            self._busy = False

    def _attempt(self) -> None:
        self._triggered.clear()
        if not self._stopping.is_set():
            self._action()

    def _sleep(self, seconds: float) -> None:
        self._stopping.wait(seconds)

    def _log_failure(self, state: tenacity.RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        trace = None if isinstance(error, EXPECTED_ERRORS) else error
        LOG.warning("The %s failed and will be repeated: %s", self._name, error, exc_info=trace)
