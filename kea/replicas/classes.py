"""The client classes that one network needs on one server."""

from collections.abc import Iterable, Iterator, Mapping

from ..api.classes import Classes
from ..api.transport import Json
from ..desired.port_classes import Census
from ..desired.reservations import Tables
from ..encoding.fixed_classes import ASKS_NOTHING, BODIES
from ..encoding.records import KeaSubnet, digest_of
from .changes import DeleteClass, PutClass

_NAMED = "evaluate-additional-classes"
_ONLY_IF_NAMED = {"only-in-additional-list": True}


class NetworkClasses:
    """A class is named by its network and its content, so it never changes."""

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
        """Networks that give the same `since`, a listing of subnets, share one class-list."""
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

    def crowded_out(self) -> dict[str, str]:
        """By port id, what the ports that `named_in` was last given lack for want of classes."""
        return self._census.crowded_out()

    def held(self) -> set[str]:
        """The names that the server has, of the fixed classes and the network's own."""
        if self._held is None:
            self._held, self._since = self._classes.names(self._prefix, self._since), None
        return self._held

    def additions(self) -> Iterator[PutClass]:
        held = self.held()
        if not self._has_read_tests:
            for name, test in self._classes.with_changed_tests(held).items():
                yield PutClass(name, {"test": test}, is_held=True)
            self._has_read_tests = True
        for name, body in (BODIES[self._classes.server.version] | self._wanted).items():
            if name not in held and not self._classes.was_refused(name):
                yield PutClass(name, body)

    def removals(self, staying: Iterable[Json]) -> Iterator[DeleteClass]:
        """These must go before the network's links, by which we would find them after a crash.

        `staying` are the subnets that are not wanted, and are left as they are.
        """
        kept = {name for body in staying for name in body.get(_NAMED, ())}
        kept.update(BODIES[self._classes.server.version], self._wanted)
        return map(DeleteClass, sorted(self.held() - kept))
