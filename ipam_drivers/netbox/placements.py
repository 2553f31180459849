"""Which store, NetBox or SQL, holds each subnet. Kept in SQL, to be readable if NetBox is down."""

from enum import StrEnum

import sqlalchemy as sa

from ...db.database import Database
from ...db.statements import insert_if_absent
from ...db.tables import ipam_placement as table
from ..sql.transactions import transact
from ..subnet_requests import SubnetRequest


class Place(StrEnum):
    SQL = "sql"
    NETBOX = "netbox"
    #: In NetBox, and being removed. An allocation that sees this state deletes its new address.
    LEAVING = "leaving"


class Placements:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, subnet_id: str) -> Place | None:
        query = sa.select(table.c.store).where(table.c.subnet_id == subnet_id)
        store = transact(self._database, lambda db: db.scalar(query))
        return Place(store) if store else None

    def on(self, network_id: str | None) -> dict[str, Place]:
        """The store of each of a network's subnets, by subnet id. None means every network."""
        query = sa.select(table.c.subnet_id, table.c.store)
        if network_id is not None:
            query = query.where(table.c.network_id == network_id)
        rows = transact(self._database, lambda db: db.execute(query).all())
        return {row.subnet_id: Place(row.store) for row in rows}

    def add(self, subnet: SubnetRequest, place: Place) -> None:
        """Record the subnet's store, unless one is already recorded."""
        row: dict[str, object] = {
            "subnet_id": subnet.subnet_id,
            "network_id": subnet.network_id,
            "store": place.value,
        }
        transact(self._database, lambda db: insert_if_absent(db, table, row))

    def change(self, subnet_id: str, place: Place) -> None:
        statement = sa.update(table).where(table.c.subnet_id == subnet_id).values(store=place.value)
        transact(self._database, lambda db: db.execute(statement))

    def set_network(self, subnet: SubnetRequest) -> None:
        statement = sa.update(table).where(table.c.subnet_id == subnet.subnet_id)
        statement = statement.values(network_id=subnet.network_id)
        transact(self._database, lambda db: db.execute(statement))

    def forget(self, subnet_id: str) -> None:
        statement = sa.delete(table).where(table.c.subnet_id == subnet_id)
        transact(self._database, lambda db: db.execute(statement))
