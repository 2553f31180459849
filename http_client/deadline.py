"""A limit on the total time of an HTTP exchange.

A socket's timeout restarts with every byte, so a peer that trickles data never reaches it.
Shutting the socket down ends any wait: in the TLS handshake, the headers or the body, and under
eventlet as well as threads. One thread watches all exchanges, since a timer for each would be
a thread for each.
"""

import contextlib
import functools
import os
import socket
import threading
import time
from contextvars import ContextVar
from typing import Any

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from .errors import TimedOut, classify

#: How long after its deadline an exchange may be cut.
_TICK_SECONDS = 0.2
_CURRENT: ContextVar["Deadline"] = ContextVar("deadline")


class Deadline:
    """A context manager around one exchange through `POOL_CLASSES`. It raises NoReply."""

    def __init__(self, seconds: float) -> None:
        self._ends_at = time.monotonic() + seconds
        self._lock = threading.Lock()
        self._descriptor: int | None = None
        self._has_cut = False

    def __enter__(self) -> None:
        self._token = _CURRENT.set(self)
        self._running = _running_in(os.getpid())
        self._running.add(self)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._running.discard(self)
        _CURRENT.reset(self._token)
        with self._lock:
            if self._descriptor is not None:
                os.close(self._descriptor)
            self._descriptor = None
        if self._has_cut:  # Even without an error: a reply that was cut may look complete.
            raise TimedOut("timed out") from error
        if isinstance(error, OSError | ValueError | urllib3.exceptions.HTTPError):
            raise classify(error) from error

    def watch(self, connected: socket.socket) -> None:
        if self._descriptor is None:
            # A duplicate, because TLS takes the descriptor away from the socket that it wraps.
            self._descriptor = os.dup(connected.fileno())

    def cut_if_due(self) -> None:
        with self._lock, contextlib.suppress(OSError):  # The peer has closed it already.
            if self._descriptor is not None and time.monotonic() > self._ends_at:
                self._has_cut = True
                with socket.socket(fileno=os.dup(self._descriptor)) as connected:
                    connected.shutdown(socket.SHUT_RDWR)


@functools.cache
def _running_in(process_id: int) -> set[Deadline]:
    """The exchanges that a thread of this process watches. No thread survives a fork."""
    running: set[Deadline] = set()

    def watch() -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            for deadline in running.copy():
                deadline.cut_if_due()

    threading.Thread(target=watch, name="http-deadlines", daemon=True).start()
    return running


class _Connection(HTTPConnection):
    def _new_conn(self) -> socket.socket:
        """urllib3 has no public hook between connecting and the TLS handshake."""
        connected = super()._new_conn()
        _CURRENT.get().watch(connected)
        return connected

    def request(self, *arguments: Any, **options: Any) -> None:
        if self.sock:
            _CURRENT.get().watch(self.sock)
        self._unsent: list[bytes] = []
        super().request(*arguments, **options)
        super().send(b"".join(self._unsent))

    def send(self, data: Any) -> None:
        """Collect the head and the body. Sending them as one saves what the deadline costs."""
        self._unsent.append(data)


class _TlsConnection(_Connection, HTTPSConnection):
    pass


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _TlsPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _TlsConnection


#: For a PoolManager's `pool_classes_by_scheme`. They give their sockets to the caller's Deadline.
POOL_CLASSES = {"http": _Pool, "https": _TlsPool}
