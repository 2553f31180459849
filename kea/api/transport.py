"""Sending a command to one of Kea's control sockets."""

import json
import socket
import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, Protocol

import urllib3

from ...backend.errors import BackendRefused, BackendUnreachable
from ...http_client.connections import Connections, Reply
from ...http_client.errors import CannotConnect, NoReply, TimedOut, TlsFailed, TooLarge
from ..settings import KeaSettings

Json = Mapping[str, Any]
#: Kea drops a connection after 30 idle seconds. A request that arrives just then gets 408 or 400.
_POOL_SECONDS = 20
#: The reply to config-get holds every reservation of the server.
_LARGEST_REPLY = 2**30


class Transport(Protocol):
    def send(self, request: Json, timeout: float) -> Json:
        """Kea's reply, which has a `result`. Raises BackendError if there is none."""


def connect(url: str, settings: KeaSettings) -> Transport:
    return UnixTransport(url) if url.startswith("/") else HttpTransport(url, settings)


class UnixTransport:
    """Kea takes one command on each connection, and hangs up after its reply."""

    def __init__(self, path: str) -> None:
        self._path = path

    def send(self, request: Json, timeout: float) -> Json:
        try:
            data = self._exchange(json.dumps(request).encode(), timeout)
        except PermissionError:
            remedy = "add this user to Kea's group, on Debian _kea"
            raise BackendRefused(f"{self._path} may not be opened; {remedy}") from None
        except TimeoutError:
            raise BackendUnreachable(f"{self._path} has not answered in {timeout:g} s") from None
        except OSError as error:
            raise BackendUnreachable(f"{self._path} cannot be reached: {error}") from None
        try:
            reply = json.loads(data)
            return {**reply, "result": reply["result"]}
        except (ValueError, TypeError, KeyError):
            if not data or (data.startswith(b"{") and not data.endswith(b"}")):
                raise BackendUnreachable(f"{self._path} hangs up before it has answered") from None
            problem = "does not answer as Kea's control socket does; check the path"
            raise BackendRefused(f"{self._path} {problem}") from None

    def _exchange(self, request: bytes, timeout: float) -> bytes:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout)
            connection.connect(self._path)
            connection.sendall(request)
            return b"".join(iter(lambda: connection.recv(65536), b""))


class HttpTransport:
    def __init__(self, url: str, settings: KeaSettings) -> None:
        self._url, self._settings = url, settings
        self._headers = {"Content-Type": "application/json"}
        if settings.login:
            self._headers |= urllib3.make_headers(basic_auth=settings.login)
        self._path = urllib3.util.parse_url(url).request_uri
        self._renew_pool()

    def send(self, request: Json, timeout: float) -> Json:
        if time.monotonic() > self._renew_at:
            self._renew_pool()
        response = self._post(request, timeout)
        if response.status == HTTPStatus.REQUEST_TIMEOUT:
            self._renew_pool()  # Kea would take the rest of the request for another one.
            response = self._post(request, timeout)
        if response.status in (401, 403):
            raise BackendRefused(
                f"{self._url} refuses the login; check [kea] username and password"
            )
        if response.status >= 500 or response.status == HTTPStatus.REQUEST_TIMEOUT:
            raise BackendUnreachable(f"{self._url} answers HTTP {response.status}")
        try:
            [reply] = json.loads(response.body)
            return {**reply, "result": reply["result"]}
        except (ValueError, TypeError, KeyError):
            problem = f"answers HTTP {response.status}, and not as Kea's control socket does"
            raise BackendRefused(f"{self._url} {problem}; check the URL") from None

    def _renew_pool(self) -> None:
        """The old one is not closed, since other threads may be using it."""
        size, tls = self._settings.connections + 2, self._settings.tls
        self._pool = Connections(
            self._url, size, _LARGEST_REPLY, ssl_context=tls, cert_reqs=tls and tls.verify_mode
        )
        self._renew_at = time.monotonic() + _POOL_SECONDS

    def _post(self, request: Json, timeout: float) -> Reply:
        body, url = json.dumps(request).encode(), self._url
        try:
            return self._pool.send("POST", self._path, body, self._headers, timeout)
        except TimedOut:
            raise BackendUnreachable(f"{url} has not answered in {timeout:g} s") from None
        except TlsFailed as error:
            remedy = "check the URL, [kea] ca_file and cert_file"
            raise BackendRefused(f"TLS with {url} fails: {error}; {remedy}") from None
        except NoReply as error:
            # A server that wants a client certificate just hangs up.
            if url.startswith("https:") and not isinstance(error, CannotConnect | TooLarge):
                raise BackendUnreachable(
                    f"{url} hangs up: {error}; check [kea] cert_file"
                ) from None
            raise BackendUnreachable(f"{url} cannot be reached: {error}") from None
