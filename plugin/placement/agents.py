"""DHCP agents of both kinds, and which kind a network takes."""

from collections.abc import Collection, Mapping
from typing import Any

from neutron.objects import network as network_objects
from neutron_lib import constants
from neutron_lib.plugins import directory
from oslo_config import cfg

from ...db.side_records import SideRecords
from ...model.messages.fields import canonical_id
from ...model.serving import ServiceSettings
from ...model.sides import Side
from ...rpc.neutron import AGENT_BINARY
from ..server import reads
from ..server.database import RequestDatabase
from ..server.settings import new_networks_get_lsns, stores_sides

#: Neutron's agent, as a row or as a versioned object.
Agent = Any


def is_lsn_agent(agent: Agent) -> bool:
    return bool(agent.binary == AGENT_BINARY)


def is_enabled(agent: Agent) -> bool:
    return bool(agent.admin_state_up or cfg.CONF.enable_services_on_agents_with_admin_state_down)


def configurations_of(agent: Agent | None) -> Mapping[str, Any]:
    """What its last heartbeat carried."""
    return directory.get_plugin().get_configuration_dict(agent) if agent else {}


def settings_of(agent: Agent | None) -> ServiceSettings:
    """As much of an LSN agent's configuration as its heartbeat reports."""
    isolated = configurations_of(agent).get("enable_isolated_metadata")
    return ServiceSettings(isolated_metadata=bool(isolated))


@reads.remembered
def network_count(context: Any, agent: Agent) -> int:
    return int(network_objects.NetworkDhcpAgentBinding.count(context, dhcp_agent_id=agent.id))


def zones_of(network: Mapping[str, Any]) -> list[str]:
    """The availability zones that a network's agents must be in. With none, any will do."""
    return list(network.get("availability_zone_hints") or cfg.CONF.default_availability_zones)


def is_in_zones(agent: Agent, zones: Collection[str]) -> bool:
    return not zones or agent.availability_zone in zones


def in_zones(zones: Collection[str]) -> str:
    """A phrase that names the zones, for the end of a message."""
    return f" in the availability zone {' or '.join(zones)}" if zones else ""


def sides(context: Any, network_ids: Collection[str]) -> dict[str, Side]:
    """Each network's side, keyed by the id as it is given."""
    if not stores_sides():
        return dict.fromkeys(network_ids, Side.LSN if new_networks_get_lsns() else Side.LEGACY)
    stored = SideRecords(RequestDatabase(context)).sides(network_ids)
    return {key: stored.get(canonical_id(key), Side.LEGACY) for key in network_ids}


@reads.remembered
def side_of(context: Any, network_id: str) -> Side:
    return sides(context, [network_id])[network_id]


def hosting(context: Any, network_id: str, *, lsn: bool | None = None) -> list[Agent]:
    """The network's agents, of one kind or of both, including dead and disabled ones."""
    return [agent for agent in _bound(context, network_id) if lsn in (None, is_lsn_agent(agent))]


def read_ahead(context: Any, network_ids: Collection[str]) -> None:
    """Within `reads.remembering`: the sides and the agents of these networks, all at once."""
    by_id = {agent.id: agent for agent in registered(context)}
    bound: dict[str, list[Agent]] = {network_id: [] for network_id in network_ids}
    for network_id, agent_id in _bindings(context, network_ids):
        if agent_id in by_id:
            bound[network_id].append(by_id[agent_id])
    reads.remember(context, _bound, bound)
    reads.remember(context, side_of, sides(context, network_ids))


@reads.remembered
def registered(context: Any, **filters: list[Any]) -> list[Agent]:
    """The DHCP agents of both kinds that match, including dead and disabled ones."""
    filters["agent_type"] = [constants.AGENT_TYPE_DHCP]
    return list(directory.get_plugin().get_agent_objects(context, filters=filters))


def lsn_agents(context: Any) -> list[Agent]:
    """Every LSN agent; dead and disabled ones too."""
    return registered(context, binary=[AGENT_BINARY])


def available(context: Any, *, lsn: bool) -> list[Agent]:
    """The live, enabled agents of one kind, the one with the fewest networks first."""
    agents = registered(context, admin_state_up=[True])
    return sorted(
        (agent for agent in agents if agent.is_active and is_lsn_agent(agent) == lsn),
        key=lambda agent: network_count(context, agent),
    )


def legacy(context: Any) -> list[Agent]:
    """Every DHCP agent that is not ours; dead and disabled ones too."""
    return [agent for agent in registered(context) if not is_lsn_agent(agent)]


def dead_dhcp_hosts(context: Any, hosts: Collection[str]) -> list[str]:
    """The hosts among these whose stock DHCP agent is registered, and is dead."""
    return sorted(a.host for a in legacy(context) if a.host in hosts and not a.is_active)


def notifier() -> Any:
    """Neutron's notifier. Called directly, it casts even if `dhcp_agent_notification` is off."""
    return directory.get_plugin().agent_notifiers[constants.AGENT_TYPE_DHCP]


def nudge(context: Any, network_id: str) -> None:
    """Have the hosting DHCP agents read the network again."""
    filters = {"network_id": [network_id], "enable_dhcp": [True]}
    for subnet in directory.get_plugin().get_subnets(context, filters)[:1]:
        notifier().notify(context, {"subnet": subnet}, "subnet.update.end")


def lsn_agents_of(context: Any, network_ids: Collection[str]) -> dict[str, Agent]:
    """Each network's LSN agent. If another scheduler has bound two, it is always the same one."""
    ours = _lsn_agents_by_id(context)
    bindings = sorted(_bindings(context, network_ids))
    return {network_id: ours[agent_id] for network_id, agent_id in bindings if agent_id in ours}


def adopt(context: Any, network_ids: Collection[str]) -> None:
    """Store the side `lsn` for networks that only an LSN agent hosts, as after agentless mode."""
    ours, bindings = _lsn_agents_by_id(context), _bindings(context, network_ids)
    with_ours = {network_id for network_id, agent_id in bindings if agent_id in ours}
    with_others = {network_id for network_id, agent_id in bindings if agent_id not in ours}
    for network_id in with_ours - with_others:
        SideRecords(RequestDatabase(context)).give_to_lsn(network_id)


@reads.remembered
def _bound(context: Any, network_id: str) -> list[Agent]:
    return list(directory.get_plugin().get_dhcp_agents_hosting_networks(context, [network_id]))


def _lsn_agents_by_id(context: Any) -> dict[str, Agent]:
    return {agent.id: agent for agent in lsn_agents(context)}


def _bindings(context: Any, network_ids: Collection[str]) -> list[tuple[str, str]]:
    """Pairs of network id and agent id. A binding made by hand may be in upper case."""
    binding = network_objects.NetworkDhcpAgentBinding
    found = binding.get_objects(context, network_id=list(network_ids))
    return [(canonical_id(each.network_id), each.dhcp_agent_id) for each in found]
