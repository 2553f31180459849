"""The reservations and subnets that Neutron lacks, and that a server keeps for now. No I/O."""

from collections.abc import Collection, Mapping

from ...backend.contract import Desired, Mode
from ...model.rules.prefixes import overlap
from ...model.sharded_map import ShardedMap, not_in
from ..desired.reservations import Tables, mac_in
from ..encoding.records import Identifier, Reservation
from .replica import Replica

_Table = Mapping[Identifier, Reservation]


def of_lost_subnets(desired: Desired, replica: Replica, wanted_cidrs: Collection[str]) -> Tables:
    """A subnet stays while it has such guests, unless the network needs its prefix again."""
    return {
        subnet_id: kept
        for subnet_id, held in replica.tables.items()
        if subnet_id not in desired.snapshot.subnets
        and not any(overlap(cidr, replica.cidr_of(subnet_id)) for cidr in wanted_cidrs)
        and (kept := _kept(desired, held, {}))
    }


def added_to(tables: Tables, desired: Desired, replica: Replica, cidrs: Collection[str]) -> Tables:
    """Each server keeps only what it has, so that none is given another's stale entry."""
    result = dict(of_lost_subnets(desired, replica, cidrs))
    for subnet_id, table in tables.items():
        result[subnet_id] = table
        if (hosts := replica.hosts(subnet_id)) and (kept := _kept(desired, hosts.ours, table)):
            result[subnet_id] = more = ShardedMap(table)
            more.update(kept)
    return result


def _kept(desired: Desired, held: _Table, wanted: _Table) -> _Table:
    if desired.mode is not Mode.ACTIVE:
        return {}
    macs = desired.snapshot.index.macs
    lacking = (held[key] for key in not_in(held, wanted) if key not in wanted)
    return {
        each.identifier: each
        for each in lacking
        if each.addresses and mac_in(each.identifier) not in macs
        if all(desired.keeps(address, each.port_id or "") for address in each.addresses)
    }
