"""Yielding the CPU: under eventlet, a listener with a backlog would starve other threads."""

import contextlib
import time
from collections.abc import Iterator

#: If reading a message takes more CPU time than this, the listener pauses for the time it took.
COSTLY_SECONDS = 0.02
#: Cheap messages are read for this long at a stretch. If the listener yielded after each, the
#: workers would take the events of a burst one by one, and send NSX ten times the requests.
TIME_SLICE_SECONDS = 0.25


class Pacer:
    def __init__(self) -> None:
        self._last_pause = time.monotonic()

    @contextlib.contextmanager
    def reading_a_message(self) -> Iterator[None]:
        began = time.thread_time()
        yield
        spent = time.thread_time() - began
        if spent > COSTLY_SECONDS:
            self._pause(spent)
        elif time.monotonic() - self._last_pause >= TIME_SLICE_SECONDS:
            self._pause(0)

    def _pause(self, seconds: float) -> None:
        time.sleep(seconds)
        self._last_pause = time.monotonic()
