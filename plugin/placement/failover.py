"""Neutron's failover, in a cloud with two kinds of DHCP agent."""

from collections.abc import Iterable
from typing import Any

from neutron_lib import exceptions
from neutron_lib.callbacks import events, registry, resources
from neutron_lib.plugins import directory

from ...db.side_records import SideRecords
from ...model.resources import RESERVED_DHCP_DEVICE
from ..server.database import RequestDatabase
from .cloud import CloudReader, NetworkReader


def keep_bindings_without_successor() -> None:
    """Neutron unbinds a dead agent's networks if any DHCP agent lives, even of the other kind.

    New ports of an unbound network then get no DHCP block. Neutron asks no scheduler before it
    unbinds, so we extend the filter by which it spares agents that are starting.
    """
    core = directory.get_plugin()
    if not (stock_filter := getattr(core, "_filter_bindings", None)):
        raise SystemExit("The service plugin lsn does not know this Neutron's DHCP failover")

    def with_a_successor(context: Any, bindings: Iterable[Any]) -> list[Any]:
        cloud, down = CloudReader(context), stock_filter(context, bindings)
        return [binding for binding in down if _has_successor(cloud.network(binding.network_id))]

    core._filter_bindings = with_a_successor


def _has_successor(network: NetworkReader) -> bool:
    """Whether a live agent of the network's own side could take it over from a dead one."""
    if not network.side.takes_lsn_agent:
        return any(agent.is_available for agent in network.cloud.dhcp_agents)
    if not any(agent.is_available for agent in network.cloud.lsn_agents):
        return False  # During an outage, this spares a read of every network.
    try:
        return bool(network.choice.agents)
    except exceptions.NetworkNotFound:
        return False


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
        if CloudReader(context).dead_dhcp_hosts([host]):
            SideRecords(RequestDatabase(context)).add_legacy_host(after["network_id"], host)
