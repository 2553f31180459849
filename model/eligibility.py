"""Whether an LSN can serve a network: for a change of it, and for a migration."""

import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import netaddr

from .dhcp_options import is_ipv4_address
from .lsn import fits_a_header
from .resources import DHCP_OWNER, Port, Snapshot, Subnet
from .serving import ServiceSettings, has_guests, served_subnet, wants_metadata

NSX_UNDER_OVN = "OVN answers DHCP and metadata itself, and an NSX LSN would be a second server"

_METADATA_ACCESS_CIDR = "169.254.169.252/30"


class Severity(enum.Enum):
    #: An LSN never serves this kind of network.
    UNSUITABLE = enum.auto()
    #: It cannot be served as it is now.
    CONFLICT = enum.auto()
    #: Guests would lose something. An operator may force that.
    LOSS = enum.auto()


@dataclass(frozen=True, slots=True)
class Obstacle:
    severity: Severity
    reason: str


def why_unservable(subnet: Subnet, others: Iterable[Subnet], external: bool) -> str | None:
    """Why an LSN network with the subnets `others` could not give DHCP to this one."""
    if not subnet.needs_dhcp:
        return None
    if external:
        return "an external network gets no LSN; use net-rollback, or turn the subnet's DHCP off"
    if not subnet.is_ipv4:
        return "an LSN serves no DHCPv6; use SLAAC, or turn the subnet's DHCP off"
    if subnet.segment_id:
        return "an LSN serves no segment of a routed network; turn the subnet's DHCP off"
    for other in others:
        if other.id != subnet.id and other.is_ipv4 and other.enable_dhcp:
            return f"an LSN gives DHCP to one IPv4 subnet, and {other.cidr} has it"
    return None


def why_not_dhcp(subnet: Subnet, snapshot: Snapshot, settings: ServiceSettings) -> str | None:
    """Why the LSN cannot turn to this subnet, which is to be the network's only one with DHCP."""
    served = subnets_relied_on(_with(snapshot, replace(subnet, enable_dhcp=False)), settings)
    # If its own guests may be the ones that get metadata, only the agent knows, and it decides.
    if not served or any(other.id == subnet.id for other in served):
        return None
    return (
        f"an LSN serves one subnet, and guests of {served[0].cidr} get metadata from it; "
        "use net-rollback, or turn this subnet's DHCP off"
    )


def why_not_routed(subnet: Subnet, snapshot: Snapshot, settings: ServiceSettings) -> str | None:
    """Why the subnet cannot be on a segment. One that is makes the whole network a routed one."""
    if served := subnets_relied_on(_with(snapshot, replace(subnet, segment_id=None)), settings):
        return f"an LSN serves no routed network, and it serves {served[0].cidr}; use net-rollback"
    return None


def why_not_external(subnet: Subnet, snapshot: Snapshot, settings: ServiceSettings) -> str | None:
    """Why a network with this subnet cannot become external."""
    if not subnet.needs_dhcp and subnet in subnets_relied_on(snapshot, settings):
        return "an external network gets no LSN, so guests would lose metadata; use net-rollback"
    return why_unservable(subnet, (), external=True)


def subnets_relied_on(snapshot: Snapshot, settings: ServiceSettings) -> list[Subnet]:
    """The subnet that has DHCP; without one, those whose guests may get metadata from the LSN."""
    subnets = sorted(snapshot.subnets.values(), key=lambda subnet: subnet.cidr)
    servable = [subnet for subnet in subnets if subnet.is_ipv4 and not subnet.segment_id]
    return [subnet for subnet in servable if subnet.enable_dhcp] or [
        subnet
        for subnet in servable
        if wants_metadata(snapshot, subnet, settings) and has_guests(snapshot, subnet.id)
    ]


def _with(snapshot: Snapshot, subnet: Subnet) -> Snapshot:
    return replace(snapshot, subnets={**snapshot.subnets, subnet.id: subnet})


def migration_obstacles(snapshot: Snapshot, settings: ServiceSettings) -> list[Obstacle]:
    """The gravest comes first."""
    subnets = sorted(snapshot.subnets.values(), key=lambda subnet: subnet.cidr)
    if snapshot.network.external:
        return [Obstacle(Severity.UNSUITABLE, "it is an external network")]
    if any(subnet.cidr == _METADATA_ACCESS_CIDR for subnet in subnets):
        return [Obstacle(Severity.UNSUITABLE, "it is a metadata access network")]
    with_dhcp = [subnet for subnet in subnets if subnet.is_ipv4 and subnet.enable_dhcp]
    if len(with_dhcp) > 1:
        cidrs = ", ".join(subnet.cidr for subnet in with_dhcp)
        return [Obstacle(Severity.CONFLICT, f"several subnets need serving ({cidrs})")]
    if any(subnet.segment_id for subnet in with_dhcp):
        return [Obstacle(Severity.UNSUITABLE, "it is a routed network")]
    served = served_subnet(snapshot, settings)
    losses = [
        f"subnet {subnet.cidr}: {loss}"
        for subnet in subnets
        for loss in _subnet_losses(snapshot, subnet, subnet is served, settings)
    ]
    losses += [
        f"port {port.id}: {loss}"
        for port in snapshot.ports.values()
        if port.is_guest
        for loss in _port_losses(port)
    ]
    return [Obstacle(Severity.LOSS, loss) for loss in losses]


def _subnet_losses(
    snapshot: Snapshot, subnet: Subnet, is_served: bool, settings: ServiceSettings
) -> Iterator[str]:
    if not subnet.is_ipv4:
        if subnet.needs_dhcp:
            yield "guests would lose DHCPv6"
        return
    on_subnet = [port for port in snapshot.ports.values() if port.addresses_on(subnet.id)]
    if not any(port.is_guest for port in on_subnet):
        return
    if not is_served:
        if wants_metadata(snapshot, subnet, settings):
            yield "guests would get no metadata from the LSN, which serves another subnet"
        return
    agents = {
        a for p in on_subnet if p.device_owner == DHCP_OWNER for a in p.addresses_on(subnet.id)
    }
    # Our extra name servers do not count: running guests learn of them only when they rebind.
    named = list(filter(is_ipv4_address, subnet.dns_nameservers))
    if subnet.enable_dhcp and (not named or agents.intersection(named)):
        yield (
            "guests use the DHCP agent as their resolver, and an LSN resolves no names; "
            "give the subnet other name servers, and let its guests renew"
        )
    for route in subnet.host_routes:
        if route.nexthop in agents and netaddr.IPNetwork(route.destination).is_link_local():
            yield "guests would lose metadata, which a host route sends to the DHCP agent"


def _port_losses(port: Port) -> Iterator[str]:
    if port.extra_dhcp_options:
        names = ", ".join(map(repr, port.extra_dhcp_options))
        yield f"it would lose its own DHCP options ({names})"
    if port.device_id and not fits_a_header(port.device_id):
        yield "it would get no metadata, since its device_id cannot stand in an HTTP header"
