"""Whether a back end can serve a network: after a change to the network, or after a migration.

Each `why_*` function returns a reason for refusing a change, or None.
"""

import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import netaddr

from .capabilities import DEFAULT_CAPABILITIES, Capabilities
from .dhcp_options import is_ipv4_address
from .lsn import fits_a_header
from .metadata import why_no_identities, why_no_metadata
from .prefixes import UNDELEGATED, is_allowed
from .resources import DHCP_OWNER, Port, Subnet
from .serving import (
    ServiceSettings,
    has_guests,
    is_left_to_us,
    lacks_resolver,
    served_subnet,
    wants_metadata,
)
from .snapshot import Snapshot

NO_LSN_UNDER_OVN = "OVN answers DHCP and metadata itself, and an LSN would be a second server"

#: Neither names a prefix, which may be another tenant's.
OVERLAPS = "it overlaps a subnet that the same DHCP servers have"
OUTSIDE_ALLOWED_PREFIXES = "it is outside the prefixes that the operator allows there"

_METADATA_ACCESS_CIDR = "169.254.169.252/30"
_NO_RESOLVER = (
    "guests use the DHCP agent as their resolver, and an LSN resolves no names; "
    "give the subnet other name servers, and let its guests renew"
)


class Severity(enum.Enum):
    #: The back end never serves this kind of network.
    UNSUITABLE = enum.auto()
    #: The network cannot be served as it is now.
    CONFLICT = enum.auto()
    #: Guests would lose something. An operator may force the migration.
    LOSS = enum.auto()


@dataclass(frozen=True, slots=True)
class Obstacle:
    severity: Severity
    reason: str


def why_unservable(
    subnet: Subnet,
    others: Iterable[Subnet],
    external: bool,
    capabilities: Capabilities = DEFAULT_CAPABILITIES,
) -> str | None:
    """Why the LSN of a network that has the subnets `others` cannot give DHCP to this one."""
    if not subnet.needs_dhcp:
        return None
    if external and not capabilities.external_networks:
        return "an external network gets no LSN; use net-rollback, or turn the subnet's DHCP off"
    if not (subnet.is_ipv4 or capabilities.dhcpv6 or capabilities.dhcpv6_is_optional):
        return "an LSN serves no DHCPv6; use SLAAC, or turn the subnet's DHCP off"
    if subnet.segment_id and not capabilities.routed_networks:
        return "an LSN serves no segment of a routed network; turn the subnet's DHCP off"
    for other in others if subnet.is_ipv4 and not capabilities.several_subnets else ():
        if other.id != subnet.id and other.is_ipv4 and other.enable_dhcp:
            return f"an LSN gives DHCP to one IPv4 subnet, and {other.cidr} has it"
    return None


def why_not_prefix(
    subnet: Subnet, in_the_way: Iterable[Subnet], capabilities: Capabilities
) -> str | None:
    """`in_the_way` are the overlapping subnets that the same servers have."""
    if not subnet.needs_dhcp or subnet.cidr == UNDELEGATED:
        return None
    if not is_allowed(subnet.cidr, capabilities.allowed_prefixes):
        return OUTSIDE_ALLOWED_PREFIXES
    return OVERLAPS if any(in_the_way) else None


def why_not_dhcp(
    subnet: Subnet, snapshot: Snapshot, settings: ServiceSettings, capabilities: Capabilities
) -> str | None:
    """Why the LSN cannot move to this subnet, which would be the network's only one with DHCP."""
    if capabilities.several_subnets or not (capabilities.metadata and subnet.is_ipv4):
        return None
    served = _relied_on(_with(snapshot, replace(subnet, enable_dhcp=False)), settings)
    # If this subnet's own guests may be the ones that get metadata, only the agent can tell.
    if not served or any(other.id == subnet.id for other in served):
        return None
    return (
        f"an LSN serves one subnet, and guests of {served[0].cidr} get metadata from it; "
        "use net-rollback, or turn this subnet's DHCP off"
    )


def why_not_routed(
    subnet: Subnet, snapshot: Snapshot, settings: ServiceSettings, capabilities: Capabilities
) -> str | None:
    """Why the subnet cannot be on a segment, which would make the whole network a routed one."""
    served = _relied_on(_with(snapshot, replace(subnet, segment_id=None)), settings)
    if served and not capabilities.routed_networks:
        return f"an LSN serves no routed network, and it serves {served[0].cidr}; use net-rollback"
    return None


def why_not_external(
    subnet: Subnet, snapshot: Snapshot, settings: ServiceSettings, capabilities: Capabilities
) -> str | None:
    """Why a network with this subnet cannot become external."""
    if capabilities.external_networks:
        return None
    if capabilities.metadata and not subnet.needs_dhcp and subnet in _relied_on(snapshot, settings):
        return "an external network gets no LSN, so guests would lose metadata; use net-rollback"
    return why_unservable(subnet, (), external=True, capabilities=capabilities)


def migration_obstacles(
    snapshot: Snapshot, settings: ServiceSettings, capabilities: Capabilities = DEFAULT_CAPABILITIES
) -> list[Obstacle]:
    """What stands in the way of moving the network to an LSN, the gravest first."""
    subnets = sorted(snapshot.subnets.values(), key=lambda subnet: subnet.cidr)
    if snapshot.network.external and not capabilities.external_networks:
        return [Obstacle(Severity.UNSUITABLE, "it is an external network")]
    if any(subnet.cidr == _METADATA_ACCESS_CIDR for subnet in subnets):
        return [Obstacle(Severity.UNSUITABLE, "it is a metadata access network")]
    with_dhcp = [subnet for subnet in subnets if subnet.is_ipv4 and subnet.enable_dhcp]
    if len(with_dhcp) > 1 and not capabilities.several_subnets:
        cidrs = ", ".join(subnet.cidr for subnet in with_dhcp)
        return [Obstacle(Severity.CONFLICT, f"several subnets need serving ({cidrs})")]
    if any(subnet.segment_id for subnet in with_dhcp) and not capabilities.routed_networks:
        return [Obstacle(Severity.UNSUITABLE, "it is a routed network")]
    losses = [
        f"subnet {subnet.cidr}: {loss}"
        for subnet in subnets
        for loss in _subnet_losses(snapshot, subnet, settings, capabilities)
    ]
    losses += [
        f"port {port.id}: {loss}"
        for port in snapshot.ports.values()
        if port.is_guest
        for loss in _port_losses(snapshot, port, capabilities)
    ]
    return [Obstacle(Severity.LOSS, loss) for loss in losses]


def _relied_on(snapshot: Snapshot, settings: ServiceSettings) -> list[Subnet]:
    """The subnets that have DHCP. If none has, those whose guests may get metadata from the LSN."""
    subnets = sorted(snapshot.subnets.values(), key=lambda subnet: subnet.cidr)
    servable = [subnet for subnet in subnets if subnet.is_ipv4 and not subnet.segment_id]
    return [subnet for subnet in servable if subnet.enable_dhcp] or [
        subnet
        for subnet in servable
        if wants_metadata(snapshot, subnet, settings) and has_guests(snapshot, subnet.id)
    ]


def _with(snapshot: Snapshot, subnet: Subnet) -> Snapshot:
    return replace(snapshot, subnets={**snapshot.subnets, subnet.id: subnet})


def _subnet_losses(
    snapshot: Snapshot, subnet: Subnet, settings: ServiceSettings, capabilities: Capabilities
) -> Iterator[str]:
    on_subnet = [port for port in snapshot.ports.values() if port.addresses_on(subnet.id)]
    is_used = any(p.is_guest and is_left_to_us(snapshot.network, p, subnet) for p in on_subnet)
    if not subnet.is_ipv4:
        if subnet.needs_dhcp and not capabilities.dhcpv6:
            if is_used or not snapshot.network.runs_ovn:
                yield "guests would lose DHCPv6"
        elif subnet.needs_dhcp and is_used and lacks_resolver(snapshot, subnet):
            yield _NO_RESOLVER
        return
    if not is_used:
        return
    if not (capabilities.several_subnets or subnet is served_subnet(snapshot, settings)):
        if wants_metadata(snapshot, subnet, settings):
            yield "guests would get no metadata from the LSN, which serves another subnet"
        return
    expects_metadata = settings.isolated_metadata and not capabilities.has_metadata_on_every_link
    if expects_metadata and (why := why_no_metadata(snapshot, subnet, capabilities)):
        yield f"guests would get no metadata from the LSN, since {why}"
    agents = {
        a for p in on_subnet if p.device_owner == DHCP_OWNER for a in p.addresses_on(subnet.id)
    }
    # Our extra name servers do not count: running guests learn of them only when they rebind.
    named = list(filter(is_ipv4_address, subnet.dns_nameservers))
    if subnet.enable_dhcp and (not named or agents.intersection(named)):
        yield _NO_RESOLVER
    for route in subnet.host_routes:
        if route.nexthop in agents and netaddr.IPNetwork(route.destination).is_link_local():
            yield "guests would lose metadata, which a host route sends to the DHCP agent"


def _port_losses(snapshot: Snapshot, port: Port, capabilities: Capabilities) -> Iterator[str]:
    if port.extra_dhcp_options and not capabilities.port_options:
        names = ", ".join(map(repr, port.extra_dhcp_options))
        yield f"it would lose its own DHCP options ({names})"
    if port.device_id and not fits_a_header(port.device_id):
        subnets = (s for s in snapshot.subnets.values() if s.is_ipv4 and port.addresses_on(s.id))
        if capabilities.has_metadata_on_every_link or any(
            not why_no_identities(snapshot, subnet, capabilities) for subnet in subnets
        ):
            yield "it would get no metadata, since its device_id cannot stand in an HTTP header"
