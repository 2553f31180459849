"""systemd's watchdog, which restarts an agent that is stuck."""

import os
import time
from collections.abc import Callable

from . import systemd


class Watchdog:
    """It does nothing unless the unit has WatchdogSec."""

    def __init__(self, makes_progress: Callable[[float], bool]) -> None:
        """`makes_progress` is given the seconds that one pass may take."""
        self._makes_progress = makes_progress
        self._seconds = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6
        self._due_at = 0.0

    def feed_if_progressing(self) -> None:
        now = time.monotonic()
        if self._seconds and now >= self._due_at and self._makes_progress(self._seconds):
            self._due_at = now + self._seconds / 10
            systemd.notify("WATCHDOG=1")
