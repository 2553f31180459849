"""Telling systemd how the service is. Without systemd, nothing is sent."""

import contextlib
import os
import socket
import time
from collections.abc import Callable


def notify(*assignments: str) -> None:
    """Send each assignment, such as READY=1, in a message of its own."""
    address = os.environ.get("NOTIFY_SOCKET", "")
    systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    with systemd, contextlib.suppress(OSError):
        systemd.setblocking(False)
        for text in assignments if address else ():
            systemd.sendto(text.encode(), f"\0{address[1:]}" if address[0] == "@" else address)


class Watchdog:
    """Has systemd restart an agent that is stuck, if the unit has WatchdogSec."""

    def __init__(self, makes_progress: Callable[[float], bool]) -> None:
        """`makes_progress` is given the seconds that one pass may take."""
        self._makes_progress = makes_progress
        self._seconds = int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6
        self._due_at = 0.0

    def feed_if_progressing(self) -> None:
        now = time.monotonic()
        if self._seconds and now >= self._due_at and self._makes_progress(self._seconds):
            self._due_at = now + self._seconds / 10
            notify("WATCHDOG=1")
