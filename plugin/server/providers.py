"""Which networks are an administrator's, by ML2's own ranges of VLANs for members."""

from collections.abc import Collection
from typing import Any

from neutron_lib import constants
from neutron_lib.plugins import directory

from ...db.neutron.provider_networks import TenantVlans, provider_network_ids
from .database import ReadingDatabase


def among(context: Any, network_ids: Collection[str]) -> set[str]:
    return provider_network_ids(ReadingDatabase(context), network_ids, tenant_vlans())


def tenant_vlans() -> TenantVlans:
    manager = directory.get_plugin().type_manager
    # Newer releases of Neutron have renamed the list.
    kinds = getattr(manager, "project_network_types", None) or manager.tenant_network_types
    if constants.TYPE_VLAN not in kinds:
        return {}
    return dict(manager.drivers[constants.TYPE_VLAN].obj.get_network_segment_ranges())
