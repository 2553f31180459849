"""Requests to a cluster of controllers: redirects, failover, retries and paging."""

import logging
import re
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urljoin, urlsplit

import requests
import tenacity

from .controller import REDIRECTS, Controller, is_read_only
from .errors import (
    NsxError,
    NsxNotFound,
    NsxRefused,
    NsxUnreachable,
    ReplyLost,
    UnsupportedVersion,
)
from .settings import ConnectionSettings

LOG = logging.getLogger(__name__)

T = TypeVar("T")
Json = dict[str, Any]

_PAGE_LENGTH = 1000
_VERSION = re.compile(r"[^/]*/(\d+)\.(\d+)")


def path(*segments: str) -> str:
    return "/ws.v1/" + "/".join(quote(segment, safe="") for segment in segments)


class NsxClient:
    def __init__(self, settings: ConnectionSettings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._controllers = {url: Controller(url, settings) for url in settings.controllers}
        #: The first is in use. One that fails goes to the back.
        self._preference = list(self._controllers.values())
        self._generation = 0
        self._server_header: str | None = None
        #: Attempts, by method and by "ok", "absent", "refused" or "unreachable".
        self.counts: Counter[tuple[str, str]] = Counter()
        #: Called before each attempt to write. It may raise to forbid that.
        self.before_write: Callable[[], None] = lambda: None

    @property
    def version(self) -> tuple[int, int]:
        """That of the last controller to answer, so an upgrade of NSX needs no restart."""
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
        """Never sent again once it may have been carried out: that raises ReplyLost."""
        return self._request("POST", target, body)

    def delete(self, target: str) -> None:
        """Deleting what is absent succeeds."""
        try:
            self._request("DELETE", target)
        except NsxNotFound:
            LOG.debug("%s was already gone", target)

    def find(self, target: str, scope: str | None = None, tag: str | None = None) -> list[Json]:
        """Every object of a collection, or those with a tag, from all pages."""
        query: dict[str, object] = {"fields": "*", "_page_length": _PAGE_LENGTH}
        if scope is not None:
            query |= {"tag_scope": scope, "tag": tag}
        results: list[Json] = []
        while True:
            page = self.get(f"{target}?{urlencode(query)}")
            if not isinstance(page.get("results"), list):
                raise NsxRefused(f"GET {target} gave no list of results")
            results += page["results"]
            if not page.get("page_cursor"):
                return results
            if page["page_cursor"] == query.get("_page_cursor"):
                raise NsxRefused(f"GET {target} gives the same page again and again")
            query["_page_cursor"] = page["page_cursor"]

    def retrying(self, action: Callable[[], T], when: Callable[[BaseException], bool]) -> T:
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(when),
            # Each controller gets its turn, however few retries are configured.
            stop=tenacity.stop_after_attempt(self._settings.retries + len(self._preference)),
            wait=tenacity.wait_random_exponential(multiplier=self._settings.retry_wait, max=5),
            reraise=True,
        )(action)

    def close(self) -> None:
        for controller in self._controllers.values():
            controller.close()

    def _request(
        self, method: str, target: str, body: Json | None = None, *, secret: bool = False
    ) -> Json:
        def repeatable(error: BaseException) -> bool:
            may_have_acted = method == "POST" and isinstance(error, ReplyLost)
            return isinstance(error, NsxUnreachable) and not may_have_acted

        return self.retrying(lambda: self._attempt(method, target, body, secret), repeatable)

    def _attempt(self, method: str, target: str, body: Json | None, secret: bool) -> Json:
        if method != "GET":
            self.before_write()
        first = self._preference[0]
        try:
            response = self._follow_redirects(first, method, target, body)
            LOG.debug("%s %s: %s", method, target, response.status_code)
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
    ) -> requests.Response:
        for _ in range(self._settings.redirects + 1):
            response = controller.send(method, target, body, self._generation_header())
            if response.status_code not in REDIRECTS:
                self._learn_from(response)
                return response
            controller = self._controller_at(controller, response.headers.get("Location", ""))
        raise NsxUnreachable(f"{method} {target}: more than {self._settings.redirects} redirects")

    def _controller_at(self, origin: Controller, location: str) -> Controller:
        parts = urlsplit(urljoin(origin.url, location))
        url = f"{parts.scheme}://{parts.netloc}"
        if parts.scheme not in ("https", urlsplit(origin.url).scheme):
            raise NsxRefused(f"{origin.url} redirects to {url}, which would expose the password")
        with self._lock:
            if url not in self._controllers:
                self._controllers[url] = Controller(url, self._settings)
            return self._controllers[url]

    def _generation_header(self) -> Mapping[str, str]:
        """Makes any controller show our own earlier writes."""
        generation = self._generation
        return {"X-Nvp-Wait-For-Config-Generation": str(generation)} if generation else {}

    def _learn_from(self, response: requests.Response) -> None:
        if response.ok:  # An error page may be a load balancer's.
            self._server_header = response.headers.get("Server", "")
        generation = response.headers.get("X-Nvp-Config-Generation", "")
        if generation.isdecimal():
            with self._lock:
                self._generation = max(self._generation, int(generation))


def _outcome(error: NsxError) -> str:
    if isinstance(error, NsxUnreachable):
        return "unreachable"
    return "absent" if isinstance(error, NsxNotFound) else "refused"


def _content(response: requests.Response, request: str, secret: bool) -> Json:
    status = response.status_code
    if 200 <= status < 300:
        return _json_object(response, request)
    detail = "" if secret else " ".join(response.text.split())[:200]
    message = f"NSX answers {request} with {status} {detail}".rstrip()
    if status in (401, 503) or is_read_only(response):
        raise NsxUnreachable(message)
    if status == 404:
        raise NsxNotFound(message)
    if status >= 500:
        raise ReplyLost(message)
    raise NsxRefused(message, status)


def _json_object(response: requests.Response, request: str) -> Json:
    try:
        content = response.json() if response.content else {}
    except ValueError:
        content = None
    if not isinstance(content, dict):
        raise ReplyLost(f"NSX answers {request} with something that is not a JSON object")
    return content
