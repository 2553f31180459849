"""The provisioning block that keeps a port from turning ACTIVE until DHCP is ready for it."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from neutron.db import provisioning_blocks
from neutron.plugins.ml2 import db as ml2_db
from neutron_lib import constants
from neutron_lib.callbacks import resources

from ..db.neutron_ports import Json, NeutronPorts
from ..model.fields import Fields
from ..model.parsing import parse_port
from . import agents, capabilities
from .database import ReadingDatabase
from .settings import runs_ovn

_BLOCK = resources.PORT, provisioning_blocks.DHCP_ENTITY


def block_if_reattached(context: Any, port: Mapping[str, Any], before: Mapping[str, Any]) -> None:
    """The port may still have its last instance's identity.

    Neutron makes a port wait for DHCP again only if its addresses or its MAC change.
    """
    is_guest = not port["device_owner"].startswith(constants.DEVICE_OWNER_PREFIXES)
    if not is_guest or port["device_id"] in ("", before["device_id"]) or runs_ovn():
        return
    hosting = agents.hosting(context, port["network_id"], lsn=True)
    if not any(capabilities.of(agent).metadata for agent in hosting):
        return
    if ml2_db.is_dhcp_active_on_any_subnet(context, [f["subnet_id"] for f in port["fixed_ips"]]):
        provisioning_blocks.add_provisioning_component(context, port["id"], *_BLOCK)


def lift(
    context: Any, versions: Mapping[str, str], read: Callable[[Collection[str]], list[Json]]
) -> list[Json]:
    """As Neutron's `dhcp_ready_on_ports`, but only for the ports that wait, and without sleeping.

    A port without a host cannot turn ACTIVE, yet Neutron would wait 4.5 s for it to get one.
    """
    ports = NeutronPorts(ReadingDatabase(context))
    waiting = ports.waiting(versions)
    bodies = read([port.id for port in waiting]) if waiting else []
    changed = {
        b["id"]: b for b in bodies if parse_port(Fields(b, "port")).version != versions[b["id"]]
    }
    waiting = [port for port in waiting if port.id not in changed]
    if unbound := [port.id for port in waiting if not port.host]:
        for port_id in unbound:
            provisioning_blocks.remove_provisioning_component(context, port_id, *_BLOCK)
        # One of them may have been bound and wired meanwhile, and then only we can finish it.
        waiting += ports.waiting(unbound)
    for port in waiting:
        if port.host:
            provisioning_blocks.provisioning_complete(context, port.id, *_BLOCK)
    return list(changed.values())
