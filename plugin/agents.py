"""DHCP agents of both kinds, and which kind a network takes."""

from collections.abc import Collection
from typing import Any

from neutron.objects import network as network_objects
from neutron_lib import constants
from neutron_lib.plugins import directory
from oslo_config import cfg

from ..db.side_records import SideRecords
from ..model.sides import Side
from ..rpc.neutron import AGENT_BINARY
from .database import RequestDatabase
from .settings import agent_mode, new_networks_get_lsns

#: Neutron's agent, as a row or as a versioned object.
Agent = Any


def is_lsn_agent(agent: Agent) -> bool:
    return bool(agent.binary == AGENT_BINARY)


def is_enabled(agent: Agent) -> bool:
    return bool(agent.admin_state_up or cfg.CONF.enable_services_on_agents_with_admin_state_down)


def sides(context: Any, network_ids: Collection[str]) -> dict[str, Side]:
    """Stored sides count only in combined mode."""
    if agent_mode() != "combined":
        return dict.fromkeys(network_ids, Side.LSN if new_networks_get_lsns() else Side.LEGACY)
    stored = SideRecords(RequestDatabase(context)).sides(network_ids)
    return dict.fromkeys(network_ids, Side.LEGACY) | stored


def side_of(context: Any, network_id: str) -> Side:
    return sides(context, [network_id])[network_id]


def hosting(context: Any, network_id: str, *, lsn: bool | None = None) -> list[Agent]:
    """Of one kind or both; dead and disabled ones too."""
    bound = directory.get_plugin().get_dhcp_agents_hosting_networks(context, [network_id])
    return [agent for agent in bound if lsn in (None, is_lsn_agent(agent))]


def available(context: Any, *, lsn: bool) -> list[Agent]:
    """The live, enabled agents of one kind, the one with the fewest networks first."""
    filters = {"agent_type": [constants.AGENT_TYPE_DHCP], "admin_state_up": [True]}
    agents = directory.get_plugin().get_agent_objects(context, filters=filters)
    count = network_objects.NetworkDhcpAgentBinding.count
    return sorted(
        (agent for agent in agents if agent.is_active and is_lsn_agent(agent) == lsn),
        key=lambda agent: count(context, dhcp_agent_id=agent.id),
    )


def dead_dhcp_hosts(context: Any, hosts: Collection[str]) -> list[str]:
    """Those of the hosts whose legacy agent is registered, and silent."""
    filters = {"agent_type": [constants.AGENT_TYPE_DHCP], "host": list(hosts)}
    found = directory.get_plugin().get_agent_objects(context, filters=filters) if hosts else []
    return sorted(a.host for a in found if not a.is_active and not is_lsn_agent(a))


def lsn_agents_of(context: Any, network_ids: Collection[str]) -> dict[str, Agent]:
    """Of two, which only another scheduler can have left, always the same."""
    ours = _lsn_agents(context)
    bindings = sorted(_bindings(context, network_ids), key=lambda binding: binding.dhcp_agent_id)
    return {b.network_id: ours[b.dhcp_agent_id] for b in bindings if b.dhcp_agent_id in ours}


def adopt(context: Any, network_ids: Collection[str]) -> None:
    """A network that only an LSN agent hosts has an LSN, from agentless mode: store that."""
    ours, bindings = _lsn_agents(context), _bindings(context, network_ids)
    with_ours = {b.network_id for b in bindings if b.dhcp_agent_id in ours}
    with_others = {b.network_id for b in bindings if b.dhcp_agent_id not in ours}
    for network_id in with_ours - with_others:
        SideRecords(RequestDatabase(context)).give_to_lsn(network_id)


def _lsn_agents(context: Any) -> dict[str, Agent]:
    found = directory.get_plugin().get_agent_objects(context, filters={"binary": [AGENT_BINARY]})
    return {agent.id: agent for agent in found}


def _bindings(context: Any, network_ids: Collection[str]) -> list[Any]:
    binding = network_objects.NetworkDhcpAgentBinding
    return list(binding.get_objects(context, network_id=list(network_ids)))
