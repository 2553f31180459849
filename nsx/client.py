"""Requests to a cluster of controllers: redirects, failover, retries and paging."""

import json
import logging
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import quote, urlencode

import tenacity

from ..http_client.connections import Reply
from ..model.messages.json_size import JsonSize
from .errors import (
    MalformedReply,
    NsxError,
    NsxNotFound,
    NsxRefused,
    NsxUnreachable,
    ReplyLost,
    UnsupportedVersion,
)
from .settings import ConnectionSettings
from .wire import replies, tags
from .wire.controller import REDIRECTS, Controller, is_read_only
from .wire.generation import Generation
from .wire.redirects import Origin, destination, require_trust

LOG = logging.getLogger(__name__)

T = TypeVar("T")
Json = replies.Json

_PAGE_LENGTH = 1000
_MOST_PAGES = 1000
#: The limit for all pages of a listing together: about 40,000 LSNs or switches.
_LARGEST_LISTING = JsonSize(length=32 * 2**20, values=1_000_000)
#: How long a listing may go on, in multiples of the timeout of one request.
_LISTING_TIMEOUTS = 10
#: How many controllers to remember that are not configured, but were named by a redirect.
_MOST_UNCONFIGURED = 16
_VERSION = re.compile(r"[^/]*/(\d{1,9})\.(\d{1,9})")


def path(*segments: str) -> str:
    return "/ws.v1/" + "/".join(quote(segment, safe="") for segment in segments)


class NsxClient:
    def __init__(self, settings: ConnectionSettings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._controllers = {
            Origin.of(url): Controller(url, settings) for url in settings.controllers
        }
        self._unconfigured: dict[Origin, Controller] = {}
        #: The first controller is in use. One that fails moves to the back.
        self._preference = list(self._controllers.values())
        self._generation = Generation()
        self._server_header: str | None = None
        #: Attempts, by method and by "ok", "absent", "refused" or "unreachable".
        self.counts: Counter[tuple[str, str]] = Counter()
        #: Called before each write attempt. It may raise to prevent the write.
        self.before_write: Callable[[], None] = lambda: None

    @property
    def version(self) -> tuple[int, int]:
        """The NSX version of the last controller to answer, so an upgrade needs no restart."""
        if self._server_header is None:
            self.get(path("control-cluster", "node"))
        match = _VERSION.match(self._server_header or "")
        if not match:
            raise UnsupportedVersion(f"no NSX version in Server: {self._server_header!r}")
        return int(match[1]), int(match[2])

    def get(self, target: str) -> Json:
        return self._request("GET", target)

    def put(self, target: str, body: Json, *, secret: bool = False) -> Json:
        """With `secret`, the text of a refusal is withheld: it may quote the body."""
        return self._request("PUT", target, body, secret=secret)

    def post(self, target: str, body: Json) -> Json:
        """A POST that may have been carried out is never resent: it raises ReplyLost instead."""
        return self._request("POST", target, body)

    def delete(self, target: str) -> None:
        """Deleting what is absent succeeds."""
        try:
            self._request("DELETE", target)
        except NsxNotFound:
            LOG.debug("%s was already gone", target)

    def find(self, target: str, scope: str | None = None, tag: str | None = None) -> list[Json]:
        """List a collection, optionally by tag, across all pages. Objects are not validated."""
        query: dict[str, object] = {"fields": "*", "_page_length": _PAGE_LENGTH}
        if scope is not None:
            query |= {"tag_scope": scope, "tag": tag}
        results: list[Json] = []
        cursors: set[str] = set()
        size, patience = JsonSize(), _LISTING_TIMEOUTS * self._settings.timeout
        give_up_at = time.monotonic() + patience
        for _ in range(_MOST_PAGES):
            found, cursor = replies.page(self.get(f"{target}?{urlencode(query)}"), target)
            results += found
            if cursor is None:
                return results
            if cursor in cursors:
                raise MalformedReply(f"GET {target} gives the same page again and again")
            size += JsonSize.of(json.dumps([found, cursor]).encode())
            if excess := size.excess_over(_LARGEST_LISTING):
                raise MalformedReply(f"the listing of {target} {excess}")
            if time.monotonic() > give_up_at:
                raise NsxUnreachable(f"the listing of {target} did not end in {patience:g} s")
            cursors.add(cursor)
            query["_page_cursor"] = cursor
        raise MalformedReply(f"the listing of {target} has more than {_MOST_PAGES} pages")

    def find_tagged(self, target: str, scope: str, tag: str) -> list[Json]:
        """The well-formed objects with exactly this tag. See `replies.matching`."""
        results = self.find(target, scope, tag)
        return replies.matching(results, target, lambda found: tags.has(found, scope, tag))

    def retrying(self, action: Callable[[], T], when: Callable[[BaseException], bool]) -> T:
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(when),
            # Each controller gets its turn, however few retries are configured.
            stop=tenacity.stop_after_attempt(self._settings.retries + len(self._preference)),
            wait=tenacity.wait_random_exponential(multiplier=self._settings.retry_wait, max=5),
            reraise=True,
        )(action)

    def close(self) -> None:
        for controller in (*self._controllers.values(), *self._unconfigured.values()):
            controller.close()

    def _request(
        self, method: str, target: str, body: Json | None = None, *, secret: bool = False
    ) -> Json:
        def repeatable(error: BaseException) -> bool:
            may_have_acted = method == "POST" and isinstance(error, ReplyLost)
            return isinstance(error, NsxUnreachable) and not may_have_acted

        try:
            return self.retrying(lambda: self._attempt(method, target, body, secret), repeatable)
        except NsxUnreachable as error:
            if repeatable(error):  # Every controller has had its turn.
                self._generation.forget()
            raise

    def _attempt(self, method: str, target: str, body: Json | None, secret: bool) -> Json:
        if method != "GET":
            self.before_write()
        first = self._preference[0]
        try:
            response = self._follow_redirects(first, method, target, body)
            LOG.debug("%s %s: %s", method, target, response.status)
            content = _content(response, f"{method} {target}", secret)
        except NsxError as error:
            with self._lock:
                self.counts[method, _outcome(error)] += 1
                if isinstance(error, NsxUnreachable):
                    self._preference = [c for c in self._preference if c is not first] + [first]
            raise
        with self._lock:
            self.counts[method, "ok"] += 1
        return content

    def _follow_redirects(
        self, controller: Controller, method: str, target: str, body: Json | None
    ) -> Reply:
        request = f"{method} {target}"
        for _ in range(self._settings.redirects + 1):
            awaited = self._generation.highest
            headers = {"X-Nvp-Wait-For-Config-Generation": str(awaited)} if awaited else {}
            response = controller.send(method, target, body, headers)
            if response.status not in REDIRECTS:
                self._learn_from(response, awaited)
                return response
            location = response.headers.get("Location", "")
            origin, target = destination(controller.url, target, location)
            require_trust(controller.url, origin, self._settings)
            controller = self._controllers.get(origin) or self._unconfigured_at(origin)
        raise NsxUnreachable(f"{request}: more than {self._settings.redirects} redirects")

    def _unconfigured_at(self, origin: Origin) -> Controller:
        with self._lock:
            known = self._unconfigured
            if origin not in known:
                if len(known) == _MOST_UNCONFIGURED:
                    known.pop(next(iter(known))).close()
                known[origin] = Controller(origin.url, self._settings)
            return known[origin]

    def _learn_from(self, response: Reply, awaited: int) -> None:
        if response.status < 300:  # An error page may be a load balancer's.
            self._server_header = response.headers.get("Server", "")[:200]
        if response.status < 500:  # A busy controller may only be catching up.
            self._generation.observe(response.headers.get("X-Nvp-Config-Generation", ""), awaited)


def _outcome(error: NsxError) -> str:
    if isinstance(error, NsxUnreachable):
        return "unreachable"
    return "absent" if isinstance(error, NsxNotFound) else "refused"


def _content(response: Reply, request: str, secret: bool) -> Json:
    status = response.status
    if 200 <= status < 300:
        return replies.json_object(response.body, request)
    text = "" if secret else response.body[:2000].decode(errors="replace")
    detail = " ".join(text.split())[:200]
    message = f"NSX answers {request} with {status} {detail}".rstrip()
    if status in (401, 503) or is_read_only(response):
        raise NsxUnreachable(message)
    if status == 404:
        raise NsxNotFound(message)
    if status >= 500:
        raise ReplyLost(message)
    raise NsxRefused(message, status)
