"""One controller: its connections and its login."""

import json
import threading
from collections.abc import Mapping
from urllib.parse import urlencode

import certifi

from ...http_client import errors as http_errors
from ...http_client.connections import Connections, Reply
from ..errors import (
    LoginRefused,
    NotAController,
    NsxUnreachable,
    NsxUntrusted,
    ReplyLost,
    ReplyTimedOut,
)
from ..settings import ConnectionSettings
from .redirects import Origin, destination
from .replies import LARGEST_REPLY

REDIRECTS = (301, 307)

_LOGIN = "/ws.v1/login"
_FORM = {"Content-Type": "application/x-www-form-urlencoded"}
_MOST_COOKIES = 16


def is_read_only(response: Reply) -> bool:
    return response.status == 403 and b"read-only" in response.body


class Controller:
    def __init__(self, url: str, settings: ConnectionSettings) -> None:
        self.url = url
        self._settings = settings
        self._connections = self._new_connections()
        self._cookies: dict[str, str] = {}
        self._login_lock = threading.Lock()
        self._logins = 0

    def send(self, method: str, target: str, body: object, headers: Mapping[str, str]) -> Reply:
        """Send one request, logging in first, and again if the session has expired."""
        if not self._logins and (redirect := self._log_in(target, replacing=0)) is not None:
            return redirect
        login, text = self._logins, None if body is None else json.dumps(body)
        if text:
            headers = {**headers, "Content-Type": "application/json"}
        response = self._send(method, target, text, headers)
        if response.status != 401:
            return response
        if (redirect := self._log_in(target, replacing=login)) is not None:
            return redirect
        return self._send(method, target, text, headers)

    def close(self) -> None:
        """Close the open connections. A later request makes a new one."""
        closing = self._connections
        self._connections = self._new_connections()
        closing.close()

    def _new_connections(self) -> Connections:
        verify = self._settings.verify
        return Connections(
            self.url,
            self._settings.connections,
            LARGEST_REPLY.length,
            cert_reqs="CERT_REQUIRED" if verify else "CERT_NONE",
            ca_certs=certifi.where() if verify is True else verify or None,
        )

    def _log_in(self, target: str, replacing: int) -> Reply | None:
        """Log in. If that redirects to another controller, return a redirect for `target`."""
        # Without a timeout, each worker would wait through the slow logins of all the others.
        if not self._login_lock.acquire(timeout=self._settings.timeout):
            raise NsxUnreachable(
                f"{self.url} did not answer a login in {self._settings.timeout:g} s"
            )
        try:
            if self._logins != replacing:  # Another thread was first.
                return None
            response = self._post_credentials(target)
            status = response.status
            if status == 200:
                self._logins += 1
                return None
        except ReplyLost as error:  # Safe to retry: the caller's request has not been sent yet.
            raise NsxUnreachable(str(error)) from error
        finally:
            self._login_lock.release()
        if status in REDIRECTS:
            return response
        if status >= 500 or is_read_only(response):
            raise NsxUnreachable(f"{self.url} answers the login with status {status}")
        if status in (401, 403):
            raise LoginRefused(f"{self.url} refuses the login", status)
        raise NotAController(f"{self.url} answers {_LOGIN} with status {status}")

    def _post_credentials(self, target: str) -> Reply:
        """Follow redirects within this controller. Only NsxClient follows them to another."""
        form = urlencode({"username": self._settings.user, "password": self._settings.password})
        login = _LOGIN
        for _ in range(self._settings.redirects + 1):
            response = self._send("POST", login, form, _FORM)
            if response.status not in REDIRECTS:
                return response
            origin, login = destination(self.url, login, response.headers.get("Location", ""))
            if origin != Origin.of(self.url):
                response.headers["Location"] = origin.url + target
                return response
        raise NsxUnreachable(f"login to {self.url}: more than {self._settings.redirects} redirects")

    def _send(
        self, method: str, target: str, body: str | None, headers: Mapping[str, str]
    ) -> Reply:
        if cookies := "; ".join(f"{name}={value}" for name, value in self._cookies.items()):
            headers = {**headers, "Cookie": cookies}
        content = None if body is None else body.encode()
        try:
            reply = self._connections.send(method, target, content, headers, self._settings.timeout)
        except http_errors.NoReply as error:
            raise self._as_nsx_error(error) from error
        for line in reply.headers.getlist("Set-Cookie"):
            self._keep_cookie(line.partition(";")[0].strip())
        return reply

    def _keep_cookie(self, cookie: str) -> None:
        """Keep it only if printable. Any other would fail every later request, even a login."""
        name, _, value = cookie.partition("=")
        if name and cookie.isprintable():
            cookies = self._cookies | {name: value}
            self._cookies = dict(list(cookies.items())[-_MOST_COOKIES:])

    def _as_nsx_error(self, error: http_errors.NoReply) -> NsxUnreachable:
        match error:
            case http_errors.Untrusted():
                return NsxUntrusted(f"the certificate of {self.url} is not trusted: {error}")
            case http_errors.NotTls():
                return NotAController(
                    f"{self.url} does not speak TLS; for plain HTTP write http://"
                )
            case http_errors.CannotConnect():
                return NsxUnreachable(f"cannot connect to {self.url}: {error}")
            case http_errors.TimedOut():
                return ReplyTimedOut(f"{self.url} did not answer in {self._settings.timeout:g} s")
        return ReplyLost(f"the exchange with {self.url} broke off: {error}")
