"""Remembering the dead DHCP agents that networks were taken off."""

from typing import Any

from neutron_lib.callbacks import events, registry, resources

from ..db.side_records import SideRecords
from ..model.resources import RESERVED_DHCP_DEVICE
from . import agents
from .database import RequestDatabase


def watch_for_failovers() -> None:
    """A dead agent's dnsmasq may live on. Once the agent is unbound, only our record shows that."""
    registry.subscribe(_after_port_update, resources.PORT, events.AFTER_UPDATE)


def _after_port_update(resource: str, event: str, trigger: Any, payload: Any) -> None:
    before, after = payload.states[0] or {}, payload.latest_state
    if (
        after["device_id"] == RESERVED_DHCP_DEVICE
        and before.get("device_id") != RESERVED_DHCP_DEVICE
    ):
        context, host = payload.context.elevated(), before.get("binding:host_id") or ""
        if agents.dead_dhcp_hosts(context, [host]):
            SideRecords(RequestDatabase(context)).add_legacy_host(after["network_id"], host)
