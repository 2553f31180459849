"""systemd's watchdog, which restarts an agent that is stuck."""

import contextlib
import os
import socket
import time
from collections.abc import Callable


class Watchdog:
    """It does nothing unless the unit has WatchdogSec."""

    def __init__(self, makes_progress: Callable[[float], bool]) -> None:
        """`makes_progress` is told for how many seconds one piece of work may run."""
        self._makes_progress = makes_progress
        self._seconds = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self._due_at = 0.0

    def feed_if_earned(self) -> None:
        now = time.monotonic()
        if self._seconds and now >= self._due_at and self._makes_progress(self._seconds):
            self._due_at = now + self._seconds / 10
            systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            with systemd, contextlib.suppress(OSError):
                systemd.setblocking(False)
                systemd.sendto(b"WATCHDOG=1", self._address)
