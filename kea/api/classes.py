"""The client classes that our subnets and reservations name, on one server."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Collection

from ..desired.subnets import link_name
from ..encoding.fixed_classes import BODIES, TESTS
from .server import CommandRefused, Server
from .transport import Json

LOG = logging.getLogger(__name__)

#: A resync audits every network, and reads the fixed classes' tests only this often.
_TRUSTED_SECONDS = 10


class Classes:
    """All that the networks on one server share."""

    def __init__(self, server: Server, deployment_id: str) -> None:
        self.server = server
        self._deployment_id = deployment_id
        #: Held while classes are listed or written, so that `_kept` misses no write of ours.
        self._lock = threading.Lock()
        #: What `names` was last given as `since`, and the names that it read, by prefix.
        self._kept: tuple[object, dict[str, set[str]]] | None = None
        self._epoch = server.epoch
        #: Ours that it has been seen to have in that epoch.
        self._seen: set[str] = set()
        self._refused: set[str] = set()
        self._tests_read_at: float | None = None

    def prefix_of(self, network_id: str) -> str:
        return link_name(self._deployment_id, network_id) + ":"

    def names(self, prefix: str, since: object) -> set[str]:
        """The fixed classes that the server has, and those of one network.

        `since` is a listing of its subnets. Networks that share that also share one of its classes.
        """
        self._follow_epoch()
        with self._lock:
            if not (self._kept and self._kept[0] is since):
                found = defaultdict(set)
                for name in self._list():
                    found[name[: name.rfind(":") + 1]].add(name)
                self._kept = since, found
            by_prefix = self._kept[1]
            ours = by_prefix[prefix] | (by_prefix[""] & BODIES[self.server.version].keys())
        self._seen |= ours
        return ours

    def were_lost(self) -> bool:
        """Kea drops them all when a class changes in its configuration back end."""
        self._follow_epoch()
        before = self._seen.copy()
        # A pass may delete one while the listing is on its way.
        return bool(before and (before - self._list()) & self._seen)

    def with_changed_tests(self, present: Collection[str]) -> dict[str, str]:
        """By name, the right test of each fixed class whose test someone has changed."""
        began, read_at, changed = time.monotonic(), self._tests_read_at, {}
        if read_at is not None and began - read_at < _TRUSTED_SECONDS:
            return {}
        for name, test in TESTS[self.server.version].items():
            found = name in present and self.server.read("class-get", {"name": name})
            if found and found["client-classes"][0].get("test") != test:
                changed[name] = test
        self._tests_read_at = None if changed else began
        return changed

    def was_refused(self, name: str) -> bool:
        return name in self._refused

    def add(self, name: str, body: Json) -> bool:
        """Guests are served without a class that the operator's option definitions rule out."""
        self._follow_epoch()
        try:
            self._write("class-add", {"client-classes": [{"name": name, **body}]})
        except CommandRefused as error:  # Another network's pass may have been faster.
            if not self.server.read("class-get", {"name": name}):
                if name in TESTS[self.server.version]:
                    raise
                LOG.warning("Some clients will lack options, without the class %s: %s", name, error)
                self._refused.add(name)
                return False
        self._seen.add(name)
        return True

    def delete(self, name: str) -> None:
        self._seen.discard(name)
        self._write("class-del", {"name": name})

    def _write(self, command: str, arguments: Json) -> None:
        with self._lock:
            self._kept = None
            self.server.write(command, arguments)

    def _list(self) -> set[str]:
        return {each["name"] for each in self.server.read("class-list").get("client-classes", ())}

    def _follow_epoch(self) -> None:
        if self._epoch != (epoch := self.server.epoch):
            self._epoch, self._seen, self._refused, self._tests_read_at = epoch, set(), set(), None
