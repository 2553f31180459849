"""A member's rights end at its own project. Each check takes the context of the request itself."""

from collections.abc import Mapping
from typing import Any

from ..placement import agents
from ..placement.agents import Agent
from ..placement.cloud import Network
from ..server import reads, snapshots
from . import member_ports, member_prefixes

Body = Mapping[str, Any]


def check_network(caller: Any, network: Network, before: Network) -> None:
    if _is_member(caller):
        member_ports.check_network(caller.elevated(), network, before)


def check_subnet(caller: Any, body: Body, before: Body | None) -> None:
    if not _is_member(caller):
        return
    context, subnet = caller.elevated(), snapshots.subnet(body)
    gains_dhcp = subnet.needs_dhcp and not (before and snapshots.subnet(before).needs_dhcp)
    if (before and not gains_dhcp) or agents.side_of(context, subnet.network_id).is_on_agents:
        return
    network = reads.network(context, subnet.network_id)
    if gains_dhcp:
        member_prefixes.check_subnet(context, network, subnet, caller.project_id)
    if before is None:
        member_ports.check_subnet(context, network, subnet.cidr)


def check_port(caller: Any, network: Network, body: Body | None, before: Body | None) -> None:
    """`body` is None for a deletion, and `before` for a creation."""
    if _is_member(caller):
        member_ports.check_port(caller.elevated(), network, body, before)
        if body:
            member_prefixes.check_port(caller.elevated(), network, body, before)


def check_sharing(caller: Any, network: Network, target_project: str) -> None:
    """Neutron itself refuses a member who does not own the network."""
    if _is_member(caller) and caller.project_id == network["project_id"] != target_project:
        member_ports.check_sharing(caller.elevated(), network)


def warnings(context: Any, network_id: str, agent: Agent) -> list[str]:
    """What these rules would refuse a member, but is there already. It goes on being served."""
    network = reads.network(context, network_id)
    return [
        *member_prefixes.warnings(context, network, agent),
        *member_ports.warnings(context, network, agent),
    ]


def losses(context: Any, network_id: str, agent: Agent) -> list[str]:
    """What other projects' guests would lose if the network migrated to this agent."""
    return list(member_prefixes.losses(context, reads.network(context, network_id), agent))


def _is_member(caller: Any) -> bool:
    return not (caller.is_admin or caller.is_service_role)
