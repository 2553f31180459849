"""`network_scheduler_driver`: each network goes only to agents of its own side.

This binds networks to agents. `placement.decision` says which LSN agent gets a network, and why.
"""

import contextlib
import logging
from typing import Any

from neutron.objects import network as network_objects
from neutron.scheduler import dhcp_agent_scheduler as stock
from neutron_lib import exceptions
from neutron_lib.objects import exceptions as object_exceptions
from oslo_config import cfg
from oslo_db import exception as db_exceptions

from ..db.side_records import SideRecords
from ..model.messages.fields import canonical_id
from ..model.sides import AgentMode
from ..rpc.neutron import AGENT_BINARY
from .exceptions import WrongKindOfDhcpAgent
from .feed import blocks
from .placement import agents, decision, new_networks
from .placement.cloud import CloudReader, NetworkReader, read_network, records
from .placement.picture import Agent
from .server.database import RequestDatabase
from .server.settings import agent_mode

LOG = logging.getLogger(__name__)

#: Another worker has moved or deleted the network first, or its new agent may not have it.
_OVERTAKEN = (exceptions.Conflict, exceptions.NotFound)


class _LegacyFilter(stock.DhcpFilter):
    """Neutron's own rules, restricted to stock DHCP agents and their networks."""

    def filter_agents(self, plugin: Any, context: Any, network: Any) -> dict[str, Any]:
        found: dict[str, Any] = super().filter_agents(plugin, context, network)
        hostable = [agent for agent in found["hostable_agents"] if agent.binary != AGENT_BINARY]
        if agent_mode() is AgentMode.AGENTLESS:  # Under OVN, it too has networks without an LSN.
            hostable = []
        return found | {
            "hostable_agents": hostable,
            "n_agents": min(found["n_agents"], len(hostable)),
        }

    def bind(
        self, context: Any, chosen: list[Any], network_id: str, force_scheduling: bool = False
    ) -> None:
        takes_lsn_agent = read_network(context, network_id).side.takes_lsn_agent
        if not (takes_lsn_agent or agent_mode() is AgentMode.AGENTLESS):
            super().bind(context, chosen, network_id, force_scheduling)


class _ByHandFilter(stock.DhcpFilter):
    """Neutron binds through this when an operator, or a migration, adds a network to an agent."""

    def bind(
        self, context: Any, chosen: list[Any], network_id: str, force_scheduling: bool = False
    ) -> None:
        network, parsed = read_network(context.elevated(), network_id), [*map(agents.parse, chosen)]
        for agent in parsed:
            if reason := decision.objection(network.cloud.picture, network.picture, agent):
                raise WrongKindOfDhcpAgent(host=agent.host, network=network_id, reason=reason)
        super().bind(context, chosen, network_id, force_scheduling)
        for agent in parsed:
            if agent.is_lsn_agent:
                records(context).put(network_id, backend=agent.backend)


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

    def schedule(self, plugin: Any, context: Any, body: Any) -> list[Any]:
        """Returns Neutron's objects of the agents that the network was newly bound to."""
        network = read_network(context, body["id"], body)
        if not network.side.takes_lsn_agent:
            return list(self._legacy.schedule(plugin, context, body))
        if network.hosting:
            return []
        if (agent := network.choice.best) is None:
            _warn_of_no_agent(network)
            return []
        return [agent.original] if _bind_if_unhosted(network, agent) else []

    def auto_schedule_networks(self, plugin: Any, context: Any, host: str) -> None:
        """An agent that lists its networks first gets the unhosted ones of its side and zone."""
        cloud = CloudReader(context)
        caller = next((a for a in cloud.agents if a.host == host and a.is_available), None)
        if caller and caller.is_lsn_agent:
            self._give_to_lsn_agent(plugin, cloud, caller)
        elif caller:
            if agent_mode() is AgentMode.COMBINED and not cloud.lsn_agents:
                for network in filter(new_networks.waits_in_vain, _unhosted(plugin, cloud)):
                    _leave_to_dhcp_agents(network)
            self._legacy.auto_schedule_networks(plugin, context, host)
            blocks.sweep(context)

    def _give_to_lsn_agent(self, plugin: Any, cloud: CloudReader, agent: Agent) -> None:
        if writer := cloud.writer_for(agent):
            _hand_over(plugin, cloud, writer)
        if agent.capabilities.writer_group and writer is not agent:
            return
        for network in _unhosted(plugin, cloud):
            if agent in network.choice.agents:
                _bind_if_unhosted(network, agent)
            elif new_networks.waits_in_vain(network):
                _leave_to_dhcp_agents(network)
                for bound in self._legacy.schedule(plugin, cloud.context, network.body):
                    agents.notifier().network_added_to_agent(cloud.context, network.id, bound.host)


def _warn_of_no_agent(network: NetworkReader) -> None:
    why = "".join(
        f"; {agent.host}: {decision.in_words(reasons[0], network.picture)}"
        for agent, reasons in network.choice.refused.items()
    )
    LOG.warning("Network %s has no live LSN agent%s%s", network.id, network.in_its_zones, why)


def _hand_over(plugin: Any, cloud: CloudReader, writer: Agent) -> None:
    """Give a writer the networks of the other agents of its group, dead and disabled ones too."""
    context = cloud.context
    for other in (peer for peer in cloud.peers_of(writer) if peer is not writer):
        for network in plugin.list_networks_on_dhcp_agent(context, other.id)["networks"]:
            with contextlib.suppress(*_OVERTAKEN):
                plugin.remove_network_from_dhcp_agent(
                    context, other.id, network["id"], notify=other.is_alive
                )
                plugin.add_network_to_dhcp_agent(context, writer.id, network["id"])


def _unhosted(plugin: Any, cloud: CloudReader) -> list[NetworkReader]:
    """The networks that wait for an LSN agent."""
    context = cloud.context
    hosted = network_objects.NetworkDhcpAgentBinding.get_values(context, "network_id")
    unhosted = {*network_objects.Network.get_values(context, "id")} - {*map(canonical_id, hosted)}
    ids = [key for key, side in agents.sides(context, unhosted).items() if side.takes_lsn_agent]
    bodies = plugin.get_networks(context, {"id": ids}) if ids else ()
    return [cloud.network(body["id"], body) for body in bodies]


def _leave_to_dhcp_agents(network: NetworkReader) -> None:
    SideRecords(RequestDatabase(network.context)).remove(network.id)
    blocks.hand_to_dhcp_agents(network.context, network.id)


def _bind_if_unhosted(network: NetworkReader, agent: Agent) -> bool:
    """A network's binding indexes are unique, so of two that try this at once, one fails."""
    try:
        network_objects.NetworkDhcpAgentBinding(
            network.context, dhcp_agent_id=agent.id, network_id=network.id, binding_index=1
        ).create()
    except (object_exceptions.NeutronDbObjectDuplicateEntry, db_exceptions.DBReferenceError):
        return False
    agents.adopt(network.context, [network.id])
    records(network.context).put(network.id, backend=agent.backend)
    return True
