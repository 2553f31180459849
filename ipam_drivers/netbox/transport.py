"""The HTTP session that pynetbox uses, and the mapping of its failures to IPAM errors."""

import functools
import os
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from ..errors import IPAMError, IPAMRefused, IPAMUnreachable
from .settings import Connection

_LATER = {408, 429}
_ABOUT_THE_RECORD = {400, 404, 409, 412}


class Rejected(IPAMRefused):
    """NetBox rejected a request because of the record concerned.

    Its error messages are localised, so callers reread the record to find the cause.
    """

    #: Whether an earlier copy of the request got no reply, and so may have taken effect.
    was_resent = False

    def __init__(self, message: str, reply: requests.Response) -> None:
        super().__init__(message)
        self.status = reply.status_code
        self._reply = reply

    @property
    def failed_count(self) -> int | None:
        """How many of a bulk request's records were at fault, if NetBox says."""
        content = self._reply.json()
        return len(content["errors"]) if "errors" in content else None


class Session(requests.Session):
    """A session for one request, so that threads share only the connection pool."""

    def __init__(self, connection: Connection, action: str, if_match: str | None) -> None:
        super().__init__()
        self._connection = connection
        self._action = action
        #: The last reply. pynetbox exposes neither its headers nor its link to the next page.
        self.reply: requests.Response | None = None
        self.auth = lambda request: request  # Or a .netrc would replace our token.
        self.mount(connection.url, _connections(connection, os.getpid()))
        if if_match:
            self.headers["If-Match"] = if_match

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        timeout, verify = self._connection.timeout, self._connection.verify
        options |= {"timeout": timeout, "verify": verify, "allow_redirects": False}
        try:
            reply = super().request(*arguments, **options)
        except requests.RequestException as error:
            raise _no_reply(error, timeout) from None
        if reply.status_code >= 300:
            raise self._refusal(reply)
        self.reply = reply
        return reply

    def _refusal(self, reply: requests.Response) -> IPAMError:
        status = reply.status_code
        is_json = "json" in reply.headers.get("Content-Type", "")
        reason = " ".join(reply.text.split()) if is_json else reply.reason
        said = f"HTTP {status} {reason.replace(self._connection.token, '***')[:300]}"
        if status >= 500 or status in _LATER:
            return IPAMUnreachable(f"NetBox fails to {self._action}: {said}")
        refusal = f"NetBox refuses to {self._action}: {said}"
        if status in (401, 403):
            return IPAMRefused(f"{refusal}; check [netbox] token, and its account's permissions")
        if is_json and status in _ABOUT_THE_RECORD:
            return Rejected(refusal, reply)
        return IPAMRefused(f"{refusal}; check [netbox] url")


@functools.cache
def _connections(connection: Connection, process_id: int) -> HTTPAdapter:
    """The connection pool. It outlives a driver (one API request), but must not cross a fork."""
    return HTTPAdapter(pool_maxsize=32)


def _no_reply(error: requests.RequestException, timeout: float) -> IPAMError:
    cause: BaseException = error
    while deeper := cause.__cause__ or (None if _is_root(cause) else cause.__context__):
        cause = deeper
    if isinstance(error, requests.Timeout) or isinstance(cause, TimeoutError):
        return IPAMUnreachable(f"NetBox timed out: no reply in {timeout} s")
    if isinstance(error, requests.exceptions.SSLError) and "EOF" not in str(cause):
        return IPAMRefused(f"TLS with NetBox fails: {cause}; check [netbox] url and ca_file")
    return IPAMUnreachable(f"NetBox cannot be reached: {cause}")


def _is_root(error: BaseException) -> bool:
    """Whether to stop following `__context__`, which for a socket error is unrelated.

    That context is whatever exception our caller was handling at the time.
    """
    return not type(error).__module__.startswith(("requests", "urllib3"))
