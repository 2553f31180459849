"""Records of the identities that the metadata proxies of one set of servers may hold."""

from collections.abc import Collection
from ipaddress import IPv4Address, IPv4Network
from typing import NamedTuple

import sqlalchemy as sa

from ..db.database import Database
from ..db.statements import insert_if_absent
from ..db.tables import proxied_identity

_columns = proxied_identity.c


class IdentityRecord(NamedTuple):
    address: str
    network_id: str
    #: Of the instance and the project.
    digest: str


class IdentityRecords:
    def __init__(self, database: Database, server_set: str) -> None:
        self._database = database
        self._server_set = server_set
        self._is_ours = _columns.server_set == server_set

    def network_ids(self) -> set[str]:
        query = sa.select(_columns.network_id).where(self._is_ours).distinct()
        return self._database.run(lambda db: set(db.scalars(query)))

    def read(self, network_id: str, cidrs: Collection[str]) -> set[IdentityRecord]:
        """The network's own, and those of any network inside these IPv4 prefixes."""
        columns = sa.select(_columns.address, _columns.network_id, _columns.digest)
        prefixes = map(IPv4Network, cidrs)
        conditions = [_columns.network_id == network_id]
        conditions += (_columns.address.between(int(p[0]), int(p[-1])) for p in prefixes)
        queries = [columns.where(self._is_ours, condition) for condition in conditions]
        rows = self._database.run(lambda db: {row for each in queries for row in db.execute(each)})
        return {IdentityRecord(str(IPv4Address(number)), *rest) for number, *rest in rows}

    def add(self, records: Collection[IdentityRecord]) -> None:
        def insert(connection: sa.Connection) -> None:
            for record in sorted(records):
                insert_if_absent(connection, proxied_identity, self._row(record))

        self._database.run(insert)

    def remove(self, records: Collection[IdentityRecord]) -> None:
        def delete(connection: sa.Connection) -> None:
            for record in sorted(records):
                connection.execute(sa.delete(proxied_identity).filter_by(**self._row(record)))

        self._database.run(delete)

    def _row(self, record: IdentityRecord) -> dict[str, object]:
        number = int(IPv4Address(record.address))
        return record._asdict() | {"server_set": self._server_set, "address": number}
