"""Records of the Kea servers and proxies that agents have used, and of proxies' deadlines."""

import hashlib
from collections.abc import Collection, Mapping

import sqlalchemy as sa

from .database import Database
from .statements import insert_if_absent, now
from .tables import former_reservation, proxied_identity, served_prefix, server

_columns = server.c
_FOR_EVER = 2**40


def digest_of(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:12]


class ServerRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def register(
        self, server_set: str, names: Mapping[str, str], proxies: Collection[str], ttl: int
    ) -> None:
        """Note what the options now say. `names` are by id, and `proxies` are some of those ids.

        What was stored for a set that had any of them passes to this set, whose name may be new.
        """

        def write(db: sa.Connection) -> None:
            in_use = sa.or_(_columns.identity_ttl.is_not(None), _columns.serves_until == 0)
            earlier = sa.select(_columns.server_set).where(_columns.id.in_(names), in_use)
            for old_set in set(db.scalars(earlier)) - {server_set}:
                _rename(db, old_set, server_set)
            began, is_ours = now(db), (_columns.server_set == server_set) | _columns.id.in_(names)
            deadlines = {}
            for row in db.execute(sa.select(server).where(is_ours)).all():
                deadline = row.serves_until
                if row.identity_ttl is not None and (
                    row.id not in proxies or row.identity_ttl != ttl
                ):
                    last = began + row.identity_ttl if row.identity_ttl else _FOR_EVER
                    deadline = max(deadline, last)
                if deadline > began:
                    deadlines[row.id] = row.name, deadline
            db.execute(sa.delete(server).where(is_ours))
            for key in sorted({*names, *deadlines}):
                name, deadline = deadlines.get(key, ("", 0))
                values: dict[str, object] = {"id": key, "name": names.get(key, name)}
                values |= {"server_set": server_set, "serves_until": deadline}
                insert_if_absent(
                    db, server, values | {"identity_ttl": ttl if key in proxies else None}
                )

        self._database.run(write)

    def lingering(self, server_set: str) -> dict[str, int]:
        """By proxy, for how many more seconds it may serve what earlier options gave it."""

        def read(db: sa.Connection) -> dict[str, int]:
            query = sa.select(_columns.name, _columns.serves_until - (began := now(db)))
            query = query.where(_columns.server_set == server_set, _columns.serves_until > began)
            return {name: int(seconds) for name, seconds in db.execute(query)}

        return self._database.run(read)

    def forget(self, name: str) -> bool:
        """Take an operator's word that the proxy is stopped or empty. False if none is awaited."""

        def update(db: sa.Connection) -> bool:
            is_awaited = (_columns.name == name) & (_columns.serves_until > now(db))
            return (
                db.execute(sa.update(server).where(is_awaited).values(serves_until=1)).rowcount > 0
            )

        return self._database.run(update)


def _rename(db: sa.Connection, old_set: str, new_set: str) -> None:
    for table in (served_prefix, proxied_identity, former_reservation, server):
        is_old = table.c.server_set == old_set
        rows = db.execute(sa.select(table).where(is_old)).mappings().all()
        db.execute(sa.delete(table).where(is_old))
        for row in rows:
            insert_if_absent(db, table, {**row, "server_set": new_set})
