"""Storing whether a new network goes to an LSN or to DHCP agents."""

from typing import Any

from neutron_lib.callbacks import events, registry, resources

from ...db.side_records import SideRecords
from ...model.resources import Network
from ...model.sides import AgentMode, Side
from ...model.snapshot import Snapshot
from ..server import snapshots
from ..server.database import RequestDatabase
from ..server.settings import agent_mode, is_in_the_pilot, new_networks_get_lsns, runs_ovn
from . import decision
from .cloud import NetworkReader, records
from .picture import CloudPicture


def watch_for_provider_networks() -> None:
    """Only the request shows whether its caller or Neutron has chosen the physical network."""
    registry.subscribe(_note_the_request, resources.NETWORK, events.PRECOMMIT_CREATE)


def _note_the_request(resource: str, event: str, trigger: Any, payload: Any) -> None:
    if new_networks_get_lsns():
        names = [name for _, name in snapshots.segments_of(payload.request_body)]
        is_named = all(isinstance(name, str) and name for name in names)
        records(payload.context).put(payload.resource_id, is_provider=is_named)


def choose_side(network: NetworkReader) -> None:
    if not new_networks_get_lsns():
        return
    if agent_mode() is AgentMode.COMBINED and not is_in_the_pilot(network.body["project_id"]):
        return
    # A new network has no agents or ports to read. Writers and loads do not affect its side.
    network.side, network.hosting, network.snapshot = Side.LSN, [], Snapshot(Network(network.id))
    cloud = CloudPicture(network.cloud.agents, agent_mode(), runs_ovn())
    if decision.starts_on_an_lsn(cloud, network.picture):
        SideRecords(RequestDatabase(network.context)).add(network.id, Side.LSN)


def waits_in_vain(network: NetworkReader) -> bool:
    """Whether it has waited for its first LSN agent, and none that has registered can serve it."""
    if agent_mode() is not AgentMode.COMBINED or network.record is None or network.record.backend:
        return False
    return network.side is Side.LSN and not network.choice.eligible
