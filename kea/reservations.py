"""From a network's ports to the reservations of its subnets. No I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..backend.contract import Desired
from ..model.resources import Network, Port, Subnet
from ..model.serving import is_left_to_us
from .port_options import Translation, is_client_id, translate
from .records import Identifier, Reservation
from .subnets import is_stateless, version_of

#: By Neutron's subnet id.
Tables = Mapping[str, Mapping[Identifier, Reservation]]


class PortPlan(NamedTuple):
    port: Port
    #: By subnet id. With stateless DHCPv6, only a port with options needs a reservation.
    reservations: Mapping[str, Reservation | None]
    #: Pairs of an option's name, and why it is left out.
    left_out: Collection[tuple[str, str]]


@dataclass
class Plan:
    tables: dict[str, dict[Identifier, Reservation]]
    ports: dict[str, PortPlan] = field(default_factory=dict)


class Planner:
    """For one network. It remembers its last plan, so that only changed ports are translated."""

    def __init__(self) -> None:
        self._last = Plan({})
        self._basis: object = None

    def plan(self, desired: Desired, subnets: Mapping[str, Subnet], held: list[Tables]) -> Plan:
        """`subnets` are those to serve, and `held` is what each server has for them."""
        snapshot, domain = desired.snapshot, desired.settings.dhcp.domain_name
        network = snapshot.network
        basis = subnets, domain, network.runs_ovn, network.ovn_leaves_baremetal
        known = self._last.ports if self._basis == basis else {}
        suspects, left_out = snapshot.index.suspects, {port.id for port in desired.left_out}
        guests = _Guests(network, subnets, domain, snapshot.index.macs, [self._last.tables, *held])
        plan = Plan({subnet_id: {} for subnet_id in subnets})
        for port_id, port in snapshot.ports.items():
            if port_id in suspects or port_id in left_out or not port.is_guest:
                continue
            planned = known.get(port_id)
            if planned is None or planned.port is not port or _has_client_id(port):
                planned = guests.plan(port, snapshot.ports)
            plan.ports[port_id] = planned
            for subnet_id, reservation in planned.reservations.items():
                if reservation:
                    plan.tables[subnet_id][reservation.identifier] = reservation
        if suspects:
            _keep_for_suspects(plan, suspects, held)
        self._last, self._basis = plan, basis
        return plan


@dataclass
class _Guests:
    network: Network
    subnets: Mapping[str, Subnet]
    domain: str
    macs: Collection[str]
    earlier: list[Tables]
    #: The client identifiers of this plan, and their ports.
    client_ids: dict[Identifier, str] = field(default_factory=dict)

    def plan(self, port: Port, ports: Mapping[str, Port]) -> PortPlan:
        reservations: dict[str, Reservation | None] = {}
        left_out: list[tuple[str, str]] = []
        for version in (4, 6):
            addresses = defaultdict(list)
            for fixed in port.fixed_ips:
                subnet = self.subnets.get(fixed.subnet_id)
                if (
                    subnet
                    and version_of(subnet) == version
                    and is_left_to_us(self.network, port, subnet)
                ):
                    addresses[subnet.id].append(fixed.ip_address)
            if not addresses:
                continue
            options = translate(port.dhcp_options, version)
            identifier = self._identifier(port, options, ports)
            if version == 4:
                addresses = defaultdict(list, self._one_address(identifier, addresses))
            for subnet_id, on_subnet in addresses.items():
                subnet = self.subnets[subnet_id]
                reservations[subnet_id] = self._reserve(
                    port, subnet, on_subnet, identifier, options
                )
            left_out += options.left_out
        return PortPlan(port, reservations, tuple(left_out))

    def _reserve(
        self,
        port: Port,
        subnet: Subnet,
        addresses: list[str],
        identifier: Identifier,
        options: Translation,
    ) -> Reservation | None:
        reservation = Reservation(identifier, port.id, options=tuple(options.options))
        if is_stateless(subnet):
            return reservation if options.options else None
        first = min(addresses)
        name = port.dns_name.partition(".")[0].lower() or f"host-{first}"
        name = name.replace(".", "-").replace(":", "-")
        if not subnet.is_ipv4 and self.domain:  # DHCPv6 has only the whole name.
            name = f"{name}.{self.domain}"
        fields = {"addresses": tuple(sorted(addresses)), "hostname": name, **options.fields}
        return reservation._replace(**fields)  # type: ignore[arg-type]

    def _one_address(
        self, identifier: Identifier, addresses: Mapping[str, list[str]]
    ) -> dict[str, list[str]]:
        """DHCP gives a guest one IPv4 address, and it keeps the one that it has.

        dnsmasq gives the last in Neutron's order, which is that of the text. So do we, or a
        migration would renumber the guest.
        """
        _, address, subnet_id = max(
            (any(address in had.addresses for had in self._earlier(key, identifier)), address, key)
            for key in addresses
            for address in addresses[key]
        )
        return {subnet_id: [address]}

    def _identifier(
        self, port: Port, options: Translation, ports: Mapping[str, Port]
    ) -> Identifier:
        """With another guest's identifier, a tenant could choose that guest's boot file."""
        own, wanted = Identifier("hw-address", port.mac_address), options.client_id
        if wanted is None:
            return own
        # Most clients make their identifier from their MAC.
        ending = wanted.value[-len(port.mac_address) :]
        holders = (each.port_id for key in self.subnets for each in self._earlier(key, wanted))
        keeping = (key for key in holders if key in ports and _asks_for(ports[key or ""], wanted))
        holder = self.client_ids.get(wanted) or next(keeping, None) or port.id
        if holder != port.id or (ending != port.mac_address and ending in self.macs):
            options.left_out.append(("client-id", "it stands for another port of the network"))
            return own
        self.client_ids[wanted] = port.id
        return wanted

    def _earlier(self, subnet_id: str, identifier: Identifier) -> Iterator[Reservation]:
        found = (tables.get(subnet_id, {}).get(identifier) for tables in self.earlier)
        return filter(None, found)


def _has_client_id(port: Port) -> bool:
    """Whether the port's plan depends on the other ports."""
    return any(map(is_client_id, port.dhcp_options)) if port.dhcp_options else False


def _asks_for(port: Port, identifier: Identifier) -> bool:
    return any(translate(port.dhcp_options, version).client_id == identifier for version in (4, 6))


def _keep_for_suspects(plan: Plan, suspects: Mapping[str, Port], held: list[Tables]) -> None:
    """A port that clashes or is malformed gets no new reservation, and keeps the one it has."""
    for subnet_id, table in plan.tables.items():
        taken = {address for each in table.values() for address in each.addresses}
        for each in (each for tables in held for each in tables.get(subnet_id, {}).values()):
            port = suspects.get(each.port_id or "")
            if port is None or each.identifier in table or taken.intersection(each.addresses):
                continue
            if port.defect or {*each.addresses} <= {*port.addresses_on(subnet_id)}:
                table[each.identifier] = each
                taken.update(each.addresses)
