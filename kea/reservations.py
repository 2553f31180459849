"""From one port to its reservations. No I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..model.resources import Port, Subnet
from ..model.serving import is_left_to_us, needs_lease
from ..model.snapshot import Snapshot
from .port_options import Translation, is_client_id, translate
from .records import Identifier, Reservation
from .subnets import is_stateless, version_of

#: By Neutron's subnet id.
Tables = Mapping[str, Mapping[Identifier, Reservation]]


class PortPlan(NamedTuple):
    port: Port
    #: By subnet id. With stateless DHCPv6 it has no address, and only makes the guest known.
    reservations: Mapping[str, Reservation]
    #: Pairs of an option's name, and why it is left out.
    left_out: Collection[tuple[str, str]]
    #: Whether it needs a lease, and has no reservation.
    lacks_lease: bool


@dataclass
class Guests:
    """Plans ports in turn. Those that ask for the same client identifier must all be among them."""

    snapshot: Snapshot
    subnets: Mapping[str, Subnet]
    domain: str
    earlier: list[Tables]
    #: The client identifiers of this plan, and their ports.
    granted: dict[Identifier, str] = field(default_factory=dict)

    def plan(self, port: Port) -> PortPlan:
        reservations: dict[str, Reservation] = {}
        left_out: list[tuple[str, str]] = []
        for version in (4, 6):
            addresses = defaultdict(list)
            for fixed in port.fixed_ips:
                subnet = self.subnets.get(fixed.subnet_id)
                if (
                    subnet
                    and version_of(subnet) == version
                    and is_left_to_us(self.snapshot.network, port, subnet)
                ):
                    addresses[subnet.id].append(fixed.ip_address)
            if not addresses:
                continue
            options = translate(port.dhcp_options, version)
            identifier = self._identifier(port, options)
            if version == 4:
                addresses = defaultdict(list, self._one_address(identifier, addresses))
            for subnet_id, on_subnet in addresses.items():
                subnet = self.subnets[subnet_id]
                reservations[subnet_id] = self._reserve(
                    port, subnet, on_subnet, identifier, options
                )
            left_out += options.left_out
        lacks_lease = not reservations and needs_lease(self.snapshot, port)
        return PortPlan(port, reservations, tuple(left_out), lacks_lease)

    def _reserve(
        self,
        port: Port,
        subnet: Subnet,
        addresses: list[str],
        identifier: Identifier,
        options: Translation,
    ) -> Reservation:
        reservation = Reservation(identifier, port.id, options=tuple(options.options))
        if is_stateless(subnet):
            return reservation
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

    def _identifier(self, port: Port, options: Translation) -> Identifier:
        """With another guest's identifier, a tenant could choose that guest's boot file."""
        own, wanted = Identifier("hw-address", port.mac_address), options.client_id
        if wanted is None:
            return own
        ending, ports, macs = mac_in(wanted), self.snapshot.ports, self.snapshot.index.macs
        holders = (each.port_id for key in self.subnets for each in self._earlier(key, wanted))
        keeping = (
            key for key in holders if key in ports and wanted in client_ids(ports[key or ""])
        )
        holder = self.granted.get(wanted) or next(keeping, None) or port.id
        if holder != port.id or (ending != port.mac_address and ending in macs):
            options.left_out.append(("client-id", "it stands for another port of the network"))
            return own
        self.granted[wanted] = port.id
        return wanted

    def _earlier(self, subnet_id: str, identifier: Identifier) -> Iterator[Reservation]:
        found = (tables.get(subnet_id, {}).get(identifier) for tables in self.earlier)
        return filter(None, found)


def client_ids(port: Port) -> list[Identifier]:
    """Those that it asks for. Only with these does its plan depend on other ports."""
    if not any(map(is_client_id, port.dhcp_options)):
        return []
    return [key for version in (4, 6) if (key := translate(port.dhcp_options, version).client_id)]


def mac_in(identifier: Identifier) -> str:
    """Most clients make their identifier from their MAC."""
    return identifier.value[-len("00:00:00:00:00:00") :]
