"""Telling systemd how the service is. Without systemd, nothing is sent."""

import contextlib
import os
import socket


def notify(*assignments: str) -> None:
    """Send each assignment, such as READY=1, in a message of its own."""
    address = os.environ.get("NOTIFY_SOCKET", "")
    systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    with systemd, contextlib.suppress(OSError):
        systemd.setblocking(False)
        for text in assignments if address else ():
            systemd.sendto(text.encode(), f"\0{address[1:]}" if address[0] == "@" else address)
