"""Subnets in our own tables."""

import dataclasses
import time
from typing import Any

import sqlalchemy as sa

from ...db.statements import insert_if_absent
from ...db.tables import ipam_subnet, ipam_subnet_pool
from .. import errors
from ..contract import IPAMDriver, IPAMSubnet
from ..subnet_requests import SpecificSubnetRequest, SubnetPool, SubnetRequest, place_in_pool
from .subnet import SqlSubnet
from .transactions import transact

_BY_ID = sa.select(ipam_subnet).where(ipam_subnet.c.id == sa.bindparam("id"))
_DETAILS = [f.name for f in dataclasses.fields(SpecificSubnetRequest) if f.name in ipam_subnet.c]


class NeutronIPAM(IPAMDriver):
    """The reference driver. Many processes on many machines may share its database."""

    transactional = True
    needs_schema = True

    def allocate_subnet(self, request: SubnetRequest) -> IPAMSubnet:
        return transact(self.context.database, lambda db: self._allocate(db, request))

    def get_subnet(self, subnet_id: str) -> IPAMSubnet:
        return transact(self.context.database, lambda db: self._get(db, subnet_id))

    def update_subnet(self, request: SpecificSubnetRequest) -> IPAMSubnet:
        def update(connection: sa.Connection) -> IPAMSubnet:
            statement = sa.update(ipam_subnet).where(ipam_subnet.c.id == request.subnet_id)
            connection.execute(statement.values(_columns(request)))
            return self._get(connection, request.subnet_id)

        return transact(self.context.database, update)

    def remove_subnet(self, subnet_id: str) -> None:
        statement = sa.delete(ipam_subnet).where(ipam_subnet.c.id == subnet_id)
        if not transact(self.context.database, lambda db: db.execute(statement).rowcount):
            raise errors.SubnetNotFound(subnet_id)

    def list_subnets(self, network_id: str | None = None) -> list[IPAMSubnet]:
        query = sa.select(ipam_subnet).order_by(ipam_subnet.c.id)
        if network_id is not None:
            query = query.where(ipam_subnet.c.network_id == network_id)
        rows = transact(self.context.database, lambda db: db.execute(query).all())
        return [self._from_row(row) for row in rows]

    def list_subnet_pools(self) -> list[SubnetPool]:
        query = sa.select(ipam_subnet_pool).order_by(ipam_subnet_pool.c.id)
        rows = transact(self.context.database, lambda db: db.execute(query).all())
        return [SubnetPool(row.id, tuple(row.prefixes)) for row in rows]

    def _allocate(self, connection: sa.Connection, request: SubnetRequest) -> IPAMSubnet:
        if connection.execute(_BY_ID, {"id": request.subnet_id}).first():
            raise errors.SubnetExists(request.subnet_id)
        taken = _lock_pool(connection, self.pool) if self.pool else []
        details = place_in_pool(request, self.pool, taken)
        now = int(time.time())
        row = {"id": details.subnet_id, "allocated_at": now, **_columns(details)}
        if not insert_if_absent(connection, ipam_subnet, row):
            raise errors.SubnetExists(request.subnet_id)
        return SqlSubnet(self.context.database, details, now)

    def _get(self, connection: sa.Connection, subnet_id: str) -> IPAMSubnet:
        row = connection.execute(_BY_ID, {"id": subnet_id}).first()
        if row is None:
            raise errors.SubnetNotFound(subnet_id)
        return self._from_row(row)

    def _from_row(self, row: sa.Row[Any]) -> IPAMSubnet:
        stored = {name: getattr(row, name) for name in _DETAILS}
        details = SpecificSubnetRequest(subnet_id=row.id, **stored)
        return SqlSubnet(self.context.database, details, row.allocated_at)


def _lock_pool(connection: sa.Connection, pool: SubnetPool) -> list[str]:
    """Lock the subnet pool until we commit, and return the CIDRs in use."""
    table = ipam_subnet_pool
    lock = (
        sa.update(table)
        .where(table.c.id == pool.id)
        .values(prefixes=pool.prefixes, generation=table.c.generation + 1)
    )
    if not connection.execute(lock).rowcount:
        insert_if_absent(connection, table, {"id": pool.id, "prefixes": [], "generation": 0})
        connection.execute(lock)
    in_pool = sa.select(ipam_subnet.c.cidr).where(ipam_subnet.c.subnetpool_id == pool.id)
    return list(connection.scalars(in_pool))


def _columns(details: SpecificSubnetRequest) -> dict[str, object]:
    return {name: getattr(details, name) for name in _DETAILS}
