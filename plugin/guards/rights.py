"""A member's rights end at its own project. `caller` is the context of the request itself."""

from typing import Any

from neutron_lib.callbacks import events, registry, resources

from ..placement.cloud import NetworkReader, read_network
from ..placement.picture import Agent
from ..server import snapshots
from ..server.snapshots import Body
from . import member_ports, member_prefixes, refusals


def check_network(caller: Any, network: NetworkReader, before: Body) -> None:
    if _is_member(caller):
        member_ports.check_network(network, before)


def check_subnet(caller: Any, network: NetworkReader, body: Body, before: Body | None) -> None:
    if not _is_member(caller):
        return
    subnet = snapshots.subnet(body)
    gains_dhcp = subnet.needs_dhcp and not (before and snapshots.subnet(before).needs_dhcp)
    if (before and not gains_dhcp) or network.side.is_on_agents:
        return
    if gains_dhcp:
        member_prefixes.check_subnet(network, subnet, caller.project_id)
    if before is None:
        member_ports.check_subnet(network, subnet.cidr)


def check_port(caller: Any, network: NetworkReader, body: Body | None, before: Body | None) -> None:
    """`body` is None for a deletion, and `before` for a creation."""
    if _is_member(caller):
        member_ports.check_port(network, body, before)
        if body:
            member_prefixes.check_port(network, body, before)


def watch_port_deletions() -> None:
    """ML2 tells of a port's lost floating IPs before the deletion commits, so refuse at once."""
    registry.subscribe(_check_port_deletion, resources.PORT, events.PRECOMMIT_DELETE)


@refusals.logged()
def _check_port_deletion(resource: str, event: str, trigger: Any, payload: Any) -> None:
    caller, body = payload.context, payload.metadata["network"]
    check_port(
        caller, read_network(caller.elevated(), body["id"], body), None, payload.latest_state
    )


def check_sharing(caller: Any, network: NetworkReader, target_project: str) -> None:
    if _is_member(caller) and target_project != network.body["project_id"]:
        member_ports.check_sharing(network)


def warnings(network: NetworkReader, agent: Agent) -> list[str]:
    """What these rules would refuse a member, but is there already. It goes on being served."""
    return [*member_prefixes.warnings(network, agent), *member_ports.warnings(network, agent)]


def _is_member(caller: Any) -> bool:
    return not (caller.is_admin or caller.is_service_role)
