"""Whether a new network goes to an LSN or to DHCP agents."""

from typing import Any

from neutron_lib.callbacks import events, registry, resources

from ...db.side_records import SideRecords
from ...model.sides import AgentMode, Side
from ..feed import blocks
from ..server.database import RequestDatabase
from ..server.settings import agent_mode, is_in_the_pilot, new_networks_get_lsns, runs_ovn
from . import agents, capabilities, cloud
from .cloud import Network


def watch_for_provider_networks() -> None:
    """Only the request shows whether its caller or Neutron has chosen the physical network."""
    registry.subscribe(_note_the_request, resources.NETWORK, events.PRECOMMIT_CREATE)


def _note_the_request(resource: str, event: str, trigger: Any, payload: Any) -> None:
    if new_networks_get_lsns():
        names = [name for _, name in cloud.segments_of(payload.request_body)]
        is_named = all(isinstance(name, str) and name for name in names)
        cloud.records(payload.context).put(payload.resource_id, is_provider=is_named)


def choose_side(context: Any, network: Network) -> None:
    if not new_networks_get_lsns():
        return
    if agent_mode() is AgentMode.COMBINED and not is_in_the_pilot(network["project_id"]):
        return
    # Before the first agent of either kind has started, nothing says who will serve the network.
    must_wait = not (network.get("router:external") or runs_ovn() or agents.registered(context))
    if must_wait or _has_a_taker(context, network):
        SideRecords(RequestDatabase(context)).add(network["id"], Side.LSN)


def give_up_waiting(context: Any, network: Network) -> bool:
    """Leave a network to DHCP agents if it has waited for an LSN agent, and none can serve it."""
    record = cloud.records(context).get(network["id"])
    if agent_mode() is not AgentMode.COMBINED or record is None or record.backend:
        return False
    if agents.side_of(context, network["id"]) is not Side.LSN:
        return False
    if cloud.eligible(context, network, record):
        return False
    SideRecords(RequestDatabase(context)).remove(network["id"])
    blocks.hand_to_dhcp_agents(context, network["id"])
    return True


def _has_a_taker(context: Any, network: Network) -> bool:
    return any(
        capabilities.of(agent).external_networks or not network.get("router:external")
        for agent in cloud.eligible(context, network)
    )
