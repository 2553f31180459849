"""A limit on the total time of an HTTP exchange.

The requests library restarts its timeout with every byte, so a peer that trickles data never
reaches it. Shutting the socket down ends any wait: in the TLS handshake, the headers or the body,
and under eventlet as well as threads.
"""

import contextlib
import socket
import threading
from contextvars import ContextVar
from typing import Any, Self

from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection

_CURRENT: ContextVar["Deadline"] = ContextVar("deadline")


class Deadline:
    """A context manager around one exchange through a DeadlineAdapter."""

    def __init__(self, seconds: float) -> None:
        self._timer = threading.Timer(seconds, self._expire)
        self._timer.daemon = True
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._expired = False
        #: Whether the deadline shut the socket down. A truncated reply may still look complete.
        self.has_cut = False

    def __enter__(self) -> Self:
        self._token = _CURRENT.set(self)
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        _CURRENT.reset(self._token)
        with self._lock:
            if self._socket:
                self._socket.close()
            self._socket = None

    def watch(self, connected: socket.socket) -> None:
        with self._lock:
            # A duplicate, because TLS takes the descriptor away from the socket that it wraps.
            self._socket = self._socket or socket.fromfd(
                connected.fileno(), connected.family, socket.SOCK_STREAM
            )
        if self._expired:
            self._expire()

    def _expire(self) -> None:
        with self._lock:
            self._expired = True
            if self._socket:
                self.has_cut = True
                with contextlib.suppress(OSError):  # The peer has closed it already.
                    self._socket.shutdown(socket.SHUT_RDWR)


class DeadlineAdapter(HTTPAdapter):
    """Registers each connection that it uses with the caller's Deadline."""

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, **options)
        self.poolmanager.pool_classes_by_scheme = {"http": _Pool, "https": _TlsPool}


class _Connection(HTTPConnection):
    def _new_conn(self) -> socket.socket:
        """urllib3 has no public hook between connecting and the TLS handshake."""
        connected = super()._new_conn()
        _CURRENT.get().watch(connected)
        return connected

    def request(self, *arguments: Any, **options: Any) -> None:
        if self.sock:
            _CURRENT.get().watch(self.sock)
        super().request(*arguments, **options)


class _TlsConnection(_Connection, HTTPSConnection):
    pass


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Connection


class _TlsPool(HTTPSConnectionPool):
    ConnectionCls = _TlsConnection
