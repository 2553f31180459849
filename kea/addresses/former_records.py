"""Records of the reservations that one set of Kea servers may still have, but should not."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from ...db.database import Database
from ...db.statements import insert_if_absent
from ...db.tables import former_reservation


class Former(NamedTuple):
    """Without an address, it stands for the subnet itself."""

    network_id: str
    cidr: str
    address: str = ""
    #: Whom the address was reserved for: a kind of identifier, such as hw-address, and its value.
    kind: str = ""
    client: str = ""
    port_id: str = ""

    @property
    def version(self) -> int:
        return 6 if ":" in self.cidr else 4

    @property
    def subnet(self) -> tuple[str, str]:
        return self.network_id, self.cidr


class FormerRecords:
    def __init__(self, database: Database, server_set: str) -> None:
        self._database = database
        self._key: dict[str, object] = {"server_set": server_set}

    def read(self) -> set[Former]:
        query = sa.select(*former_reservation.c[Former._fields]).filter_by(**self._key)
        return self._database.run(lambda db: set(map(Former._make, db.execute(query))))

    def change(self, added: Collection[Former], removed: Collection[Former]) -> None:
        def write(db: sa.Connection) -> None:
            for each in sorted(added):
                insert_if_absent(db, former_reservation, self._key | each._asdict())
            for each in sorted(removed):
                db.execute(sa.delete(former_reservation).filter_by(**self._key, **each._asdict()))

        self._database.run(write)
