"""RBAC policies, which share a network or make it external. ML2 asks no driver about them."""

from typing import Any

from neutron.db.rbac_db_models import ACCESS_EXTERNAL
from neutron.objects import network as network_objects
from neutron_lib import exceptions
from neutron_lib.callbacks import events, priority_group, registry, resources
from neutron_lib.plugins import directory

from ..placement.cloud import read_network
from . import rights, served_networks


def watch_policies() -> None:
    before_neutron = priority_group.PRIORITY_DEFAULT - 1
    for event in (events.BEFORE_CREATE, events.BEFORE_UPDATE):
        registry.subscribe(_check, resources.RBAC_POLICY, event, before_neutron)
    registry.subscribe(_undo_external, resources.RBAC_POLICY, events.ABORT_CREATE)


def _check(resource: str, event: str, trigger: Any, payload: Any) -> None:
    if payload.metadata["object_type"] != "network":
        return
    caller, is_new = payload.context, event == events.BEFORE_CREATE
    policy = payload.request_body if is_new else payload.states[0]
    try:
        body = directory.get_plugin().get_network(caller, policy["object_id"])
    except exceptions.NetworkNotFound:
        return
    if not (caller.is_admin or caller.project_id == body["project_id"]):
        return  # Neutron refuses it, and our reasons would reveal another project's ports.
    network = read_network(caller.elevated(), body["id"], body)
    turns_external = is_new and policy["action"] == ACCESS_EXTERNAL and not network.is_external
    payload.metadata["lsn_turns_external"] = turns_external
    if target := payload.request_body.get("target_project"):
        rights.check_sharing(caller, network, target)
    if turns_external:
        served_networks.check_external(network)


def _undo_external(resource: str, event: str, trigger: Any, payload: Any) -> None:
    """Neutron's own subscriber makes the network external and commits, even after a refusal.

    Until this undoes that, an LSN with guests goes on serving, and no project gains access.
    """
    if not payload.metadata.get("lsn_turns_external"):
        return
    context, network_id = payload.context.elevated(), payload.request_body["object_id"]
    # Another request may have made it external meanwhile, with a policy that was accepted.
    if not network_objects.NetworkRBAC.count(context, object_id=network_id, action=ACCESS_EXTERNAL):
        changes = {"network": {"router:external": False}}
        directory.get_plugin().update_network(context, network_id, changes)
