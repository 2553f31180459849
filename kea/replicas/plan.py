"""The changes that take one server from what it holds of a network to what is wanted.

Stale entries go first. Planning sends no write, but it may read the server's classes, and it notes
refusals in the replica. The changes come lazily: once a writer has added a subnet, the later ones
fill it. A report makes none, and so sees only the missing subnet.
"""

import functools
from collections.abc import Iterator, Mapping

from ..desired.reservations import Tables
from ..encoding.records import Identifier, KeaSubnet, Reservation
from . import leases
from .changes import (
    AddSubnet,
    Change,
    DeleteLease,
    DeleteLink,
    DeleteReservation,
    DeleteSubnet,
    FreeAddress,
    MoveSubnet,
    PutReservation,
    UpdateSubnet,
)
from .hosts import Hosts
from .replica import Replica

_Table = Mapping[Identifier, Reservation]

_OPERATORS = "a reservation that is not ours has its MAC or its address"
_STILL_RESERVED = "another port's reservation still has its address"


def changes(replica: Replica, subnets: Mapping[str, KeaSubnet], tables: Tables) -> Iterator[Change]:
    subnets = {key: s for key, s in subnets.items() if s.version == replica.server.version}
    yield from subnet_removals(replica, subnets, tables)
    for subnet_id, held in list(replica.subnets.items()):
        if subnet_id in subnets or subnet_id in tables:
            yield from _removals(subnet_id, held.hosts, tables.get(subnet_id, {}))
    subnets = replica.classes.named_in(subnets, tables)
    if subnets:
        yield from replica.classes.additions()
    replica.obstacles = {key: why for key, why in replica.obstacles.items() if key in subnets}
    for subnet_id, subnet in subnets.items():
        is_new, table = subnet_id not in replica.subnets, tables.get(subnet_id, {})
        yield from _of_subnet(replica, subnet_id, subnet)
        if hosts := replica.hosts(subnet_id):
            if is_new:  # Its leases have outlived it, and a MAC with two gets no offer.
                yield from _removals(subnet_id, hosts, table)
            yield from _additions(subnet_id, hosts, table)
    unwanted = {key: held for key, held in replica.subnets.items() if key not in subnets}
    yield from replica.classes.removals(held.body for held in unwanted.values())
    in_use = {subnet.link for subnet in subnets.values()}
    in_use |= {held.entry.link for key, held in unwanted.items() if key in tables}
    yield from map(DeleteLink, sorted(replica.links - in_use))


def subnet_removals(
    replica: Replica, wanted: Mapping[str, KeaSubnet], tables: Tables
) -> Iterator[Change]:
    """A subnet that is not wanted stays as it is if it has a table."""
    for subnet_id, held in list(replica.subnets.items()):
        subnet = wanted.get(subnet_id)
        if not (subnet.cidr == held.entry.cidr if subnet else subnet_id in tables):
            yield DeleteSubnet(subnet_id, held.entry.cidr)


def _of_subnet(replica: Replica, subnet_id: str, subnet: KeaSubnet) -> Iterator[Change]:
    if (held := replica.subnets.get(subnet_id)) is None:
        if subnet_id not in replica.obstacles:
            yield AddSubnet(subnet_id, subnet)
        return
    if not subnet.is_held_as(held.body):
        yield UpdateSubnet(subnet_id, subnet)
    if held.entry.link != subnet.link:
        yield MoveSubnet(subnet_id, subnet)


def _removals(subnet_id: str, hosts: Hosts, wanted: _Table) -> Iterator[Change]:
    hosts.staying = {}
    for key in sorted(hosts.ours.stale(wanted)):
        held, new = hosts.ours[key], wanted.get(key)
        if new is None or not _keeps_its_addresses(held, new):
            yield DeleteReservation(subnet_id, held, new)
    if hosts.leases:
        known = (*wanted.values(), *hosts.ours.values(), *hosts.theirs.values())
        reserved = {address for each in known for address in each.addresses}
        # Such a lease must go first, or Kea would take the address away from the new guest.
        missing = (each for key, each in wanted.items() if key not in hosts.ours)
        new_ones = (each for each in missing if not hosts.is_taken_by_the_operator(each))
        in_the_way = {address for _, address in leases.blocked(hosts.leases, new_ones, wanted)}
        for address in sorted(hosts.leases.keys() - reserved | in_the_way):
            yield DeleteLease(subnet_id, address)


def _additions(subnet_id: str, hosts: Hosts, wanted: _Table) -> Iterator[Change]:
    ours = hosts.ours
    hosts.refused = {key: why for key, why in hosts.refused.items() if wanted.get(key) == why[0]}
    holders = functools.cache(lambda: {a: e for e in ours.values() for a in e.addresses})
    for key in ours.missing(wanted):
        held, new = ours.get(key), wanted[key]
        if key in hosts.refused:
            continue
        if held and new.is_held_as(held, hosts.refused_options.get(key, {})):
            ours[key] = new
        elif hosts.is_taken_by_the_operator(new):
            hosts.refused[key] = new, _OPERATORS
        elif hosts.is_fresh and any(
            holders().get(address, new).port_id != new.port_id for address in new.addresses
        ):
            hosts.refused[key] = new, _STILL_RESERVED
        else:
            yield PutReservation(subnet_id, new, held)
    current = (each for key, each in ours.items() if wanted.get(key) == each)
    for each, address in leases.blocked(hosts.leases or {}, current, wanted):
        yield FreeAddress(subnet_id, address, each)
    for address in hosts.leased_under_old_keys():
        yield DeleteLease(subnet_id, address, "may be under an earlier file's key")


def _keeps_its_addresses(held: Reservation, new: Reservation) -> bool:
    return held.port_id == new.port_id and {*held.addresses} <= {*new.addresses}
