"""A job with a thread of its own. It runs on request or at intervals, and retries on failure."""

import logging
import math
import threading
import time
from collections.abc import Callable

import tenacity

from .errors import EXPECTED_ERRORS
from .triggers import Trigger
from .work_queue import Backoff

LOG = logging.getLogger(__name__)


class Task:
    def __init__(
        self,
        name: str,
        action: Callable[[], None],
        trigger: Trigger | None = None,
        interval: float | None = None,
        *,
        backoff: Backoff,
        rests: bool = False,
    ) -> None:
        """A task that `rests` pauses after each run for as long as the run took."""
        self.trigger = trigger or Trigger()
        self._name = name
        self._action = action
        self._backoff = backoff
        self._interval = interval or math.inf
        self._rests = rests
        self._stopping = threading.Event()
        self._busy = False
        self._thread = threading.Thread(target=self._loop, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """No further run starts."""
        self._stopping.set()
        self.trigger.fire()

    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def is_idle(self) -> bool:
        # In this order, since a run becomes busy before it clears the trigger.
        return not (self.trigger.is_due() or self._busy)

    def _loop(self) -> None:
        retrying = tenacity.Retrying(
            wait=lambda state: self._backoff.delay(state.attempt_number),
            sleep=self._sleep,
            before_sleep=self._log_failure,
        )
        while not self._stopping.is_set():
            self.trigger.wait(self._interval)
            self._busy = True
            retrying(self._attempt)
            self._busy = False

    def _attempt(self) -> None:
        self.trigger.clear()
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
