"""The provisioning block that keeps a port from turning ACTIVE until its LSN serves it.

Neutron's own block for DHCP is not enough. It is left out while the network has no agent, OVN lifts
it, and a port that gets another instance is not blocked again. So we add one under our own entity.
DHCP agents never lift that, and it must go when they get the network.
"""

import logging
from collections.abc import Callable, Collection, Mapping
from typing import Any

from neutron.db import provisioning_blocks
from neutron.plugins.ml2.common.constants import NO_PBLOCKS_TYPES
from neutron_lib import constants
from neutron_lib import context as neutron_context
from neutron_lib.callbacks import resources
from neutron_lib.db import api as db_api

from ...db.neutron.blocks import NeutronBlocks
from ...db.neutron.ports import Json, NeutronPorts
from ...model.messages.fields import canonical_id
from ...model.resources import Network, Port
from ...model.rules.port_chain import DHCP_BLOCK, LSN_BLOCK, READY_BLOCKS
from ...model.serving import is_left_to_us
from ...model.sides import Side
from ..placement import agents
from ..placement.cloud import NetworkReader, read_network, records
from ..placement.picture import UNKNOWN_AGENT
from ..server import snapshots
from ..server.database import ReadingDatabase, RequestDatabase
from ..server.settings import beside_ovn, runs_ovn
from ..server.snapshots import Body

LOG = logging.getLogger(__name__)

#: No block has this entity, so completing it only has Neutron look whether the port still waits.
_NO_BLOCK = "LSN ready"


def follow(network: NetworkReader, body: Body, before: Body | None = None) -> bool:
    """Inside the transaction that creates or changes the port. True if it now needs `finish`."""
    if before is None and not _can_wait(body):
        return False
    if before is not None and _served_fields(body) == _served_fields(before):
        return False
    if not _waits_for_an_lsn(network):
        return False
    port, blocks = snapshots.port(body), NeutronBlocks(RequestDatabase(network.context))
    lease = _lease_test(network.context, network.id)
    needs_lease = _can_wait(body) and lease(port)
    if before is None:
        must_wait = needs_lease
    else:
        old = snapshots.port(before)
        is_reattached = _can_wait(body) and port.device_id not in ("", old.device_id)
        is_moved = (port.mac_address, {*port.fixed_ips}) != (old.mac_address, {*old.fixed_ips})
        had_lease = _can_wait(before) and lease(old)
        if needs_lease:
            must_wait = is_reattached or is_moved or not had_lease
        else:
            must_wait = is_reattached and _has_identity_without_dhcp(network, port)
        if had_lease and not (needs_lease or must_wait):
            return blocks.remove(blocks.lock([port.id]).values(), [LSN_BLOCK])
    if must_wait:
        blocks.add(blocks.lock([port.id]).values(), LSN_BLOCK)
    return False


def finish(context: Any, port_ids: Collection[str]) -> None:
    """Outside any transaction: have Neutron turn the ports ACTIVE that wait for nothing more.

    A port without a host cannot turn ACTIVE, yet Neutron would wait 4.5 s for it to get one.
    """
    for port_id in NeutronPorts(ReadingDatabase(context)).unfinished(port_ids) if port_ids else ():
        provisioning_blocks.provisioning_complete(context, port_id, resources.PORT, _NO_BLOCK)


def lift(
    context: Any, versions: Mapping[str, str], read: Callable[[Collection[str]], list[Json]]
) -> list[Json]:
    """As Neutron's `dhcp_ready_on_ports`, but only for the ports that wait in the given version.

    Returns those that wait in another one.
    """
    waiting = NeutronPorts(ReadingDatabase(context)).waiting(versions)
    if not waiting:
        return []
    blocks, changed = NeutronBlocks(RequestDatabase(context)), []
    with db_api.CONTEXT_WRITER.using(context):
        # The lock comes first, since MySQL takes its snapshot at the first plain read.
        ready = blocks.lock(waiting)
        for body in read(ready):
            if snapshots.port(body).version != versions[body["id"]]:
                changed.append(body)
                del ready[body["id"]]
        blocks.remove(ready.values(), READY_BLOCKS)
    finish(context, ready)
    return changed


def hand_to_dhcp_agents(context: Any, network_id: str) -> None:
    """Once a network is on DHCP agents, its waiting ports wait for those."""
    blocked = NeutronBlocks(ReadingDatabase(context)).ports_blocked_by(LSN_BLOCK)
    if port_ids := blocked.get(canonical_id(network_id)):
        _hand_over(context, network_id, port_ids)


def sweep(context: Any) -> None:
    """`hand_to_dhcp_agents` for all networks: a server may have died first, or changed its mode."""
    blocked = NeutronBlocks(ReadingDatabase(context)).ports_blocked_by(LSN_BLOCK)
    for network_id, side in agents.sides(context, blocked).items() if blocked else ():
        if side.is_on_agents:
            _hand_over(context, network_id, blocked[network_id])


def sweep_periodically() -> None:
    """This must not raise, since an exception would end the periodic worker's loop."""
    try:
        sweep(neutron_context.get_admin_context())
    except Exception:
        LOG.exception("Could not search for ports that wait for an LSN in vain")


@db_api.retry_db_errors  # type: ignore[untyped-decorator]
def _hand_over(context: Any, network_id: str, port_ids: Collection[str]) -> None:
    blocks, lease = NeutronBlocks(RequestDatabase(context)), _lease_test(context, network_id)
    with db_api.CONTEXT_WRITER.using(context):
        keys = blocks.lock(port_ids)
        bodies = NeutronPorts(RequestDatabase(context)).by_id(keys)
        unserved = [keys[body["id"]] for body in bodies if lease(snapshots.port(body))]
        blocks.remove(keys.values(), READY_BLOCKS)
        blocks.add(unserved, DHCP_BLOCK)
    if unserved and read_network(context, network_id).dhcp_agents:
        agents.nudge(context, network_id)  # They report every port once they have read it again.
    finish(context, keys)


def _can_wait(body: Body) -> bool:
    owner = body["device_owner"]
    return owner not in NO_PBLOCKS_TYPES and not owner.startswith(constants.DEVICE_OWNER_PREFIXES)


def _served_fields(body: Body) -> list[object]:
    names = ["fixed_ips", "mac_address", "device_id", "device_owner"]
    return [
        body.get(name) for name in names + ["binding:vnic_type", "extra_dhcp_opts"] * runs_ovn()
    ]


def _waits_for_an_lsn(network: NetworkReader) -> bool:
    """During a move, Neutron's own block holds the ports as long as a DHCP agent hosts them."""
    return network.side is Side.LSN or not (network.side.is_on_agents or network.dhcp_agents)


def _lease_test(context: Any, network_id: str) -> Callable[[Port], bool]:
    """Tells whether a port of the network needs a DHCP server other than OVN."""
    network = Network(network_id, placement=beside_ovn())
    subnets = records(context).dhcp_subnets([network_id])
    return lambda port: any(
        port.addresses_on(subnet.id) and is_left_to_us(network, port, subnet) for subnet in subnets
    )


def _has_identity_without_dhcp(network: NetworkReader, port: Port) -> bool:
    if runs_ovn() or all(":" in fixed.ip_address for fixed in port.fixed_ips):
        return False
    abilities = network.agent.capabilities
    if network.agent is UNKNOWN_AGENT or not abilities.has_metadata_on_every_link:
        return False
    return abilities.external_networks or not network.is_external
