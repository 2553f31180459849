"""Neutron's failover, in a cloud with two kinds of DHCP agent."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from neutron_lib import exceptions
from neutron_lib.callbacks import events, registry, resources
from neutron_lib.plugins import directory

from ...db.side_records import SideRecords
from ...model.resources import RESERVED_DHCP_DEVICE
from .. import scheduler
from ..server import reads
from ..server.database import RequestDatabase
from . import agents


def keep_bindings_without_successor() -> None:
    """Neutron unbinds a dead agent's networks if any DHCP agent lives, even of the other kind.

    It makes no port of an unbound network wait for DHCP. It asks no scheduler before it unbinds, so
    we extend the filter by which it spares agents that are starting.
    """
    core = directory.get_plugin()
    if not (stock_filter := getattr(core, "_filter_bindings", None)):
        raise SystemExit("The service plugin lsn does not know this Neutron's DHCP failover")

    def with_a_successor(context: Any, bindings: Iterable[Any]) -> Iterator[Any]:
        with reads.remembering(context):
            for binding in stock_filter(context, bindings):
                with contextlib.suppress(exceptions.NetworkNotFound):
                    if scheduler.has_successor(context, binding.network_id):
                        yield binding

    core._filter_bindings = lambda *arguments: list(with_a_successor(*arguments))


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
