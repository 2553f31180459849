"""The periodic search for what moves have left behind. It keeps no state of its own."""

import contextlib
import logging
from typing import Any

from neutron_lib import context as neutron_context

from ...db.neutron.ports import DescribedPort
from ...db.side_records import SideRecords
from ...model.sides import Side
from ...rpc.neutron import dhcp_device_id
from ..exceptions import LsnConflict
from ..placement import agents
from ..placement.cloud import CloudReader, read_network
from ..server.database import SeparateDatabase
from . import spare_ports
from .move import Move

LOG = logging.getLogger(__name__)


def collect() -> None:
    """This must not raise, since an exception would end the periodic worker's loop."""
    try:
        suspects = _suspect_networks(neutron_context.get_admin_context())
    except Exception:
        LOG.exception("Could not search for the leftovers of moves")
        return
    for network_id in sorted(suspects):
        try:
            _tidy(neutron_context.get_admin_context(), network_id)
        except Exception:
            LOG.exception("Could not tidy the DHCP ports of network %s", network_id)


def _suspect_networks(context: Any) -> set[str]:
    """The networks that may need tidying. It takes a few statements, however many there are."""
    ports = spare_ports.dhcp_ports()
    sides = agents.sides(context, {port.network_id for port in ports})
    legacy_devices = tuple(dhcp_device_id(a.host, "") for a in CloudReader(context).dhcp_agents)
    return {p.network_id for p in ports if _is_suspect(p, sides[p.network_id], legacy_devices)}


def _is_suspect(port: DescribedPort, side: Side, legacy_devices: tuple[str, ...]) -> bool:
    if spare_ports.deadline_of(port):
        return spare_ports.is_overdue(port) or not spare_ports.is_unclaimed(port)
    if spare_ports.is_unclaimed(port):  # A move may have broken off before it set the deadline.
        return not side.is_on_agents
    return side is Side.LSN and port.device_id.startswith(legacy_devices)


def _tidy(context: Any, network_id: str) -> None:
    if spare_ports.SparePorts(read_network(context, network_id)).needs_tidying():
        # Holding the move keeps out other servers, and a move whose agent is about to claim a port.
        move = Move(SideRecords(SeparateDatabase()), network_id)
        with contextlib.suppress(LsnConflict), move.held():
            spare_ports.SparePorts(read_network(context, network_id)).tidy()
