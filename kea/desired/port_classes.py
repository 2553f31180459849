"""The client classes that one network's ports need. No I/O.

Kea tests these only for the subnets that name them, so they cost other networks' guests no test.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...model.guest import option_codes as codes
from ...model.sharded_map import ShardedMap, differing
from ..encoding.fixed_classes import TESTS
from ..encoding.records import Identifier, Json, Option, PortClass, Reservation, Sizes, label_of
from ..encoding.small_replies import fitting_class, never_sent

#: For one network. Ironic needs two for each boot file.
MOST_CLASSES = 64
_BEYOND = f"its network needs over {MOST_CLASSES} client classes in Kea, so "
_LACKS_VALUES = (
    f"{_BEYOND}it lacks its option 43, or the boot file, server name or next server in the header "
    "for a tag"
)
_TOO_LARGE = f"{_BEYOND}a client that takes only 576 bytes may get a larger reply"

_Tables = Mapping[str, Mapping[Identifier, Reservation]]
#: By subnet id, the subnet's own options.
_Options = Mapping[str, frozenset[Option]]


class _Need(NamedTuple):
    """One class: a `PortClass`, or else that for small replies to these ports of this subnet."""

    values: PortClass = PortClass()
    sizes: Sizes = ()
    subnet_id: str = ""


class Census:
    """Shares a network's classes among its ports. It looks only at reservations that changed."""

    def __init__(self) -> None:
        self._tables: _Tables = {}
        self._options: _Options = {}
        #: The reservations with each need, by project and subnet id; and by port id.
        self._counts: Counter[tuple[_Need, str, str]] = Counter()
        self._ports: defaultdict[_Need, Counter[str]] = defaultdict(Counter)
        self._ranked: list[_Need] = []

    def update(self, tables: _Tables, options: _Options) -> bool:
        """Whether the classes may have changed."""
        change: Counter[tuple[_Need, str, str]] = Counter()
        for subnet_id in {*tables, *self._tables}:
            old, new = self._tables.get(subnet_id, {}), tables.get(subnet_id, {})
            for key in differing(old, new):
                for step, each in ((-1, old.get(key)), (1, new.get(key))):
                    if each is None:
                        continue
                    for need in _needs(subnet_id, each):
                        change[need, each.project_id, subnet_id] += step
                        self._count_port(need, each.port_id or "", step)
        self._tables = {key: ShardedMap(table) for key, table in tables.items()}
        if has_changed := any(change.values()) or options != self._options:
            self._counts += change
            self._options = options
            self._ranked = self._rank()
        return has_changed

    def crowded_out(self) -> dict[str, str]:
        """By port id, what it lacks. The worse loss comes last, and so is named."""
        lacking = sorted(self._ranked[MOST_CLASSES:], key=lambda need: not need.sizes)
        return {
            port_id: _TOO_LARGE if need.sizes else _LACKS_VALUES
            for need in lacking
            for port_id in sorted(self._ports[need])
        }

    def bodies(self) -> dict[str, list[Json]]:
        """By subnet id, the JSON of its classes, without their names."""
        chosen = set(self._ranked[:MOST_CLASSES])
        found = {key: [fitting_class(options)] for key, options in self._options.items()}
        for need, key in {(need, key) for need, _, key in self._counts if need in chosen}:
            found[key].append(self._fitting(need) if need.sizes else _body(need.values))
        return {key: list(filter(None, bodies)) for key, bodies in found.items()}

    def _count_port(self, need: _Need, port_id: str, step: int) -> None:
        ports = self._ports[need]
        ports[port_id] += step
        if not ports[port_id]:
            del ports[port_id]
        if not ports:
            del self._ports[need]

    def _fitting(self, need: _Need) -> Json | None:
        return fitting_class(self._options.get(need.subnet_id, ()), need.sizes)

    def _rank(self) -> list[_Need]:
        """Projects take turns. Each takes what most of its ports need, and small replies last."""
        projects: defaultdict[str, Counter[_Need]] = defaultdict(Counter)
        for (need, project_id, _), count in self._counts.items():
            if not need.sizes or self._fitting(need):
                projects[project_id][need] += count
        turns: list[tuple[int, bool, int, _Need]] = []
        for needs in projects.values():
            own = sorted((bool(need.sizes), -count, need) for need, count in needs.items())
            turns += [(turn, *each) for turn, each in enumerate(own)]
        return list(dict.fromkeys(need for *_, need in sorted(turns)))


def _needs(subnet_id: str, reservation: Reservation) -> Iterator[_Need]:
    yield from map(_Need, reservation.classes)
    if reservation.sizes:
        yield _Need(sizes=reservation.sizes, subnet_id=subnet_id)


def _body(needed: PortClass) -> Json:
    tests = [f"member('{label_of(needed)}')", TESTS[4].get(needed.client_class)]
    options = never_sent(needed.withheld)
    body: dict[str, object] = {
        "test": " and ".join(f"({test})" for test in tests if test),
        "next-server": needed.next_server,
        "boot-file-name": needed.boot_file,
        "server-hostname": needed.server_name,
    }
    if needed.vendor_data:  # Only a class may define the option as plain bytes.
        body["option-def"] = [{"name": "vendor-data", "code": codes.VENDOR, "type": "binary"}]
        options.append(Option(codes.VENDOR, bytes.fromhex(needed.vendor_data)).as_json())
    return {key: value for key, value in (body | {"option-data": options}).items() if value}
