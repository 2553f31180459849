"""One controller: its connections and its login."""

import threading
from collections.abc import Mapping
from typing import Any

import requests
import urllib3

from .errors import (
    LoginRefused,
    NotAController,
    NsxUnreachable,
    NsxUntrusted,
    ReplyLost,
    ReplyTimedOut,
)
from .settings import ConnectionSettings

REDIRECTS = (301, 307)


def is_read_only(response: requests.Response) -> bool:
    return response.status_code == 403 and "read-only" in response.text


class Controller:
    def __init__(self, url: str, settings: ConnectionSettings) -> None:
        self.url = url
        self._settings = settings
        # No Session: it doubles the cost of a request, and would heed proxies and .netrc.
        self._connections = requests.adapters.HTTPAdapter(pool_maxsize=settings.connections)
        self._cookies: dict[str, str | None] = {}
        self._login_lock = threading.Lock()
        self._logins = 0

    def send(
        self, method: str, target: str, body: object, headers: Mapping[str, str]
    ) -> requests.Response:
        """Send one request, logging in first, and again if the session has expired."""
        if not self._logins and (redirect := self._log_in(replacing=0)) is not None:
            return redirect
        login = self._logins
        response = self._send(method, target, json=body, headers=headers)
        if response.status_code != 401:
            return response
        if (redirect := self._log_in(replacing=login)) is not None:
            return redirect
        return self._send(method, target, json=body, headers=headers)

    def close(self) -> None:
        self._connections.close()

    def _log_in(self, replacing: int) -> requests.Response | None:
        """Returns the answer if it is a redirect, for the client to follow."""
        with self._login_lock:
            if self._logins != replacing:  # Another thread was first.
                return None
            form = {"username": self._settings.user, "password": self._settings.password}
            try:
                response = self._send("POST", "/ws.v1/login", data=form)
            except ReplyLost as error:  # The caller's own request has not left yet.
                raise NsxUnreachable(str(error)) from error
            status = response.status_code
            if status == 200:
                self._logins += 1
                return None
        if status in REDIRECTS:
            return response
        if status >= 500 or is_read_only(response):
            raise NsxUnreachable(f"{self.url} answers the login with status {status}")
        if status in (401, 403):
            raise LoginRefused(f"{self.url} refuses the login", status)
        raise NotAController(f"{self.url} answers /ws.v1/login with status {status}")

    def _send(
        self, method: str, target: str, headers: Mapping[str, str] | None = None, **content: Any
    ) -> requests.Response:
        cookies = "; ".join(f"{name}={value}" for name, value in self._cookies.items())
        request = requests.PreparedRequest()
        all_headers = {**(headers or {}), **({"Cookie": cookies} if cookies else {})}
        try:
            request.prepare(method, self.url + target, all_headers, **content)
            response = self._connections.send(
                request, timeout=self._settings.timeout, verify=self._settings.verify
            )
            _ = response.content  # It can fail too, and it frees the connection.
        except requests.RequestException as error:
            raise self._sorted(error) from error
        if response.cookies:
            self._cookies = self._cookies | response.cookies.get_dict()
        return response

    def _sorted(self, error: requests.RequestException) -> NsxUnreachable:
        cause = error.args[0] if error.args else error
        cause = getattr(cause, "reason", cause)
        if "CERTIFICATE_VERIFY_FAILED" in str(cause) or "doesn't match" in str(cause):
            return NsxUntrusted(f"the certificate of {self.url} is not trusted: {cause}")
        if "WRONG_VERSION_NUMBER" in str(cause) or "RECORD_LAYER_FAILURE" in str(cause):
            return NotAController(f"{self.url} does not speak TLS; for plain HTTP write http://")
        if isinstance(cause, urllib3.exceptions.ConnectTimeoutError):  # Or refused, or no name.
            return NsxUnreachable(f"cannot connect to {self.url}: {cause.__cause__ or cause}")
        if isinstance(cause, urllib3.exceptions.ReadTimeoutError):
            return ReplyTimedOut(f"{self.url} did not answer in {self._settings.timeout:g} s")
        return ReplyLost(f"{self.url} broke off the connection: {cause}")
