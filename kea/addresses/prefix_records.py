"""Records of the prefixes that each network has on one set of servers."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from ...db.database import Database
from ...db.statements import insert_if_absent
from ...db.tables import served_prefix

_columns = served_prefix.c


class PrefixRecords:
    def __init__(self, database: Database, server_set: str) -> None:
        self._database = database
        self._server_set = server_set

    def read(self) -> dict[str, frozenset[str]]:
        """Prefixes by network id."""
        query = sa.select(_columns.network_id, _columns.cidr)
        query = query.where(_columns.server_set == self._server_set)
        found = defaultdict(set)
        for network_id, cidr in self._database.run(lambda db: db.execute(query).all()):
            found[network_id].add(cidr)
        return {network_id: frozenset(cidrs) for network_id, cidrs in found.items()}

    def write(self, network_id: str, cidrs: Collection[str]) -> None:
        key: dict[str, object] = {"server_set": self._server_set, "network_id": network_id}

        def replace(connection: sa.Connection) -> None:
            connection.execute(sa.delete(served_prefix).filter_by(**key))
            for cidr in sorted(cidrs):
                insert_if_absent(connection, served_prefix, key | {"cidr": cidr})

        self._database.run(replace)
