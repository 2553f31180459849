"""Refusing the changes that would leave an LSN network with no server, or with two."""

from collections.abc import Callable, Mapping
from typing import Any

from neutron_lib import exceptions
from neutron_lib.callbacks import events, priority_group, registry, resources
from neutron_lib.plugins import directory

from ...model.capabilities import Capabilities
from ...model.messages.fields import canonical_id
from ...model.resources import Subnet
from ...model.rules import eligibility
from ...model.serving import ServiceSettings
from ...model.snapshot import Snapshot
from ...rpc.neutron import dhcp_device_id
from ..exceptions import LsnCannotReach, LsnCannotServe, WrongKindOfDhcpAgent
from ..placement import agents, capabilities, cloud
from ..server import snapshots
from . import rights

#: Gives the reason why a network cannot have a subnet, judging by its guests.
_Rule = Callable[[Subnet, Snapshot, ServiceSettings, Capabilities], str | None]


def check_subnet(context: Any, body: Mapping[str, Any], before: Mapping[str, Any] | None) -> None:
    """Only the change is judged, so a subnet that a forced move left unserved can be edited."""
    subnet, old = snapshots.subnet(body), snapshots.subnet(before) if before else None
    gains_dhcp = subnet.needs_dhcp and not (old and old.needs_dhcp)
    gains_segment = bool(subnet.segment_id) and not (old and old.segment_id)
    if not ((gains_dhcp or gains_segment) and _has_lsn(context, subnet.network_id)):
        return
    network = directory.get_plugin().get_network(context, subnet.network_id)
    if old is None and _is_auto_allocated_dhcpv6(subnet, network):
        return
    subnets = snapshots.subnets(context, subnet.network_id)
    is_external = bool(network.get("router:external"))
    agent = cloud.serving(context, subnet.network_id)
    abilities = capabilities.of(agent)
    _refuse(subnet, eligibility.why_unservable(subnet, subnets, is_external, abilities))
    if gains_dhcp:
        served = cloud.subnets_in_the_way(context, agent, subnet)
        _refuse(subnet, eligibility.why_not_prefix(subnet, served, abilities))
    if gains_segment and not is_external:
        _apply(context, eligibility.why_not_routed, [subnet])
    elif gains_dhcp and any(other.is_ipv4 and other.id != subnet.id for other in subnets):
        _apply(context, eligibility.why_not_dhcp, [subnet])


def check_external(context: Any, network_id: str) -> None:
    if _has_lsn(context, network_id) and (subnets := snapshots.subnets(context, network_id)):
        _apply(context, eligibility.why_not_external, subnets)


def check_dhcp_port(context: Any, port: Mapping[str, Any]) -> None:
    """Neutron gives a port to any DHCP agent that asks, and its dnsmasq then starts.

    An agent that is behind with its casts does ask, for a network that it no longer hosts.
    """
    network_id, host = canonical_id(port["network_id"]), port.get("binding:host_id") or ""
    if port["device_id"] == dhcp_device_id(host, network_id) and _has_lsn(context, network_id):
        hosting = {agent.host for agent in agents.hosting(context, network_id)}
        if host not in hosting and any(agent.host == host for agent in agents.legacy(context)):
            raise WrongKindOfDhcpAgent(host=host, network=network_id, reason="an LSN serves it")


def watch_segments() -> None:
    """One agent serves all segments of a network. ML2's drivers are not asked about a new one."""
    registry.subscribe(_check_segment, resources.SEGMENT, events.PRECOMMIT_CREATE)


def _check_segment(resource: str, event: str, trigger: Any, payload: Any) -> None:
    segment, context = payload.latest_state, payload.context.elevated()
    network_id = canonical_id(segment.network_id)
    # A dynamic segment only carries another one, and a new network has no back end yet.
    record = None if segment.is_dynamic else cloud.records(context).get(network_id)
    if record and record.backend and _has_lsn(context, network_id):
        abilities = capabilities.of(cloud.serving(context, network_id))
        if not abilities.reaches([(segment.network_type, segment.physical_network)]):
            names = ", ".join(abilities.physical_networks)
            raise LsnCannotReach(network=network_id, physical_networks=names)


def watch_rbac_policies() -> None:
    """A policy shares a network or makes it external, and ML2's drivers are not asked."""
    before_neutron = priority_group.PRIORITY_DEFAULT - 1
    for event in (events.BEFORE_CREATE, events.BEFORE_UPDATE):
        registry.subscribe(_check_policy, resources.RBAC_POLICY, event, before_neutron)


def _check_policy(resource: str, event: str, trigger: Any, payload: Any) -> None:
    if payload.metadata["object_type"] != "network":
        return
    is_new = event == events.BEFORE_CREATE
    policy = payload.request_body if is_new else payload.states[0]
    try:
        # Read as the caller, so that a refusal reveals nothing of a network they cannot see.
        network = directory.get_plugin().get_network(payload.context, policy["object_id"])
    except exceptions.NetworkNotFound:
        return
    try:
        if target := payload.request_body.get("target_project"):
            rights.check_sharing(payload.context, network, target)
        is_external = network.get("router:external")
        if is_new and policy["action"] == "access_as_external" and not is_external:
            check_external(payload.context.elevated(), network["id"])
    except Exception:
        # Later subscribers run even though we raise, and Neutron's own would commit the change.
        # Each of them acts only on a type that it knows.
        payload.metadata["object_type"] = None
        raise


def _is_auto_allocated_dhcpv6(subnet: Subnet, network: Mapping[str, Any]) -> bool:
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


def _has_lsn(context: Any, network_id: str) -> bool:
    return agents.side_of(context, network_id).takes_lsn_agent


def _apply(context: Any, rule: _Rule, subnets: list[Subnet]) -> None:
    """Judge subnets of one network. This reads all its ports, so cheaper checks come first."""
    network_id = subnets[0].network_id
    snapshot = snapshots.snapshot(context, network_id)
    agent = cloud.serving(context, network_id)
    for subnet in subnets:
        _refuse(subnet, rule(subnet, snapshot, agents.settings_of(agent), capabilities.of(agent)))


def _refuse(subnet: Subnet, reason: str | None) -> None:
    if reason:
        raise LsnCannotServe(network=subnet.network_id, cidr=subnet.cidr, reason=reason)
