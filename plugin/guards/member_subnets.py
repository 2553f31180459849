"""Which subnets an IPAM driver must keep apart from the company's records, whatever their network.

A member owns a network that an administrator has made for its project, and can add any CIDR to it.
"""

from collections.abc import Mapping
from typing import Any

from neutron import policy

from ...db.member_subnet_records import MemberSubnetRecords
from ...db.neutron.sharing import NeutronSharing
from ..server import snapshots
from ..server.database import RequestDatabase

_RULE_IF_EXTERNAL = "create_network:router:external"
_RULE_IF_PHYSICAL = "create_network:provider:physical_network"


def is_trusted(
    caller: Any, project_id: str, pool_id: str | None, *, is_external: bool, is_physical: bool
) -> bool:
    """True if the caller could have made such a network, or the prefix is from everyone's pool."""
    rules = [_RULE_IF_EXTERNAL] * is_external + [_RULE_IF_PHYSICAL] * is_physical
    target = {"project_id": project_id, "tenant_id": project_id}
    if caller.is_admin or any(policy.check(caller, rule, target) for rule in rules):
        return True
    sharing = NeutronSharing(RequestDatabase(caller))
    return bool(pool_id and sharing.is_everyones_pool(pool_id, caller.project_id))


def note(caller: Any, network: Mapping[str, Any], subnet: Mapping[str, Any]) -> None:
    """For the agent and `ipam-sync`, which see a subnet only after its request."""
    kind = {
        "is_external": bool(network.get("router:external")),
        "is_physical": bool(snapshots.physical_networks_of(network)),
    }
    if any(kind.values()) and not is_trusted(
        caller, network["project_id"], subnet.get("subnetpool_id"), **kind
    ):
        MemberSubnetRecords(RequestDatabase(caller)).add(network["id"], subnet["id"])


def forget(context: Any, network_id: str, subnet_id: str | None = None) -> None:
    MemberSubnetRecords(RequestDatabase(context)).remove(network_id, subnet_id)
