"""Keeping a port from turning ACTIVE while it may still have its last instance's identity."""

from collections.abc import Mapping
from typing import Any

from neutron.db import provisioning_blocks
from neutron.plugins.ml2 import db as ml2_db
from neutron_lib import constants
from neutron_lib.callbacks import resources

from . import agents, capabilities
from .settings import runs_ovn


def block_if_reattached(context: Any, port: Mapping[str, Any], before: Mapping[str, Any]) -> None:
    """Neutron makes a port wait for DHCP again only if its addresses or its MAC change."""
    is_guest = not port["device_owner"].startswith(constants.DEVICE_OWNER_PREFIXES)
    if not is_guest or port["device_id"] in ("", before["device_id"]) or runs_ovn():
        return
    hosting = agents.hosting(context, port["network_id"], lsn=True)
    if not any(capabilities.of(agent).metadata for agent in hosting):
        return
    if ml2_db.is_dhcp_active_on_any_subnet(context, [f["subnet_id"] for f in port["fixed_ips"]]):
        provisioning_blocks.add_provisioning_component(
            context, port["id"], resources.PORT, provisioning_blocks.DHCP_ENTITY
        )
