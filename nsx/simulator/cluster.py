"""The control cluster: sessions, faults and the generation counter, around the API."""

import json
import logging
import re
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from .api.options import Dialect
from .api.resources import add_lsns, add_switches
from .api.routing import Request, Router
from .api.services import ServiceApi
from .behaviour import Behaviour
from .checks import Json, Refusal
from .state import State

LOG = logging.getLogger(__name__)

DEFAULT_CLUSTER_ID = "5e7c1057-0000-4000-8000-000000000001"
_COOKIE = "nvp_sessionid"


@dataclass(frozen=True)
class Reply:
    status: int
    body: Json | str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


class Cluster:
    """The state that all controllers share. A session is valid only on the one that issued it."""

    def __init__(self, version: str = "4.1", cluster_id: str = DEFAULT_CLUSTER_ID) -> None:
        if not re.fullmatch(r"\d+\.\d+(\.\d+)?", version):
            raise ValueError(f"{version!r} is not a version such as 4.1")
        numbers = (*map(int, version.split(".")), 0)[:3]
        self.server_header = "NVP/" + ".".join(map(str, numbers))
        self.cluster_id = cluster_id
        self.password = "admin"
        self.state = State()
        self.behaviour = Behaviour()
        #: API requests by method. `generation` counts the writes that were carried out.
        self.requests: Counter[str] = Counter()
        self.generation = 0
        #: Called under the lock after each write.
        self.on_change: Callable[[State], None] = lambda state: None
        self.lock = threading.RLock()
        self._sessions: dict[str, str] = {}
        self._router = Router()
        self._router.add("control-cluster/node", GET=lambda request: {"results": []})
        add_switches(self._router, self.state, self.behaviour)
        if numbers >= (4, 1):
            dialect = Dialect(numbers)
            add_lsns(self._router, self.state, self.behaviour, dialect, cluster_id)
            ServiceApi(self._router, self.state, self.behaviour, dialect)

    def expire_sessions(self) -> None:
        with self.lock:
            self._sessions.clear()

    def handle(
        self, controller: str, method: str, target: str, headers: Mapping[str, str], body: str
    ) -> Reply | None:
        """Answer a request, or return None to drop the connection. Header names are lower case."""
        faulty = re.search(self.behaviour.match, f"{method} {target} {body}") is not None
        if faulty:
            time.sleep(self.behaviour.delay)
        with self.lock:
            try:
                if faulty and self.behaviour.spend("busy"):
                    raise Refusal(503, "the controller is busy")
                if (method, target) == ("POST", "/ws.v1/login"):
                    return self._log_in(controller, body)
                self._check_session(controller, headers)
                if self.behaviour.redirect_to not in ("", controller):
                    return Reply(307, headers={"Location": self.behaviour.redirect_to + target})
                if self.behaviour.refuse and re.search(self.behaviour.refuse, body):
                    raise Refusal(400, "the body holds a value that is not accepted")
                return self._call(_parse(method, target, headers, body), faulty)
            except Refusal as refusal:
                LOG.info("%s %r: %d %s", method, target, refusal.status, refusal)
                return Reply(refusal.status, str(refusal))

    def _log_in(self, controller: str, form: str) -> Reply:
        if dict(parse_qsl(form)) != {"username": "admin", "password": self.password}:
            raise Refusal(401, "wrong user or password")
        session = secrets.token_hex(16)
        self._sessions[session] = controller
        return Reply(200, "Logged in", {"Set-Cookie": f"{_COOKIE}={session}; Path=/"})

    def _check_session(self, controller: str, headers: Mapping[str, str]) -> None:
        cookie = re.search(rf"{_COOKIE}=(\w+)", headers.get("cookie", ""))
        if not cookie or self._sessions.get(cookie[1]) != controller:
            raise Refusal(401, "no valid session")
        if not headers.get("x-nvp-wait-for-config-generation", "0").isdecimal():
            raise Refusal(400, "the generation to wait for is not a number")

    def _call(self, request: Request, faulty: bool) -> Reply | None:
        self.requests[request.method] += 1
        writes = request.method != "GET"
        if writes and faulty and self.behaviour.read_only:
            raise Refusal(403, "the cluster is in read-only mode")
        result = self._router.dispatch(request)
        if writes:
            self.generation += 1
            self.on_change(self.state)
            if faulty and self.behaviour.spend("lost_replies"):
                return None
        created = request.method == "POST" and not request.query
        status = 204 if result is None else 201 if created else 200
        return Reply(status, result, {"X-Nvp-Config-Generation": str(self.generation)})


def _parse(method: str, target: str, headers: Mapping[str, str], body: str) -> Request:
    content = None
    if method in ("POST", "PUT"):
        if not headers.get("content-type", "").startswith("application/json"):
            raise Refusal(400, "the body must be application/json")
        try:
            content = json.loads(body)
        except ValueError:
            raise Refusal(400, "the body is not JSON") from None
    url = urlsplit(target)
    return Request(method, url.path, dict(parse_qsl(url.query, keep_blank_values=True)), content)
