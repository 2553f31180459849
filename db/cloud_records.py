"""The record of the cloud's generated id."""

import sqlalchemy as sa

from ..model.cloud_id import CloudId
from .database import Database
from .neutron_tables import NeutronTables
from .statements import insert_if_absent
from .tables import cloud

_ROW = 1


class CloudRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self) -> CloudId | None:
        query = sa.select(cloud.c.cloud_id, cloud.c.is_clone)
        row = self._database.run(lambda db: db.execute(query).first())
        return CloudId(row.cloud_id, row.is_clone) if row else None

    def get(self) -> CloudId:
        """The first use draws it. By then Neutron has made its tables, if this is its database."""
        while (found := self.read()) is None:
            self._insert(is_clone=False)
        return found

    def replace(self) -> CloudId:
        """Make a copied database a cloud of its own."""
        values = self._insert(is_clone=True)
        self._database.run(lambda db: db.execute(sa.update(cloud).values(values)))
        return self.get()

    def _insert(self, *, is_clone: bool) -> dict[str, object]:
        new = CloudId.generate(is_local=not NeutronTables(self._database).exist())
        row = {"id": _ROW, "cloud_id": new.value, "is_clone": is_clone}
        self._database.run(lambda db: insert_if_absent(db, cloud, row))
        return row
