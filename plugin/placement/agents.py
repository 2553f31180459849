"""Neutron's DHCP agents of both kinds, the networks that they host, and each network's side."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from neutron.objects import network as network_objects
from neutron_lib import constants
from neutron_lib.plugins import directory
from oslo_config import cfg

from ...db.side_records import SideRecords
from ...model.messages.fields import canonical_id
from ...model.sides import Side
from ...rpc.neutron import AGENT_BINARY
from ..server.database import RequestDatabase
from ..server.settings import new_networks_get_lsns, stores_sides
from .picture import Agent


def parse(original: Any) -> Agent:
    """From Neutron's row or versioned object."""
    return Agent(
        original.id,
        original.host,
        is_lsn_agent=original.binary == AGENT_BINARY,
        zone=original.availability_zone,
        is_alive=bool(original.is_active),
        admin_state_up=bool(original.admin_state_up),
        configurations=directory.get_plugin().get_configuration_dict(original),
        original=original,
    )


def is_enabled(agent: Agent) -> bool:
    """Whether it goes on serving the networks that it has."""
    return agent.admin_state_up or cfg.CONF.enable_services_on_agents_with_admin_state_down


def registered(context: Any, **filters: list[str]) -> list[Agent]:
    """The agents that match, including dead and disabled ones."""
    filters["agent_type"] = [constants.AGENT_TYPE_DHCP]
    return list(map(parse, directory.get_plugin().get_agent_objects(context, filters=filters)))


def hosting(context: Any, network_ids: Collection[str]) -> defaultdict[str, list[Agent]]:
    """By canonical network id, the agents that are bound to it, in the order of their ids."""
    bindings = network_objects.NetworkDhcpAgentBinding.get_objects(
        context, network_id=list(network_ids)
    )
    rows = {binding.dhcp_agent_id: binding.db_obj.dhcp_agent for binding in bindings}
    by_id = {key: parse(row) for key, row in rows.items() if row}  # It may just have been deleted.
    found = defaultdict(list)
    for binding in sorted(bindings, key=lambda binding: binding.dhcp_agent_id):
        if agent := by_id.get(binding.dhcp_agent_id):
            found[canonical_id(binding.network_id)].append(agent)
    return found


def network_count(context: Any, agent: Agent) -> int:
    return int(network_objects.NetworkDhcpAgentBinding.count(context, dhcp_agent_id=agent.id))


def sides(context: Any, network_ids: Collection[str]) -> dict[str, Side]:
    """Each network's side, keyed by the id as it is given."""
    if not stores_sides():
        return dict.fromkeys(network_ids, Side.LSN if new_networks_get_lsns() else Side.LEGACY)
    stored = SideRecords(RequestDatabase(context)).sides(network_ids)
    return {key: stored.get(canonical_id(key), Side.LEGACY) for key in network_ids}


def adopt(context: Any, network_ids: Collection[str]) -> None:
    """Store the side `lsn` for networks that only an LSN agent hosts, as after agentless mode."""
    for network_id, hosts in hosting(context, network_ids).items():
        if all(agent.is_lsn_agent for agent in hosts):
            SideRecords(RequestDatabase(context)).give_to_lsn(network_id)


def notifier() -> Any:
    """Neutron's notifier. Called directly, it casts even if `dhcp_agent_notification` is off."""
    return directory.get_plugin().agent_notifiers[constants.AGENT_TYPE_DHCP]


def nudge(context: Any, network_id: str) -> None:
    """Have the hosting DHCP agents read the network again."""
    filters = {"network_id": [network_id], "enable_dhcp": [True]}
    for subnet in directory.get_plugin().get_subnets(context, filters)[:1]:
        notifier().notify(context, {"subnet": subnet}, "subnet.update.end")


def lease_durations(dhcp_agents: Collection[Agent]) -> list[int]:
    """Those of these stock agents, or else the server's, which dhcp_agent.ini may override."""
    default = cfg.CONF.dhcp_lease_duration
    return [a.configurations.get("dhcp_lease_duration", default) for a in dhcp_agents] or [default]
