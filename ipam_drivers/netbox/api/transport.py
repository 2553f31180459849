"""The HTTP session that pynetbox uses, and the mapping of its failures to IPAM errors."""

import contextlib
import functools
import os
import re
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter

from ....http_client.connections import read_body
from ....http_client.deadline import POOL_CLASSES, Deadline
from ....http_client.errors import NoReply, TimedOut, TlsFailed
from ...errors import IPAMError, IPAMRefused, IPAMUnreachable, RecordRefused
from ..settings import Connection

TOO_OLD = "NetBox is too old for this driver: upgrade it to 4.7"

_OLDEST_VERSION = (4, 7)
#: A page of 1,000 records takes a few MiB.
_LARGEST_REPLY = 256 * 2**20
_LATER = {408, 429}
_ABOUT_THE_RECORD = {400, 404, 409, 412}


class Rejected(RecordRefused):
    """NetBox rejected a request because of the record concerned.

    Its error messages are localised, so callers reread the record to find the cause.
    """

    def __init__(self, message: str, reply: requests.Response) -> None:
        super().__init__(message)
        self.status = reply.status_code
        self._reply = reply

    @property
    def faults(self) -> dict[int, Any] | None:
        """What NetBox says of each record of a bulk create that it refuses, by position."""
        content = self._reply.json()
        if "errors" not in content:
            return None
        return {entry["index"]: entry["errors"] for entry in content["errors"]}


class Throttled(IPAMUnreachable):
    """NetBox, or a proxy before it, has asked us to wait."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(f"{message}; it asks for a pause of {seconds:.0f} s")
        self.seconds = seconds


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
            with Deadline(timeout):
                reply = super().request(*arguments, **options)
        except TimedOut:
            raise IPAMUnreachable(f"NetBox timed out: no reply in {timeout} s") from None
        except TlsFailed as error:
            remedy = "check [netbox] url and ca_file"
            raise IPAMRefused(f"TLS with NetBox fails: {error}; {remedy}") from None
        except NoReply as error:
            raise IPAMUnreachable(f"NetBox cannot be reached: {error}") from None
        version = tuple(map(int, re.findall(r"\d+", reply.headers.get("API-Version", ""))))
        if version and version < _OLDEST_VERSION:
            raise IPAMRefused(f"{TOO_OLD}, from {reply.headers['API-Version']}")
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
            failure, pause = f"NetBox fails to {self._action}: {said}", _pause_asked_for(reply)
            return IPAMUnreachable(failure) if pause is None else Throttled(failure, pause)
        refusal = f"NetBox refuses to {self._action}: {said}"
        if status in (401, 403):
            return IPAMRefused(f"{refusal}; check [netbox] token, and its account's permissions")
        if is_json and status in _ABOUT_THE_RECORD:
            return Rejected(refusal, reply)
        return IPAMRefused(f"{refusal}; check [netbox] url")


def _pause_asked_for(reply: requests.Response) -> float | None:
    with contextlib.suppress(KeyError, urllib3.exceptions.InvalidHeader):
        return urllib3.Retry().parse_retry_after(reply.headers["Retry-After"])
    return 1 if reply.status_code == 429 else None


class _Adapter(HTTPAdapter):
    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, **options)
        self.poolmanager.pool_classes_by_scheme = POOL_CLASSES

    def build_response(self, request: Any, raw: Any) -> requests.Response:
        """Read the body here, since requests has no public way to bound it."""
        raw.enforce_content_length = True  # urllib3 1 would accept a reply that is cut short.
        with super().build_response(request, raw) as reply:
            reply._content = read_body(reply.iter_content, _LARGEST_REPLY)
        return reply


@functools.cache
def _connections(connection: Connection, process_id: int) -> HTTPAdapter:
    """The connection pool. It outlives a driver (one API request), but must not cross a fork."""
    return _Adapter(pool_maxsize=32)
