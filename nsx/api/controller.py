"""One controller: its connections and its login."""

import io
import threading
from collections.abc import Mapping
from typing import Any

import requests
import urllib3

from ..errors import (
    LoginRefused,
    NotAController,
    NsxUnreachable,
    NsxUntrusted,
    ReplyLost,
    ReplyTimedOut,
)
from ..settings import ConnectionSettings
from .deadline import Deadline, DeadlineAdapter
from .redirects import Origin, destination
from .replies import LARGEST_REPLY

REDIRECTS = (301, 307)

_LOGIN = "/ws.v1/login"
#: How much of an error page is read. Only its start is ever shown.
_ERROR_PAGE_BYTES = 8 * 2**10
_CHUNK_BYTES = 64 * 2**10
_MOST_COOKIES = 16


def is_read_only(response: requests.Response) -> bool:
    return response.status_code == 403 and b"read-only" in response.content


class Controller:
    def __init__(self, url: str, settings: ConnectionSettings) -> None:
        self.url = url
        self._settings = settings
        # No Session: it doubles the cost of a request, and would heed proxies and .netrc.
        self._connections = DeadlineAdapter(pool_maxsize=settings.connections)
        self._cookies: dict[str, str | None] = {}
        self._login_lock = threading.Lock()
        self._logins = 0

    def send(
        self, method: str, target: str, body: object, headers: Mapping[str, str]
    ) -> requests.Response:
        """Send one request, logging in first, and again if the session has expired."""
        if not self._logins and (redirect := self._log_in(target, replacing=0)) is not None:
            return redirect
        login = self._logins
        response = self._send(method, target, json=body, headers=headers)
        if response.status_code != 401:
            return response
        if (redirect := self._log_in(target, replacing=login)) is not None:
            return redirect
        return self._send(method, target, json=body, headers=headers)

    def close(self) -> None:
        self._connections.close()

    def _log_in(self, target: str, replacing: int) -> requests.Response | None:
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
            status = response.status_code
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

    def _post_credentials(self, target: str) -> requests.Response:
        """Follow redirects within this controller. Only NsxClient follows them to another."""
        form = {"username": self._settings.user, "password": self._settings.password}
        login = _LOGIN
        for _ in range(self._settings.redirects + 1):
            response = self._send("POST", login, data=form)
            if response.status_code not in REDIRECTS:
                return response
            origin, login = destination(self.url, login, response.headers.get("Location", ""))
            if origin != Origin.of(self.url):
                response.headers["Location"] = origin.url + target
                return response
        raise NsxUnreachable(f"login to {self.url}: more than {self._settings.redirects} redirects")

    def _send(
        self, method: str, target: str, headers: Mapping[str, str] | None = None, **content: Any
    ) -> requests.Response:
        cookies = "; ".join(f"{name}={value}" for name, value in self._cookies.items())
        request = requests.PreparedRequest()
        all_headers = {**(headers or {}), **({"Cookie": cookies} if cookies else {})}
        timeout = self._settings.timeout
        with Deadline(timeout) as deadline:
            try:
                request.prepare(method, self.url + target, all_headers, **content)
                response = self._connections.send(
                    request, timeout=timeout, verify=self._settings.verify
                )
                _read_content(response)
            except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
                raise (self._timed_out() if deadline.has_cut else self._sorted(error)) from error
        if deadline.has_cut:
            raise self._timed_out()
        if response.cookies:
            self._keep_cookies(response.cookies.get_dict())
        return response

    def _keep_cookies(self, received: Mapping[str, str | None]) -> None:
        """Keep printable cookies only. Any other would fail every later request, even a login."""
        cookies = {**self._cookies, **received}.items()
        usable = [(name, value) for name, value in cookies if f"{name}{value}".isprintable()]
        self._cookies = dict(usable[-_MOST_COOKIES:])

    def _timed_out(self) -> ReplyTimedOut:
        return ReplyTimedOut(f"{self.url} did not answer in {self._settings.timeout:g} s")

    def _sorted(self, error: Exception) -> NsxUnreachable:
        is_wrapper = isinstance(error, requests.RequestException) and error.args
        cause = error.args[0] if is_wrapper else error
        cause = getattr(cause, "reason", cause)
        if "CERTIFICATE_VERIFY_FAILED" in str(cause) or "doesn't match" in str(cause):
            return NsxUntrusted(f"the certificate of {self.url} is not trusted: {cause}")
        if "WRONG_VERSION_NUMBER" in str(cause) or "RECORD_LAYER_FAILURE" in str(cause):
            return NotAController(f"{self.url} does not speak TLS; for plain HTTP write http://")
        if isinstance(cause, urllib3.exceptions.ConnectTimeoutError):  # Also refused, or DNS error.
            return NsxUnreachable(f"cannot connect to {self.url}: {cause.__cause__ or cause}")
        if isinstance(cause, urllib3.exceptions.ReadTimeoutError):
            return self._timed_out()
        return ReplyLost(f"{self.url} broke off the connection: {str(cause)[:200]}")


def _read_content(response: requests.Response) -> None:
    """Read the body, stopping just past the size limit so that the caller sees the excess."""
    limit = LARGEST_REPLY.length if response.status_code < 300 else _ERROR_PAGE_BYTES
    content = io.BytesIO()
    # We ask for no compression, and undo none: a small body could unpack to any size.
    while chunk := response.raw.read(min(limit, _CHUNK_BYTES), decode_content=False):
        content.write(chunk)
        if content.tell() > limit:
            response.close()
            break
    response._content = content.getvalue()  # requests has no public way to bound it.
