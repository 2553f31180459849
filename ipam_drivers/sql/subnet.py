"""The addresses of one subnet. The primary key is the only lock."""

import dataclasses
import time
from collections.abc import Collection, Iterator
from typing import Any

import netaddr
import sqlalchemy as sa
from oslo_db import exception as oslo_errors

from ...db.database import Database
from ...db.statements import insert_if_absent
from ...db.tables import ipam_address, ipam_subnet
from .. import errors
from ..address_requests import (
    AddressRequest,
    Allocation,
    BulkAddressRequest,
    LowestFreeAddressRequest,
    Owner,
)
from ..contract import IPAMSubnet
from ..subnet_requests import SpecificSubnetRequest
from .search import FreeAddressSearch, sort_key
from .transactions import transact


class SqlSubnet(IPAMSubnet):
    def __init__(
        self, database: Database, details: SpecificSubnetRequest, allocated_at: float
    ) -> None:
        super().__init__(details, allocated_at)
        self._database = database

    def allocate(self, request: AddressRequest) -> str:
        return self.bulk_allocate(BulkAddressRequest((request,)))[0]

    def bulk_allocate(self, request: BulkAddressRequest) -> list[str]:
        return transact(self._database, lambda db: self._allocate_all(db, request))

    def deallocate(self, address: str) -> None:
        statement = sa.delete(ipam_address).where(self._is(address))
        transact(self._database, lambda db: db.execute(statement))

    def set_owner(self, address: str, owner: Owner) -> None:
        statement = sa.update(ipam_address).where(self._is(address)).values(_columns(owner))
        if not transact(self._database, lambda db: db.execute(statement).rowcount):
            raise errors.AddressNotAllocated(address, self.details.subnet_id)

    def list_addresses(self) -> list[Allocation]:
        return transact(self._database, self._list)

    def find_address(self, address: str) -> Allocation | None:
        query = sa.select(ipam_address).where(self._is(address))
        row = transact(self._database, lambda db: db.execute(query).first())
        return _allocation(row) if row else None

    def _list(self, connection: sa.Connection) -> list[Allocation]:
        rows = connection.execute(
            sa.select(ipam_address)
            .where(ipam_address.c.subnet_id == self.details.subnet_id)
            .order_by(ipam_address.c.sort_key)
        ).all()
        if not rows:
            self._require_subnet(connection)
        return list(map(_allocation, rows))

    def _allocate_all(self, connection: sa.Connection, bulk: BulkAddressRequest) -> list[str]:
        search = FreeAddressSearch(connection, self.details.subnet_id, self.details.pool_ranges)
        anywhere, lowest = search.anywhere(), search.lowest_first()
        taken: dict[int, str] = {}
        try:
            for position, request in bulk.in_safe_order(self.details):
                if address := request.fixed_address(self.details):
                    if not self._take(connection, address, request.owner):
                        raise errors.AddressTaken(address, self.details.subnet_id)
                else:
                    free = lowest if isinstance(request, LowestFreeAddressRequest) else anywhere
                    address = self._take_first(
                        connection, free, request.owner, taken.values(), len(bulk.requests)
                    )
                taken[position] = address
        except (errors.AddressTaken, errors.PoolExhausted):
            # Undo explicitly: in neutron-server, the request's transaction may still commit.
            for address in taken.values():
                connection.execute(sa.delete(ipam_address).where(self._is(address)))
            raise
        return [taken[position] for position in sorted(taken)]

    def _take_first(
        self,
        connection: sa.Connection,
        candidates: Iterator[int],
        owner: Owner,
        ours: Collection[str],
        wanted: int,
    ) -> str:
        has_lost = False
        for address in map(self.details.address, candidates):
            if self._take(connection, address, owner):
                return address
            has_lost |= address not in ours
        # A lost INSERT proves that what we read is out of date, and so may hide a free address.
        shortage = errors.PoolContended if has_lost else errors.PoolExhausted
        raise shortage(self.details.subnet_id, self.details.cidr, wanted)

    def _take(self, connection: sa.Connection, address: str, owner: Owner) -> bool:
        row = {
            "subnet_id": self.details.subnet_id,
            "sort_key": _key_of(address),
            "ip_address": address,
            "allocated_at": int(time.time()),
            **_columns(owner),
        }
        try:
            if insert_if_absent(connection, ipam_address, row):
                return True
        except (sa.exc.IntegrityError, oslo_errors.DBReferenceError):
            raise errors.SubnetNotFound(self.details.subnet_id) from None
        self._require_subnet(connection)
        return False

    def _require_subnet(self, connection: sa.Connection) -> None:
        # A locking read, because it sees past the snapshot of a REPEATABLE READ transaction.
        query = sa.select(ipam_subnet.c.id).where(ipam_subnet.c.id == self.details.subnet_id)
        if connection.scalar(query.with_for_update(read=True, key_share=True)) is None:
            raise errors.SubnetNotFound(self.details.subnet_id)

    def _is(self, address: str) -> sa.ColumnElement[bool]:
        address = self.details.canonical(address)
        return sa.and_(
            ipam_address.c.subnet_id == self.details.subnet_id,
            ipam_address.c.sort_key == _key_of(address),
            ipam_address.c.ip_address == address,  # ::1 and 0.0.0.1 have one key.
        )


def _key_of(address: str) -> str:
    return sort_key(int(netaddr.IPAddress(address)))


def _allocation(row: Any) -> Allocation:
    owner = Owner(row.port_id, row.project_id, row.device_id, row.device_owner)
    return Allocation(row.ip_address, owner, row.allocated_at)


def _columns(owner: Owner) -> dict[str, object]:
    # PostgreSQL cannot store NUL, which a tenant can put into device_id.
    return {
        field.name: getattr(owner, field.name).replace("\0", "\ufffd")
        for field in dataclasses.fields(Owner)
    }
