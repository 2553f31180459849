"""Refusing the changes that would leave an LSN network with no server, or with two."""

from collections.abc import Callable
from typing import Any

from neutron_lib.api.definitions import portbindings, provider_net
from neutron_lib.callbacks import events, registry, resources
from neutron_lib.plugins import directory

from ...model.capabilities import Capabilities
from ...model.resources import DHCP_OWNER, Subnet
from ...model.rules import eligibility
from ...model.serving import ServiceSettings
from ...model.snapshot import Snapshot
from ...rpc.neutron import dhcp_device_id
from ..exceptions import LsnCannotReach, LsnCannotServe, PortOfAnotherDriver, WrongKindOfDhcpAgent
from ..placement.cloud import NetworkReader, read_network
from ..server import snapshots
from ..server.snapshots import Body
from . import refusals

#: Gives the reason why a network cannot have a subnet, judging by its guests.
_Rule = Callable[[Subnet, Snapshot, ServiceSettings, Capabilities], str | None]


def check_subnet(network: NetworkReader, body: Body, before: Body | None) -> None:
    """Only the change is judged, so a subnet that a forced move left unserved can be edited."""
    subnet, old = snapshots.subnet(body), snapshots.subnet(before) if before else None
    gains_dhcp = subnet.needs_dhcp and not (old and old.needs_dhcp)
    gains_segment = bool(subnet.segment_id) and not (old and old.segment_id)
    if not ((gains_dhcp or gains_segment) and network.side.takes_lsn_agent):
        return
    if old is None and _is_auto_allocated_dhcpv6(subnet, network.body):
        return
    subnets, is_external, agent = network.subnets, network.is_external, network.agent
    _refuse(subnet, eligibility.why_unservable(subnet, subnets, is_external, agent.capabilities))
    if gains_dhcp:
        served = network.cloud.subnets_in_the_way(agent, subnet)
        _refuse(subnet, eligibility.why_not_prefix(subnet, served, agent.capabilities))
    if gains_segment and not is_external:
        _apply(network, eligibility.why_not_routed, subnet)
    elif gains_dhcp and any(other.is_ipv4 and other.id != subnet.id for other in subnets):
        _apply(network, eligibility.why_not_dhcp, subnet)


def check_network(network: NetworkReader, before: Body) -> None:
    if network.is_external and not before.get("router:external"):
        check_external(network)
    if network.body.get(provider_net.SEGMENTATION_ID) != before.get(provider_net.SEGMENTATION_ID):
        _refuse_for_other_drivers(network)


def check_external(network: NetworkReader) -> None:
    for subnet in network.subnets if network.side.takes_lsn_agent else ():
        _apply(network, eligibility.why_not_external, subnet)


def check_dhcp_port(network: NetworkReader, port: Body) -> None:
    """Neutron gives a port to any DHCP agent that asks, and its dnsmasq then starts.

    An agent that is behind with its casts does ask, for a network that it no longer hosts.
    """
    host = port.get("binding:host_id") or ""
    if port["device_owner"] != DHCP_OWNER or port["device_id"] != dhcp_device_id(host, network.id):
        return
    if not network.side.takes_lsn_agent:
        return
    is_hosting = any(agent.host == host for agent in network.hosting)
    if not is_hosting and any(agent.host == host for agent in network.cloud.dhcp_agents):
        raise WrongKindOfDhcpAgent(host=host, network=network.id, reason="an LSN serves it")


def watch_segments() -> None:
    """One agent serves all segments of a network. ML2's drivers are not asked about a new one."""
    registry.subscribe(_check_segment, resources.SEGMENT, events.PRECOMMIT_CREATE)


@refusals.logged()
def _check_segment(resource: str, event: str, trigger: Any, payload: Any) -> None:
    segment = payload.latest_state
    network = read_network(payload.context.elevated(), segment.network_id)
    # A dynamic segment only carries another one, and a new network has no back end yet.
    record = None if segment.is_dynamic else network.record
    if record and record.backend and network.side.takes_lsn_agent:
        abilities = network.agent.capabilities
        if not abilities.reaches([(segment.network_type, segment.physical_network)]):
            names = ", ".join(abilities.physical_networks)
            raise LsnCannotReach(network=network.id, physical_networks=names)


def _refuse_for_other_drivers(network: NetworkReader) -> None:
    """Bare-metal drivers use our VIF type too, and we cannot vouch for their ports."""
    for port in directory.get_plugin().get_ports(network.context, {"network_id": [network.id]}):
        has_our_type = port[portbindings.VIF_TYPE] == portbindings.VIF_TYPE_OTHER
        if has_our_type and port["device_owner"] != DHCP_OWNER:
            raise PortOfAnotherDriver(
                error_message=f"{provider_net.SEGMENTATION_ID} cannot be updated while port "
                f"{port['id']} is bound with the VIF type {portbindings.VIF_TYPE_OTHER}"
            )


def _is_auto_allocated_dhcpv6(subnet: Subnet, network: Body) -> bool:
    """The caller of auto-allocation cannot choose SLAAC, and would get no network at all.

    Neutron marks its work only by these names, and by keeping the network down until it is done.
    Whoever imitates that gains a subnet that is reported unserved.
    """
    return (
        not subnet.is_ipv4
        and subnet.subnetpool_id is not None
        and (network["name"], subnet.name) == ("auto_allocated_network", "auto_allocated_subnet_v6")
        and not network["admin_state_up"]
    )


def _apply(network: NetworkReader, rule: _Rule, subnet: Subnet) -> None:
    """This reads all the network's ports, so cheaper checks come first."""
    agent = network.agent
    _refuse(subnet, rule(subnet, network.snapshot, agent.settings, agent.capabilities))


def _refuse(subnet: Subnet, reason: str | None) -> None:
    if reason:
        raise LsnCannotServe(network=subnet.network_id, cidr=subnet.cidr, reason=reason)
