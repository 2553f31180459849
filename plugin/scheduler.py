"""`network_scheduler_driver`: each network goes only to agents of its own side."""

import contextlib
import logging
from typing import Any

from neutron.objects import network as network_objects
from neutron.scheduler import dhcp_agent_scheduler as stock
from neutron_lib import exceptions
from neutron_lib.objects import exceptions as object_exceptions
from neutron_lib.plugins import directory
from oslo_config import cfg
from oslo_db import exception as db_exceptions

from ..model.messages.fields import canonical_id
from ..model.sides import AgentMode
from .exceptions import WrongKindOfDhcpAgent
from .feed import blocks
from .placement import agents, capabilities, cloud, new_networks
from .placement.agents import Agent
from .server import reads
from .server.settings import agent_mode

LOG = logging.getLogger(__name__)

#: Another worker has moved or deleted the network first, or its new agent may not have it.
_OVERTAKEN = (exceptions.Conflict, exceptions.NotFound)


class _LegacyFilter(stock.DhcpFilter):
    """Neutron's own rules, restricted to stock DHCP agents and their networks."""

    def filter_agents(self, plugin: Any, context: Any, network: Any) -> dict[str, Any]:
        found: dict[str, Any] = super().filter_agents(plugin, context, network)
        hostable = [agent for agent in found["hostable_agents"] if not agents.is_lsn_agent(agent)]
        if agent_mode() is AgentMode.AGENTLESS:  # Under OVN, it too has networks without an LSN.
            hostable = []
        return found | {
            "hostable_agents": hostable,
            "n_agents": min(found["n_agents"], len(hostable)),
        }

    def bind(
        self, context: Any, chosen: list[Agent], network_id: str, force_scheduling: bool = False
    ) -> None:
        takes_lsn_agent = agents.side_of(context, network_id).takes_lsn_agent
        if not (takes_lsn_agent or agent_mode() is AgentMode.AGENTLESS):
            super().bind(context, chosen, network_id, force_scheduling)


class _ByHandFilter(stock.DhcpFilter):
    """Neutron binds through this when an operator, or a migration, adds a network to an agent."""

    def bind(
        self, context: Any, chosen: list[Agent], network_id: str, force_scheduling: bool = False
    ) -> None:
        for agent in chosen:
            if reason := _objection(context, agent, network_id):
                raise WrongKindOfDhcpAgent(host=agent.host, network=network_id, reason=reason)
        super().bind(context, chosen, network_id, force_scheduling)
        for agent in filter(agents.is_lsn_agent, chosen):
            cloud.records(context).put(network_id, backend=cloud.backend_of(agent))


class LsnScheduler:
    def __init__(self) -> None:
        self.resource_filter = _ByHandFilter()
        self._legacy = stock.AZAwareWeightScheduler()
        self._legacy.resource_filter = _LegacyFilter()
        if not cfg.CONF.network_auto_schedule:
            LOG.warning(
                "Ignoring network_auto_schedule = false: scheduling on events and failover "
                "depend on it, and networks are kept to their own side regardless"
            )
            cfg.CONF.set_override("network_auto_schedule", True)

    def schedule(self, plugin: Any, context: Any, network: Any) -> list[Agent]:
        """Returns the agents that the network was newly bound to."""
        if not agents.side_of(context, network["id"]).takes_lsn_agent:
            return list(self._legacy.schedule(plugin, context, network))
        if agents.hosting(context, network["id"]):
            return []
        chosen = next(iter(_candidates(context, network, capabilities.writers(context))), None)
        if chosen is None:
            where = agents.in_zones(agents.zones_of(network))
            LOG.warning("Network %s has no live LSN agent%s", network["id"], where)
            return []
        return [chosen] if _bind_alone(context, chosen, network["id"]) else []

    def auto_schedule_networks(self, plugin: Any, context: Any, host: str) -> None:
        """An agent that lists its networks first gets the unhosted ones of its side and zone."""
        live = agents.available(context, lsn=True)
        if caller := next((agent for agent in live if agent.host == host), None):
            self._give_to_lsn_agent(plugin, context, caller, capabilities.writers(context, live))
        elif any(agent.host == host for agent in agents.available(context, lsn=False)):
            if agent_mode() is AgentMode.COMBINED and not agents.lsn_agents(context):
                for network in _unhosted_lsn_networks(plugin, context):
                    new_networks.give_up_waiting(context, network)
            self._legacy.auto_schedule_networks(plugin, context, host)
            blocks.sweep(context)

    def _give_to_lsn_agent(
        self, plugin: Any, context: Any, agent: Agent, writers: list[Agent]
    ) -> None:
        if group := capabilities.of(agent).writer_group:
            for writer in (w for w in writers if capabilities.of(w).writer_group == group):
                _hand_over(plugin, context, writer)
        if all(writer is not agent for writer in writers):
            return
        for network in _unhosted_lsn_networks(plugin, context):
            if any(each is agent for each in _candidates(context, network, writers)):
                _bind_alone(context, agent, network["id"])
            elif new_networks.give_up_waiting(context, network):
                for bound in self._legacy.schedule(plugin, context, network):
                    agents.notifier().network_added_to_agent(context, network["id"], bound.host)


def has_successor(context: Any, network_id: str) -> bool:
    """Whether a live agent of the network's own side could take it over from a dead one."""
    if agents.side_of(context, network_id).takes_lsn_agent:
        writers = capabilities.writers(context)
        return bool(writers and _candidates(context, reads.network(context, network_id), writers))
    return bool(agents.available(context, lsn=False))


def _hand_over(plugin: Any, context: Any, writer: Agent) -> None:
    """Give a writer the networks of the other agents of its group, dead and disabled ones too."""
    group = capabilities.of(writer).writer_group
    for other in agents.lsn_agents(context):
        if other.id == writer.id or capabilities.of(other).writer_group != group:
            continue
        for network in plugin.list_networks_on_dhcp_agent(context, other.id)["networks"]:
            with contextlib.suppress(*_OVERTAKEN):
                plugin.remove_network_from_dhcp_agent(
                    context, other.id, network["id"], notify=other.is_active
                )
                plugin.add_network_to_dhcp_agent(context, writer.id, network["id"])


def _candidates(context: Any, network: Any, writers: list[Agent]) -> list[Agent]:
    """An LSN agent needs no L2 agent beside it, so only its zone and its back end matter."""
    in_zones = [agent for agent in writers if agents.is_in_zones(agent, agents.zones_of(network))]
    return capabilities.best_for(context, network["id"], cloud.among(context, network, in_zones))


def _unhosted_lsn_networks(plugin: Any, context: Any) -> list[Any]:
    hosted = network_objects.NetworkDhcpAgentBinding.get_values(context, "network_id")
    unhosted = {*network_objects.Network.get_values(context, "id")} - {*map(canonical_id, hosted)}
    ids = [key for key, side in agents.sides(context, unhosted).items() if side.takes_lsn_agent]
    return list(plugin.get_networks(context, {"id": ids})) if ids else []


def _bind_alone(context: Any, agent: Agent, network_id: str) -> bool:
    """A network's binding indexes are unique, so of two that try this at once, one fails."""
    try:
        network_objects.NetworkDhcpAgentBinding(
            context,
            dhcp_agent_id=agent.id,
            network_id=canonical_id(network_id),
            binding_index=1,
        ).create()
    except (object_exceptions.NeutronDbObjectDuplicateEntry, db_exceptions.DBReferenceError):
        return False
    agents.adopt(context, [network_id])
    cloud.records(context).put(network_id, backend=cloud.backend_of(agent))
    return True


def _objection(context: Any, agent: Agent, network_id: str) -> str | None:
    takes_lsn_agent = agents.side_of(context, network_id).takes_lsn_agent
    if not agents.is_lsn_agent(agent):
        if agent_mode() is AgentMode.AGENTLESS:
            return "DHCP agents are not supported in agentless mode"
        return "an LSN serves it; use neutron-nsx-manage net-rollback" if takes_lsn_agent else None
    if not takes_lsn_agent:
        return "DHCP agents serve it; use neutron-nsx-manage net-migrate"
    network = directory.get_plugin().get_network(context.elevated(), network_id)
    if reason := cloud.objection(context, agent, network):
        return reason
    if agents.hosting(context, network_id, lsn=True):
        return "it has an LSN agent already; take it off that one first"
    if capabilities.is_passive(context, agent):
        return "another agent writes to the same servers, and this one is passive"
    return None
