"""Look-up tables over a network's ports. One changed port costs no walk over all the others."""

import socket
from collections import Counter
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from .lsn import Identity, fits_a_header
from .resources import Port
from .sharded_map import ShardedMap, differing

V = TypeVar("V")


class BySubnet(Generic[V]):
    """A table for each subnet."""

    def __init__(self, earlier: "BySubnet[V] | None" = None) -> None:
        tables = earlier._tables if earlier else {}
        self._tables: dict[str, ShardedMap[str, V]] = {k: t.copy() for k, t in tables.items() if t}

    def __getitem__(self, subnet_id: str) -> Mapping[str, V]:
        return self._tables.get(subnet_id, {})

    def __iter__(self) -> Iterator[str]:
        return (subnet_id for subnet_id, table in self._tables.items() if table)

    def put(self, subnet_id: str, key: str, value: V) -> None:
        if subnet_id not in self._tables:
            self._tables[subnet_id] = ShardedMap()
        self._tables[subnet_id][key] = value

    def discard(self, subnet_id: str, key: str) -> None:
        if key in self[subnet_id]:
            del self._tables[subnet_id][key]


@dataclass
class PortIndex:
    """An index never changes once `updated` has returned it, so callers may keep its tables."""

    ports: Mapping[str, Port] = field(default_factory=dict)
    #: The project of ports that name none.
    project_id: str = ""
    #: Ports by address.
    holders: BySubnet[Port] = field(default_factory=BySubnet)
    #: Each guest's lowest IPv4 address, by MAC.
    leases: BySubnet[str] = field(default_factory=BySubnet)
    #: Guests' identities by IPv4 address.
    identities: BySubnet[Identity] = field(default_factory=BySubnet)
    #: DHCP ports, router interfaces and OVN's metadata port, by id.
    service_ports: dict[str, Port] = field(default_factory=dict)
    #: Guests with options, an odd `device_id`, or several addresses on one subnet, by id.
    unusual: ShardedMap[str, Port] = field(default_factory=ShardedMap)
    macs: Set[str] = frozenset()
    #: Whether two ports share an address or a MAC. `holders` then has only one of the two.
    has_clash: bool = False
    #: Ports that clash or are malformed, by id. They get no lease, and no shared identity.
    suspects: dict[str, Port] = field(default_factory=dict)
    #: Guests whose `device_id` can be no identity, by id.
    unidentified: ShardedMap[str, Port] = field(default_factory=ShardedMap)
    #: Ports that OVN may leave to a DHCP agent, by id.
    beyond_ovn: ShardedMap[str, Port] = field(default_factory=ShardedMap)
    _macs: ShardedMap[str, None] = field(default_factory=ShardedMap)

    def updated(self, ports: Mapping[str, Port], project_id: str) -> "PortIndex":
        if ports is self.ports and project_id == self.project_id:
            return self
        old = self if project_id == self.project_id and not self.has_clash else PortIndex()
        changed = differing(old.ports, ports) if old.ports else ports.keys()
        macs = old._macs.copy()
        new = PortIndex(
            ports,
            project_id,
            BySubnet(old.holders),
            BySubnet(old.leases),
            BySubnet(old.identities),
            old.service_ports.copy(),
            old.unusual.copy(),
            macs.keys(),
            suspects=old.suspects.copy(),
            unidentified=old.unidentified.copy(),
            beyond_ovn=old.beyond_ovn.copy(),
            _macs=macs,
        )
        for port_id in changed:
            if port_id in old.ports:
                new._remove(old.ports[port_id])
        for port_id in changed:
            if port_id in ports:
                new._add(ports[port_id])
        if new.has_clash:
            new._set_aside_clashes()
        return new

    def _set_aside_clashes(self) -> None:
        macs = Counter(port.mac_address for port in self.ports.values() if port.mac_address)
        addresses = Counter(fixed for port in self.ports.values() for fixed in set(port.fixed_ips))
        for port in self.ports.values():
            shared = [fixed for fixed in port.fixed_ips if addresses[fixed] > 1]
            for fixed in shared:
                self.identities.discard(fixed.subnet_id, fixed.ip_address)
            if shared or macs[port.mac_address] > 1:
                self.suspects[port.id] = port
                for fixed in port.fixed_ips:
                    self.leases.discard(fixed.subnet_id, port.mac_address)

    def _remove(self, port: Port) -> None:
        self._macs.pop(port.mac_address, None)
        for by_id in (
            self.service_ports,
            self.unusual,
            self.suspects,
            self.unidentified,
            self.beyond_ovn,
        ):
            by_id.pop(port.id, None)
        for fixed in port.fixed_ips:
            self.holders.discard(fixed.subnet_id, fixed.ip_address)
            self.leases.discard(fixed.subnet_id, port.mac_address)
            self.identities.discard(fixed.subnet_id, fixed.ip_address)

    def _add(self, port: Port) -> None:
        self.has_clash |= bool(port.mac_address) and port.mac_address in self._macs
        self._macs[port.mac_address] = None
        for fixed in port.fixed_ips:
            self.has_clash |= fixed.ip_address in self.holders[fixed.subnet_id]
            self.holders.put(fixed.subnet_id, fixed.ip_address, port)
        if port.defect:
            self.suspects[port.id] = port
        elif port.is_guest:
            self._add_guest(port)
        if port.is_dhcp or port.is_router_interface or port.is_ovn_metadata:
            self.service_ports[port.id] = port
        if port.is_baremetal or any(option.is_for_ovn for option in port.dhcp_options):
            self.beyond_ovn[port.id] = port

    def _add_guest(self, port: Port) -> None:
        identity = Identity(port.device_id, port.project_id or self.project_id)
        is_identified = all(map(fits_a_header, identity))
        if port.device_id and not is_identified:
            self.unusual[port.id] = self.unidentified[port.id] = port
        elif port.extra_dhcp_options:
            self.unusual[port.id] = port
        for fixed in port.fixed_ips:
            if ":" in fixed.ip_address:
                continue
            lowest = fixed.ip_address
            if other := self.leases[fixed.subnet_id].get(port.mac_address):
                self.unusual[port.id] = port
                lowest = min(lowest, other, key=socket.inet_aton)
            self.leases.put(fixed.subnet_id, port.mac_address, lowest)
            if is_identified:
                self.identities.put(fixed.subnet_id, fixed.ip_address, identity)
