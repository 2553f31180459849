"""From one port to its reservations. No I/O.

`PortPlanner.plan` decides all that Kea is sent for a port, and `Reservation.as_json` spells it.
What a guest is told comes from model/guest. This module adds only what Kea itself demands.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ...model.guest import hosts
from ...model.guest.port_options import LeftOut, is_client_id
from ...model.resources import Port, Subnet
from ...model.serving import needs_lease
from ...model.snapshot import Snapshot
from ..encoding.infiniband import is_infinibands, twin_of
from ..encoding.port_options import Translation, translate
from ..encoding.records import Identifier, Reservation
from .subnets import version_of

#: By Neutron's subnet id.
Tables = Mapping[str, Mapping[Identifier, Reservation]]

ID_REFUSED = "client-id", "it stands for another port of the network"


class PortPlan(NamedTuple):
    port: Port
    #: By subnet id. With stateless DHCPv6 it has no address, and only makes the guest known.
    reservations: Mapping[str, Reservation]
    left_out: Collection[LeftOut]
    #: Whether it needs a lease, and has no reservation.
    lacks_lease: bool
    #: For a port with a client id: its further reservations, each with the key of its table.
    aliases: Collection[tuple[str, Reservation]] = ()
    #: Whether only its client id has a reservation, and its MAC has none.
    needs_its_id: bool = False

    @property
    def entries(self) -> list[tuple[str, Reservation]]:
        """All its reservations, each with the key of its table."""
        return [*self.reservations.items(), *self.aliases]


@dataclass
class PortPlanner:
    """Plans ports in turn. Those that ask for the same client identifier must all be among them."""

    snapshot: Snapshot
    #: Those to serve, by id.
    subnets: Mapping[str, Subnet]
    domain: str
    #: The last plan's reservations, and each server's. A guest keeps what it has there.
    earlier: list[Tables]
    #: Whether the servers of an IP version take two reservations of one address.
    can_reserve_twice: Callable[[int], bool]
    #: The client identifiers of this plan, and their ports.
    granted: dict[Identifier, str] = field(default_factory=dict)

    def plan(self, port: Port) -> PortPlan:
        reservations: dict[str, Reservation] = {}
        left_out: list[LeftOut] = []
        for version in (4, 6):
            if not (addresses := self._addresses(port, version)):
                continue
            options = translate(port.dhcp_options, version)
            identifier = self._identifier(port, options.client_id)
            had: list[str] = []
            if len(port.fixed_ips) > 1:
                had = self._earlier_addresses(port, identifier, addresses)
                choose = _one_address if version == 4 else self._one_subnet
                addresses = choose({*had}, addresses)
            for subnet_id, on_subnet in addresses.items():
                subnet = self.subnets[subnet_id]
                reservation = self._reserve(port, subnet, on_subnet, identifier, options)
                reservations[subnet_id] = reservation.preferring(had)
            left_out += options.left_out
            if options.client_id not in (None, identifier):
                left_out.append(ID_REFUSED)
        lacks_lease = not reservations and needs_lease(self.snapshot, port)
        planned = PortPlan(port, reservations, tuple(left_out), lacks_lease)
        return self._with_aliases(planned) if port.dhcp_options else planned

    def _addresses(self, port: Port, version: int) -> dict[str, list[str]]:
        """By subnet id."""
        found = hosts.addresses(self.snapshot.network, port, self.subnets, version)
        # A guest that is also reserved in a stateless subnet would briefly lose its address.
        return {key: found[key] for key in found if not self.subnets[key].is_stateless} or found

    def _with_aliases(self, planned: PortPlan) -> PortPlan:
        """dnsmasq knows a port with a client id by its MAC too. Kea needs a reservation for each.

        A DHCPv4 client id is also reserved in the subnet's twin for InfiniBand.
        """
        reservations, aliases, needs_its_id = dict(planned.reservations), [], False
        for subnet_id, by_id in planned.reservations.items():
            by_mac = by_id._replace(identifier=_mac_of(planned.port))
            if by_id == by_mac:
                continue
            if by_id.identifier.kind == "client-id":
                aliases.append((twin_of(subnet_id), by_id))
            if is_infinibands(by_id.identifier):
                reservations[subnet_id] = by_mac
            elif not by_id.addresses or self.can_reserve_twice(version_of(self.subnets[subnet_id])):
                aliases.append((subnet_id, by_mac))
            else:
                needs_its_id = True
        return planned._replace(
            reservations=reservations, aliases=tuple(aliases), needs_its_id=needs_its_id
        )

    def _reserve(
        self,
        port: Port,
        subnet: Subnet,
        addresses: list[str],
        identifier: Identifier,
        options: Translation,
    ) -> Reservation:
        reservation = Reservation(identifier, port.id, options=tuple(options.options))
        if subnet.is_stateless:
            return reservation
        name = hosts.host_name(port, subnet, addresses, self.domain)
        fields = {"addresses": tuple(sorted(addresses)), "hostname": name, **options.fields}
        if "classes" in fields or "sizes" in fields:
            fields["project_id"] = port.project_id
        return reservation._replace(**fields)

    def _earlier_addresses(
        self, port: Port, identifier: Identifier, subnet_ids: Collection[str]
    ) -> list[str]:
        return [
            address
            for key in subnet_ids
            for known_by in (identifier, _mac_of(port))
            for each in self._earlier(key, known_by)
            for address in each.order or each.addresses
        ]

    def _one_subnet(
        self, had: set[str], addresses: Mapping[str, list[str]]
    ) -> dict[str, list[str]]:
        """With addresses on two subnets, Kea would move a guest to whichever it finds first.

        So the guest stays where it is, or gets the subnet of its last address, as from dnsmasq.
        """
        last = max(addresses, key=lambda key: hosts.one_of(addresses[key]))
        if self.subnets[last].is_stateless:
            return dict(addresses)
        kept = {key: each for key, each in addresses.items() if had.intersection(each)}
        return kept or {last: addresses[last]}

    def _identifier(self, port: Port, wanted: Identifier | None) -> Identifier:
        """The client id that the port asks for, or else its MAC.

        An id is refused if another port has it, or if it ends in another port's MAC. Otherwise a
        tenant could choose that guest's boot file.
        """
        own = _mac_of(port)
        if wanted is None:
            return own
        ending, ports, macs = mac_in(wanted), self.snapshot.ports, self.snapshot.index.macs
        tables = (*self.subnets, *map(twin_of, self.subnets))
        holders = (each.port_id or "" for key in tables for each in self._earlier(key, wanted))
        # A port that has the id keeps it for as long as it asks for it.
        keeping = (key for key in holders if key in ports and wanted in client_ids(ports[key]))
        holder = self.granted.get(wanted) or next(keeping, None) or port.id
        if holder != port.id or (ending != port.mac_address and ending in macs):
            return own
        self.granted[wanted] = port.id
        return wanted

    def _earlier(self, subnet_id: str, identifier: Identifier) -> Iterator[Reservation]:
        found = (tables.get(subnet_id, {}).get(identifier) for tables in self.earlier)
        return filter(None, found)


def _one_address(had: set[str], addresses: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """DHCPv4 gives a guest one address, however many subnets its port is on."""
    subnet_ids = {address: key for key in sorted(addresses) for address in addresses[key]}
    address = hosts.one_of(subnet_ids, had)
    return {subnet_ids[address]: [address]}


def _mac_of(port: Port) -> Identifier:
    return Identifier("hw-address", port.mac_address)


def client_ids(port: Port) -> list[Identifier]:
    """The client ids that the port asks for. Only these make its plan depend on other ports."""
    if not any(map(is_client_id, port.dhcp_options)):
        return []
    return [key for version in (4, 6) if (key := translate(port.dhcp_options, version).client_id)]


def mac_in(identifier: Identifier) -> str:
    """Most clients make their identifier from their MAC."""
    return identifier.value[-len("00:00:00:00:00:00") :]
