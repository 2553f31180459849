"""From a network's ports to the reservations of its subnets. No I/O."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

from ...backend.contract import Desired
from ...model.resources import Port, Subnet
from ...model.sharded_map import ShardedMap, differing
from ..encoding.records import Identifier, Reservation
from .reservations import ID_REFUSED, PortPlan, PortPlanner, Tables, client_ids, mac_in


@dataclass
class Plan:
    #: By subnet id. A subnet's twin for InfiniBand is here only while it has reservations.
    tables: dict[str, ShardedMap[Identifier, Reservation]]
    ports: ShardedMap[str, PortPlan] = field(default_factory=ShardedMap)
    #: The ids of the ports that get no lease, not all of their options, or none by their MAC.
    lacking: set[str] = field(default_factory=set)
    #: Of those, the ones whose client id is another port's.
    outbid: set[str] = field(default_factory=set)

    def copy(self) -> "Plan":
        tables = {subnet_id: table.copy() for subnet_id, table in self.tables.items()}
        return Plan(tables, self.ports.copy(), self.lacking.copy(), self.outbid.copy())

    def add(self, planned: PortPlan) -> None:
        self.ports[planned.port.id] = planned
        if planned.lacks_lease or planned.left_out or planned.needs_its_id:
            self.lacking.add(planned.port.id)
        if ID_REFUSED in planned.left_out:
            self.outbid.add(planned.port.id)
        for key, reservation in planned.entries:
            if key not in self.tables:
                self.tables[key] = ShardedMap()
            self.tables[key][reservation.identifier] = reservation

    def discard(self, port_id: str) -> None:
        if planned := self.ports.pop(port_id, None):
            self.lacking.discard(port_id)
            self.outbid.discard(port_id)
            for key, reservation in planned.entries:
                self.tables[key].pop(reservation.identifier, None)
                if not (key in planned.reservations or self.tables[key]):
                    del self.tables[key]


class Planner:
    """For one network. It remembers its last plan, and plans only the changed ports again."""

    def __init__(self) -> None:
        self.last = Plan({})
        #: The last plan's tables, with what was kept for suspect ports.
        self._last_tables: Tables = {}
        #: What the last plan of every port depends on. If it changes, all are planned again.
        self._basis: object = None
        #: The ports that the last plan was made from, and the ids of those that it left out.
        self._ports: Mapping[str, Port] = {}
        self._skipped: set[str] = set()
        self._rivals = _Rivals()

    def plan(
        self,
        desired: Desired,
        subnets: Mapping[str, Subnet],
        held: list[Tables],
        *,
        held_is_new: bool,
        can_reserve_twice: Callable[[int], bool] = lambda version: False,
    ) -> Plan:
        """`subnets` are those to serve, and `held` is what each server has for them.

        `held_is_new` says that a server has just been read, and so may differ from the last plan.
        """
        snapshot, domain = desired.snapshot, desired.settings.dhcp.domain_name
        network, ports, suspects = snapshot.network, snapshot.ports, snapshot.index.suspects
        ovn = network.placement.runs_ovn, network.placement.ovn_leaves_baremetal
        basis = subnets, snapshot.subnets, domain, ovn
        skipped = {*suspects, *(port.id for port in desired.left_out)}
        # The basis is put back only on success, since the steps between change `_rivals`.
        is_same, self._basis = self._basis == basis, None
        if is_same:
            plan = self.last.copy()
            changed = differing(self._ports, ports) | (skipped ^ self._skipped)
            # A port that was refused its client identifier gets it once no server has the holder's.
            changed |= plan.outbid
            changed |= self._rivals.update(changed, self._ports, ports)
            if held_is_new:
                changed |= self._rivals.all()
            due: Iterable[str] = sorted(changed)
        else:
            plan, due = Plan({subnet_id: ShardedMap() for subnet_id in subnets}), ports
            self._rivals = _Rivals()
            self._rivals.update(ports, {}, ports)
        for port_id in due:
            plan.discard(port_id)
        planner = PortPlanner(
            snapshot, subnets, domain, [self._last_tables, *held], can_reserve_twice
        )
        for port in filter(None, map(ports.get, due)):
            if port.is_guest and port.id not in skipped:
                plan.add(planner.plan(port))
        self.last, self._basis, self._ports, self._skipped = plan, basis, ports, skipped
        if suspects:
            plan = _keeping_for_suspects(plan, suspects, held)
        self._last_tables = plan.tables
        return plan

    def identifiers_of(self, port: Port) -> set[Identifier]:
        """Those under which the port may have a reservation."""
        planned = self.last.ports.get(port.id)
        earlier = planned.reservations.values() if planned else ()
        own = Identifier("hw-address", port.mac_address)
        return {own, *client_ids(port), *(each.identifier for each in earlier)}


class _Rivals:
    """The ports that ask for client identifiers, by the MAC in which such an identifier ends."""

    def __init__(self) -> None:
        self._by_mac: dict[str, set[str]] = {}

    def all(self) -> set[str]:
        return set().union(*self._by_mac.values())

    def update(
        self, changed: Collection[str], before: Mapping[str, Port], after: Mapping[str, Port]
    ) -> set[str]:
        """Returns the ports that may win or lose an identifier by these changes."""
        macs = set()
        for port in filter(None, map(before.get, changed)):
            macs |= {port.mac_address, *(asked := _macs_asked_for(port))}
            for mac in asked:
                self._by_mac[mac].discard(port.id)
                if not self._by_mac[mac]:
                    del self._by_mac[mac]
        for port in filter(None, map(after.get, changed)):
            macs |= {port.mac_address, *(asked := _macs_asked_for(port))}
            for mac in asked:
                self._by_mac.setdefault(mac, set()).add(port.id)
        affected: set[str] = set()
        while macs:  # A port may ask for two, and so bring in the rivals for the other one.
            for port_id in self._by_mac.get(macs.pop(), set()) - affected:
                affected.add(port_id)
                macs |= _macs_asked_for(after[port_id])
        return affected


def _macs_asked_for(port: Port) -> set[str]:
    return set(map(mac_in, client_ids(port))) if port.dhcp_options else set()


def _keeping_for_suspects(plan: Plan, suspects: Mapping[str, Port], held: list[Tables]) -> Plan:
    """A port that clashes or is malformed gets no new reservation, and keeps the one it has."""
    plan = plan.copy()
    for subnet_id, table in plan.tables.items():
        taken = {address for each in table.values() for address in each.addresses}
        for each in (each for tables in held for each in tables.get(subnet_id, {}).values()):
            port = suspects.get(each.port_id or "")
            if port is None or each.identifier in table or taken.intersection(each.addresses):
                continue
            if port.defect or {*each.addresses} <= {*port.addresses_on(subnet_id)}:
                table[each.identifier] = each
                taken.update(each.addresses)
    return plan
