"""The client classes that our subnets and reservations name, on one server."""

import functools
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from ..desired.port_classes import Census
from ..desired.reservations import Tables
from ..desired.subnets import link_name
from ..encoding.fixed_classes import ASKS_NOTHING, BODIES, TESTS
from ..encoding.records import KeaSubnet, digest_of
from ..replicas.hosts import Change
from .server import CommandRefused, Server
from .transport import Json

LOG = logging.getLogger(__name__)

_NAMED = "evaluate-additional-classes"
_ONLY_IF_NAMED = {"only-in-additional-list": True}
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

    def corrections(self, present: Collection[str]) -> Iterator[Change]:
        """For fixed classes whose test someone has changed."""
        began, read_at, is_right = time.monotonic(), self._tests_read_at, True
        if read_at is not None and began - read_at < _TRUSTED_SECONDS:
            return
        for name, test in TESTS[self.server.version].items():
            found = name in present and self.server.read("class-get", {"name": name})
            if found and found["client-classes"][0].get("test") != test:
                is_right, body = False, {"client-classes": [{"name": name, "test": test}]}
                make = functools.partial(self.server.write, "class-update", body)
                yield Change(f"class {name} differs", make)
        self._tests_read_at = began if is_right else None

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


class NetworkClasses:
    """One network's part. A class is named by its network and its content, so it never changes."""

    def __init__(self, classes: Classes, network_id: str) -> None:
        self._classes = classes
        self._prefix = classes.prefix_of(network_id)
        self._since: object = None
        self._census = Census()
        #: By name, and their names by subnet id.
        self._wanted: dict[str, Json] = {}
        self._named: dict[str, list[str]] = {}
        self._held: set[str] | None = None
        self._has_read_tests = False

    def forget(self, since: object) -> None:
        """`since` is as for `Classes.names`."""
        self._since, self._held, self._has_read_tests = since, None, False

    def named_in(self, subnets: Mapping[str, KeaSubnet], tables: Tables) -> dict[str, KeaSubnet]:
        """Works out the classes that are wanted, and returns the subnets with their names."""
        options = {key: s.options if s.version == 4 else frozenset() for key, s in subnets.items()}
        if self._census.update({key: tables.get(key, {}) for key in subnets}, options):
            self._wanted, self._named = {}, {}
            for key, bodies in self._census.bodies().items():
                named = {self._prefix + digest_of(b, 24): {**b, **_ONLY_IF_NAMED} for b in bodies}
                self._wanted |= named
                self._named[key] = [ASKS_NOTHING, *sorted(named)]
        return {
            key: subnet._replace(parameters={**subnet.parameters, _NAMED: self._named[key]})
            for key, subnet in subnets.items()
        }

    def additions(self, subnets: Mapping[str, KeaSubnet]) -> Iterator[Change]:
        if not subnets:
            return
        held = self._read()
        if not self._has_read_tests:
            yield from self._classes.corrections(held)
            self._has_read_tests = True
        for name, body in (BODIES[self._classes.server.version] | self._wanted).items():
            if name not in held and not self._classes.was_refused(name):
                make = functools.partial(self._add, held, name, body)
                yield Change(f"class {name} is missing", make)

    def removals(self, staying: Iterable[Json]) -> Iterator[Change]:
        """Before the network's links go, which lead to it after a crash.

        `staying` are the subnets that are not wanted, and are left as they are.
        """
        held = self._read()
        kept = {name for body in staying for name in body.get(_NAMED, ())}
        for name in sorted(held - {*BODIES[self._classes.server.version], *self._wanted, *kept}):
            yield Change(f"class {name} is left over", functools.partial(self._delete, held, name))

    def _read(self) -> set[str]:
        if self._held is None:
            self._held, self._since = self._classes.names(self._prefix, self._since), None
        return self._held

    def _add(self, held: set[str], name: str, body: Json) -> bool:
        if self._classes.add(name, body):
            held.add(name)
        return name in held

    def _delete(self, held: set[str], name: str) -> None:
        self._classes.delete(name)
        held.discard(name)
