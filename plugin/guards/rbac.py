"""RBAC policies, which share a network or make it external. ML2 asks no driver about them."""

from typing import Any

from neutron.db.rbac_db_models import ACCESS_EXTERNAL
from neutron_lib import exceptions
from neutron_lib.callbacks import events, registry, resources
from neutron_lib.plugins import directory

from ..placement.cloud import read_network
from . import refusals, rights, served_networks


def watch_policies() -> None:
    """Neutron's subscriber makes a network external and commits, even after another's refusal.

    So ours takes its place, and calls it only for a policy that we accept.
    """
    if not (make_external := getattr(directory.get_plugin(), "_process_ext_policy_create", None)):
        raise SystemExit("The service plugin lsn does not know this Neutron's RBAC policies")

    def before_create(resource: str, event: str, trigger: Any, payload: Any) -> None:
        _check(resource, event, trigger, payload)
        make_external(resource, event, trigger, payload=payload)

    registry.unsubscribe(make_external, resources.RBAC_POLICY, events.BEFORE_CREATE)
    registry.subscribe(before_create, resources.RBAC_POLICY, events.BEFORE_CREATE)
    registry.subscribe(_check, resources.RBAC_POLICY, events.BEFORE_UPDATE)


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
    with refusals.logged():
        if target := payload.request_body.get("target_project"):
            rights.check_sharing(caller, network, target)
        if is_new and policy["action"] == ACCESS_EXTERNAL and not network.is_external:
            served_networks.check_external(network)
