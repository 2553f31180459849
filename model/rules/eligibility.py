"""Whether a back end can serve a network: after a change to the network, or after a migration.

Each `why_*` function returns a reason for refusing a change, or None.
"""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from ..capabilities import Capabilities
from ..lsn import Unserved
from ..resources import Subnet
from ..serving import ServiceSettings, has_guests, wants_metadata
from ..snapshot import Snapshot
from . import losses
from .prefixes import UNDELEGATED, is_allowed
from .unserved import subnets_by_cidr

NO_LSN_UNDER_OVN = "OVN answers DHCP and metadata itself, and an LSN would be a second server"

#: Neither names a prefix, which may be another tenant's.
OVERLAPS = "it overlaps a subnet that the same DHCP servers have"
OUTSIDE_ALLOWED_PREFIXES = "it is outside the prefixes that the operator allows there"

_METADATA_ACCESS_CIDR = "169.254.169.252/30"


class Severity(enum.Enum):
    """The gravest first."""

    #: The back end never serves this kind of network.
    UNSUITABLE = enum.auto()
    #: The network cannot be served as it is now.
    CONFLICT = enum.auto()
    #: The agent or its back end cannot say now what guests would lose.
    UNKNOWN = enum.auto()
    #: Guests would lose something. An operator may force the migration.
    LOSS = enum.auto()
    #: Guests may notice it. It stops no migration.
    NOTICE = enum.auto()


@dataclass(frozen=True, slots=True)
class Obstacle:
    severity: Severity
    reason: str

    @classmethod
    def of(cls, loss: Unserved) -> Self:
        return cls(Severity.NOTICE if loss.routine else Severity.LOSS, str(loss))

    @classmethod
    def unknown(cls, why: object) -> Self:
        return cls(Severity.UNKNOWN, f"nothing is known of what guests would lose, since {why}")


def why_unservable(
    subnet: Subnet, others: Iterable[Subnet], external: bool, capabilities: Capabilities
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


def why_unfit(snapshot: Snapshot, capabilities: Capabilities) -> Obstacle | None:
    """Why the network cannot move, whatever its guests may lose. Its ports do not matter."""
    subnets = subnets_by_cidr(snapshot)
    if snapshot.network.external and not capabilities.external_networks:
        return Obstacle(Severity.UNSUITABLE, "it is an external network")
    if any(subnet.cidr == _METADATA_ACCESS_CIDR for subnet in subnets):
        return Obstacle(Severity.UNSUITABLE, "it is a metadata access network")
    with_dhcp = [subnet for subnet in subnets if subnet.is_ipv4 and subnet.enable_dhcp]
    if len(with_dhcp) > 1 and not capabilities.several_subnets:
        cidrs = ", ".join(subnet.cidr for subnet in with_dhcp)
        return Obstacle(Severity.CONFLICT, f"several subnets need serving ({cidrs})")
    if any(subnet.segment_id for subnet in with_dhcp) and not capabilities.routed_networks:
        return Obstacle(Severity.UNSUITABLE, "it is a routed network")
    return None


def migration_obstacles(
    snapshot: Snapshot, settings: ServiceSettings, capabilities: Capabilities
) -> list[Obstacle]:
    """What stands in the way of a move to any back end that has these capabilities."""
    if unfit := why_unfit(snapshot, capabilities):
        return [unfit]
    lost = losses.by_capabilities(snapshot, settings, capabilities)
    return [Obstacle.of(each) for each in lost if not each.routine]


def _relied_on(snapshot: Snapshot, settings: ServiceSettings) -> list[Subnet]:
    """The subnets that have DHCP. If none has, those whose guests may get metadata from the LSN."""
    subnets = subnets_by_cidr(snapshot)
    servable = [subnet for subnet in subnets if subnet.is_ipv4 and not subnet.segment_id]
    return [subnet for subnet in servable if subnet.enable_dhcp] or [
        subnet
        for subnet in servable
        if wants_metadata(snapshot, subnet, settings) and has_guests(snapshot, subnet.id)
    ]


def _with(snapshot: Snapshot, subnet: Subnet) -> Snapshot:
    return replace(snapshot, subnets={**snapshot.subnets, subnet.id: subnet})
