"""Which subnets and ports of a network need DHCP and metadata."""

from collections.abc import Collection
from dataclasses import dataclass, field

from .dhcp_options import DhcpSettings
from .lsn import MetadataProxy
from .resources import Network, Port, Subnet
from .snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class ServiceSettings:
    dhcp: DhcpSettings = field(default_factory=DhcpSettings)
    proxy: MetadataProxy = field(default_factory=lambda: MetadataProxy(True, "127.0.0.1", 8775))
    isolated_metadata: bool = False
    #: DHCP agents do not report this, so it holds unless the operator says otherwise.
    dhcp_agents_serve_metadata: bool = True


def served_subnet(
    snapshot: Snapshot, settings: ServiceSettings, already_served: Collection[str] = ()
) -> Subnet | None:
    """The subnet to serve, for a back end that can serve only one.

    A subnet that is already served stays so while it has guests, even if its segment is not ours.
    Otherwise DHCP comes before metadata alone; then the subnet already served; then the oldest.
    """
    candidates = [
        subnet
        for subnet in snapshot.subnets.values()
        if subnet.is_ipv4
        and (subnet.local or subnet.id in already_served)
        and (subnet.enable_dhcp or wants_metadata(snapshot, subnet, settings))
    ]
    return min(
        candidates,
        key=lambda s: (
            not (s.id in already_served and has_guests(snapshot, s.id)),
            not s.enable_dhcp,
            s.id not in already_served,
            s.creation_order,
        ),
        default=None,
    )


def has_guests(snapshot: Snapshot, subnet_id: str) -> bool:
    return any(port.is_guest for port in snapshot.index.holders[subnet_id].values())


def wants_metadata(snapshot: Snapshot, subnet: Subnet, settings: ServiceSettings) -> bool:
    return settings.isolated_metadata or any(
        port.is_router_interface and port.addresses_on(subnet.id)
        for port in snapshot.index.service_ports.values()
    )


def has_router(snapshot: Snapshot, subnet: Subnet) -> bool:
    """Whether its gateway is a Neutron router. That has a metadata proxy of its own."""
    gateway = snapshot.index.holders[subnet.id].get(subnet.gateway_ip or "")
    return bool(gateway and gateway.is_router_interface)


def lacks_resolver(snapshot: Snapshot, subnet: Subnet) -> bool:
    """Guests on IPv6 can do with the name servers of any other subnet."""
    counted = [subnet] if subnet.is_ipv4 else snapshot.subnets.values()
    return not any(each.dns_nameservers for each in counted)


def needs_lease(snapshot: Snapshot, port: Port) -> bool:
    """Whether the port must wait for DHCP before it is ready. An unknown subnet may need DHCP."""
    subnets = (snapshot.subnets.get(fixed.subnet_id) for fixed in port.fixed_ips)
    return port.is_guest and any(
        subnet is None or (subnet.needs_dhcp and is_left_to_us(snapshot.network, port, subnet))
        for subnet in subnets
    )


def is_left_to_us(network: Network, port: Port, subnet: Subnet) -> bool:
    """Whether OVN, if the cloud runs it, leaves the port's DHCP on this subnet to an agent."""
    cloud = network.placement
    if not cloud.runs_ovn or (port.is_baremetal and cloud.ovn_leaves_baremetal):
        return True
    version = 4 if subnet.is_ipv4 else 6
    options = (each for each in port.dhcp_options if each.ip_version == version)
    return any(each.is_for_ovn and each.value.lower() == "true" for each in options)


def is_all_ovns(snapshot: Snapshot, subnet: Subnet) -> bool:
    """Whether OVN answers every guest of the subnet, so that what an LSN lacks costs nothing."""
    network = snapshot.network
    return network.placement.runs_ovn and not any(
        port.is_guest and is_left_to_us(network, port, subnet) and port.addresses_on(subnet.id)
        for port in snapshot.index.beyond_ovn.values()
    )
