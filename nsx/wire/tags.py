"""The tags that tie NSX objects to Neutron's, and that mark them as ours."""

import hashlib
from typing import Any

NETWORK = "n_network_id"
SUBNET = "n_subnet_id"
MAC = "n_mac_address"
SWITCH_NETWORK = "quantum_net_id"
NEUTRON_PORT = "q_port_id"
PROJECT = "os_tid"
DEVICE = "vm_id"
#: Holds the deployment id. We delete no switch or switch port that lacks it.
OWNER = "neutron_lsn"
#: Holds the generated id of the cloud.
CLOUD = "neutron_lsn_cloud"

_LIMIT = 40


def encode(deployment_id: str, values: dict[str, str]) -> list[dict[str, str]]:
    everything = {"quantum": "neutron-lsn", OWNER: deployment_id, **values}
    return [{"scope": scope, "tag": _fitted(tag)} for scope, tag in everything.items() if tag]


def value(resource: dict[str, Any], scope: str) -> str | None:
    found = (tag.get("tag") for tag in resource.get("tags") or () if tag.get("scope") == scope)
    return next(found, None)


def has(resource: dict[str, Any], scope: str, tag: str) -> bool:
    """Whether the resource has exactly this tag. The controller's filter may match loosely."""
    pairs = ((held.get("scope"), held.get("tag")) for held in resource.get("tags") or ())
    return (scope, tag) in pairs


def _fitted(text: str) -> str:
    return text if len(text) <= _LIMIT else hashlib.sha256(text.encode()).hexdigest()[:_LIMIT]
