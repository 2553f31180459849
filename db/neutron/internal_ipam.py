"""Rebuilding the tables of Neutron's `internal` driver, which go stale while it is not in use."""

import uuid
from dataclasses import dataclass

import sqlalchemy as sa

from . import schema as neutron

_subnets = neutron.table("ipamsubnets", "id neutron_subnet_id")
_pools = neutron.table("ipamallocationpools", "id ipam_subnet_id first_ip last_ip")
_allocations = neutron.table("ipamallocations", "ipam_subnet_id ip_address status")


@dataclass(frozen=True)
class Contents:
    """The contents of the IPAM tables. Each row starts with the Neutron subnet id."""

    subnets: set[tuple[str, ...]]
    pools: set[tuple[str, ...]]
    addresses: set[tuple[str, ...]]


def wanted(db: sa.Connection) -> Contents:
    pools, allocations = neutron.allocation_pools.c, neutron.allocations.c
    return Contents(
        _rows(db, sa.select(neutron.subnets.c.id)),
        _rows(db, sa.select(pools.subnet_id, pools.first_ip, pools.last_ip)),
        _rows(db, sa.select(allocations.subnet_id, allocations.ip_address)),
    )


def present(db: sa.Connection) -> Contents:
    subnets = sa.select(_subnets.c.neutron_subnet_id)
    pools = subnets.add_columns(_pools.c.first_ip, _pools.c.last_ip)
    addresses = subnets.add_columns(_allocations.c.ip_address)
    return Contents(
        _rows(db, subnets),
        _rows(db, pools.where(_pools.c.ipam_subnet_id == _subnets.c.id)),
        _rows(db, addresses.where(_allocations.c.ipam_subnet_id == _subnets.c.id)),
    )


def replace_with(db: sa.Connection, contents: Contents) -> None:
    for table in (_allocations, _pools, _subnets):
        db.execute(sa.delete(table))
    row_id = {subnet_id: str(uuid.uuid4()) for (subnet_id,) in contents.subnets}
    rows: dict[sa.TableClause, list[tuple[str, ...]]] = {
        _subnets: [(ipam_id, subnet_id) for subnet_id, ipam_id in row_id.items()],
        _pools: [(str(uuid.uuid4()), row_id[key], *bounds) for key, *bounds in contents.pools],
        _allocations: [(row_id[key], address, "ALLOCATED") for key, address in contents.addresses],
    }
    for table, values in rows.items():
        if values:
            names = table.c.keys()
            db.execute(sa.insert(table), [dict(zip(names, row, strict=True)) for row in values])


def _rows(db: sa.Connection, query: sa.Executable) -> set[tuple[str, ...]]:
    return {tuple(row) for row in db.execute(query)}
