"""Which stock DHCP agents get a network that is rolled back."""

from collections.abc import Collection
from typing import Any

from neutron.scheduler import dhcp_agent_scheduler
from neutron_lib.plugins import directory
from oslo_config import cfg

from ...model.serving import needs_lease
from ..server.settings import runs_ovn
from .cloud import NetworkReader
from .picture import Agent


def are_needed(network: NetworkReader) -> bool:
    """Whether the network would need a DHCP agent if it had no LSN."""
    if not network.body["admin_state_up"]:
        return False
    if runs_ovn():
        return any(needs_lease(network.snapshot, port) for port in network.snapshot.ports.values())
    return any(subnet.enable_dhcp for subnet in network.subnets)


def choose(network: NetworkReader, former_hosts: Collection[str]) -> list[Agent]:
    """Those that host it, or else the live ones that last did, or else Neutron's own choice."""
    if network.dhcp_agents:
        return network.dhcp_agents
    live = [agent for agent in network.cloud.dhcp_agents if agent.is_available]
    live.sort(key=network.cloud.network_count)
    if former := [agent for agent in live if agent.host in former_hosts]:
        return former
    core, hosts = directory.get_plugin(), [agent.host for agent in live]
    reach = core.filter_hosts_with_network_access(network.context, network.id, hosts)
    fit = [agent for agent in live if agent.host in reach and agent.is_in(network.zones)]
    select, chosen = dhcp_agent_scheduler.AZAwareWeightScheduler().select, set()
    # On a routed network, each segment needs DHCP agents of its own.
    for segment_id in {s.segment_id for s in network.subnets if s.enable_dhcp} - {None} or [None]:
        if not (near := [a.original for a in on_segment(network.context, segment_id, fit)]):
            return []
        count = min(len(near), cfg.CONF.dhcp_agents_per_network)
        chosen |= {each.id for each in select(core, network.context, near, [], count)}
    return [agent for agent in fit if agent.id in chosen]


def on_segment(context: Any, segment_id: str | None, candidates: list[Agent]) -> list[Agent]:
    """Those whose host reaches the segment. Without a segment, all of them."""
    if segment_id is None:
        return candidates
    hosts = directory.get_plugin("segments").get_segment(context, segment_id)["hosts"]
    return [agent for agent in candidates if agent.host in hosts]
