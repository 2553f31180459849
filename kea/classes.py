"""The client classes that our subnets and reservations name, on one server."""

import functools
import logging
import time
from collections.abc import Collection, Iterable, Iterator, Mapping

from .fixed_classes import ASKS_NOTHING, BODIES, TESTS
from .hosts import Change
from .port_classes import Census
from .records import KeaSubnet, digest_of
from .reservations import Tables
from .server import CommandRefused, Server
from .transport import Json

LOG = logging.getLogger(__name__)

_NAMED = "evaluate-additional-classes"
#: A resync audits every network, and reads the fixed classes' tests only this often.
_TRUSTED_SECONDS = 10


class Classes:
    """All that the networks on one server share."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self._epoch = server.epoch
        #: Ours that it has been seen to have in that epoch.
        self._seen: set[str] = set()
        self._refused: set[str] = set()
        self._tests_read_at: float | None = None

    def names(self, prefix: str) -> set[str]:
        """The fixed classes that the server has, and those of one network."""
        self._follow_epoch()
        fixed = BODIES[self.server.version]
        ours = {name for name in self._list() if name in fixed or name.startswith(prefix)}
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
            self.server.write("class-add", {"client-classes": [{"name": name, **body}]})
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
        self.server.write("class-del", {"name": name})

    def _list(self) -> set[str]:
        return {each["name"] for each in self.server.read("class-list").get("client-classes", ())}

    def _follow_epoch(self) -> None:
        if self._epoch != (epoch := self.server.epoch):
            self._epoch, self._seen, self._refused, self._tests_read_at = epoch, set(), set(), None


class NetworkClasses:
    """One network's part. A class is named by its network and its content, so it never changes."""

    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._census = Census()
        #: By name, and their names by subnet id.
        self._wanted: dict[str, Json] = {}
        self._named: dict[str, list[str]] = {}
        self._held: set[str] | None = None
        self._has_read_tests = False

    def forget(self) -> None:
        self._held, self._has_read_tests = None, False

    def named_in(self, subnets: Mapping[str, KeaSubnet], tables: Tables) -> dict[str, KeaSubnet]:
        """Works out the classes that are wanted, and returns the subnets with their names."""
        options = {key: s.options if s.version == 4 else frozenset() for key, s in subnets.items()}
        if self._census.update({key: tables.get(key, {}) for key in subnets}, options):
            self._wanted, self._named = {}, {}
            for key, bodies in self._census.bodies().items():
                prefix, only_there = _prefix(subnets[key].link), {"only-in-additional-list": True}
                named = {prefix + digest_of(body, 24): {**body, **only_there} for body in bodies}
                self._wanted |= named
                self._named[key] = [ASKS_NOTHING, *sorted(named)]
        return {
            key: subnet._replace(parameters={**subnet.parameters, _NAMED: self._named[key]})
            for key, subnet in subnets.items()
        }

    def additions(self, subnets: Mapping[str, KeaSubnet]) -> Iterator[Change]:
        if not subnets:
            return
        held = self._read(next(iter(subnets.values())).link)
        if not self._has_read_tests:
            yield from self._classes.corrections(held)
            self._has_read_tests = True
        for name, body in (BODIES[self._classes.server.version] | self._wanted).items():
            if name not in held and not self._classes.was_refused(name):
                make = functools.partial(self._add, held, name, body)
                yield Change(f"class {name} is missing", make)

    def removals(self, links: Collection[str], staying: Iterable[Json]) -> Iterator[Change]:
        """Before the network's links go, which lead to it after a crash.

        `staying` are the subnets that are not wanted, and are left as they are.
        """
        if not links:
            return
        held = self._read(min(links))
        kept = {name for body in staying for name in body.get(_NAMED, ())}
        for name in sorted(held - {*BODIES[self._classes.server.version], *self._wanted, *kept}):
            yield Change(f"class {name} is left over", functools.partial(self._delete, held, name))

    def _read(self, link: str) -> set[str]:
        if self._held is None:
            self._held = self._classes.names(_prefix(link))
        return self._held

    def _add(self, held: set[str], name: str, body: Json) -> bool:
        if self._classes.add(name, body):
            held.add(name)
        return name in held

    def _delete(self, held: set[str], name: str) -> None:
        self._classes.delete(name)
        held.discard(name)


def _prefix(link: str) -> str:
    """A link's name, without its segment."""
    return ":".join(link.split(":")[:3]) + ":"
