"""Sending a line of commands to HAProxy's admin socket."""

import contextlib
import socket
import ssl
from typing import Protocol

from ...backend.errors import BackendRefused, BackendUnreachable
from ..settings import HaproxySettings, host_and_port


class Transport(Protocol):
    def send(self, line: str, *, is_write: bool = False) -> str:
        """All that the proxy answers before it hangs up. Raises BackendError.

        A write that times out may still run. The next line to be answered waits for it.
        """

    def is_open_to_anyone(self) -> bool:
        """Whether a client without a certificate gets an answer over the network."""


class AdminSocket:
    """Each line gets a new connection: a kept one would stay with the old process of a reload."""

    def __init__(self, name: str, settings: HaproxySettings) -> None:
        self._name = name
        self._address = None if name.startswith("/") else host_and_port(name)
        self._settings = settings
        #: The connections of writes that have timed out.
        self._overdue: list[socket.socket] = []

    def send(self, line: str, *, is_write: bool = False) -> str:
        with self._connect() as connection:
            try:
                reply = self._exchange(connection, line, self._settings.tls)
                self._wait_for_overdue()
                return reply
            except TimeoutError:
                # Over TLS, a proxy that hangs stops us at the handshake, before the line.
                if is_write and not self._address:
                    self._overdue.append(connection.dup())
                raise self._timed_out() from None
            except ssl.SSLEOFError:
                problem = "hangs up during the TLS handshake"
            except ssl.SSLError as error:
                remedy = "check [haproxy] ca_file and cert_file"
                raise BackendRefused(f"{self._name} fails at TLS: {error}; {remedy}") from None
            except OSError as error:
                problem = f"hangs up: {error}"
        raise BackendUnreachable(f"{self._name} {problem}")

    def is_open_to_anyone(self) -> bool:
        if self._address is None:
            return False
        anonymous = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        anonymous.check_hostname, anonymous.verify_mode = False, ssl.CERT_NONE
        for tls in (None, anonymous):
            with self._connect() as connection:
                try:
                    if "Pid:" in self._exchange(connection, "show info", tls):
                        return True
                except TimeoutError:  # Silence proves nothing.
                    raise self._timed_out() from None
                except OSError:
                    continue
        return False

    def _wait_for_overdue(self) -> None:
        """A proxy that wakes up takes waiting connections in any order, on several threads."""
        overdue, self._overdue = self._overdue, []
        for connection in overdue:
            # It may never end, if a reload has replaced the process that hung.
            with connection, connection.makefile("rb") as reply, contextlib.suppress(OSError):
                reply.read()

    def _timed_out(self) -> BackendUnreachable:
        return BackendUnreachable(f"{self._name} has not answered in {self._settings.timeout:g} s")

    def _connect(self) -> socket.socket:
        try:
            if self._address:
                return socket.create_connection(self._address, self._settings.timeout)
            with contextlib.ExitStack() as on_failure:
                connection = on_failure.enter_context(socket.socket(socket.AF_UNIX))
                connection.settimeout(self._settings.timeout)
                connection.connect(self._name)
                on_failure.pop_all()
            return connection
        except PermissionError:
            remedy = "add the agent's user to the group of that socket"
            raise BackendRefused(f"{self._name} may not be opened; {remedy}") from None
        except OSError as error:
            raise BackendUnreachable(f"{self._name} cannot be reached: {error}") from None

    def _exchange(self, connection: socket.socket, line: str, tls: ssl.SSLContext | None) -> str:
        if self._address:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if tls:
                with tls.wrap_socket(connection, server_hostname=self._address[0]) as secured:
                    return self._exchange(secured, line, None)
        connection.sendall(f"{line}\n".encode())
        with connection.makefile("rb") as reply:
            return reply.read().decode(errors="replace")
