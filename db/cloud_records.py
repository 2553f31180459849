"""The record of the cloud's generated id."""

import sqlalchemy as sa

from ..model.cloud_id import CloudId
from .database import Database
from .neutron.tables import NeutronTables
from .statements import insert_if_absent
from .tables import cloud

#: The rows: the database's own id, and the one under which its agent last served.
_OWN, _SERVED = 1, 2


class CloudRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def read(self) -> CloudId | None:
        return self._read(_OWN)

    def get(self) -> CloudId:
        """The first use draws it. By then Neutron has made its tables, if this is its database."""
        if found := self.read():
            return found
        row = _row(_OWN, self._generate(is_clone=False))
        self._database.run(lambda db: insert_if_absent(db, cloud, row))
        return self.get()  # Another process may have been faster.

    def replace(self, known: CloudId | None = None) -> CloudId:
        """Make a copied database a cloud of its own, or give it back an id that it has lost."""
        self._database.run(lambda db: db.execute(sa.delete(cloud).where(cloud.c.id == _SERVED)))
        self._put(_OWN, new := known or self._generate(is_clone=True))
        return new

    def served(self) -> CloudId:
        """For a command on an agent's own database, which cannot ask the plugin."""
        own = self.get()
        return (own.is_local and self._read(_SERVED)) or own

    def note_served(self, cloud_id: CloudId) -> None:
        if self.served().value != cloud_id.value:
            self._put(_SERVED, cloud_id)

    def _generate(self, *, is_clone: bool) -> CloudId:
        is_local = not NeutronTables(self._database).exist()
        return CloudId.generate(is_local=is_local, is_clone=is_clone)

    def _read(self, key: int) -> CloudId | None:
        query = sa.select(cloud.c.cloud_id, cloud.c.is_clone).where(cloud.c.id == key)
        row = self._database.run(lambda db: db.execute(query).first())
        return CloudId(row.cloud_id, row.is_clone) if row else None

    def _put(self, key: int, cloud_id: CloudId) -> None:
        row = _row(key, cloud_id)
        update = sa.update(cloud).where(cloud.c.id == key).values(row)
        self._database.run(lambda db: insert_if_absent(db, cloud, row) or db.execute(update))


def _row(key: int, cloud_id: CloudId) -> dict[str, object]:
    return {"id": key, "cloud_id": cloud_id.value, "is_clone": cloud_id.is_clone}
