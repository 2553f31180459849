"""Records of which agent of each writer group may write, held by the database's clock."""

import sqlalchemy as sa

from .database import Database
from .statements import insert_if_absent, now
from .tables import writer

_columns = writer.c
#: The clock has whole seconds, and the holder must stop before another begins.
_MARGIN_SECONDS = 2


class WriterRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def hold(self, writer_group: str, host: str, seconds: int) -> bool:
        """Take or renew the row. False while another host holds it."""

        def take(connection: sa.Connection) -> bool:
            began = now(connection)
            held: dict[str, object] = {
                "host": host,
                "held_until": began + seconds + _MARGIN_SECONDS,
            }
            is_free = sa.or_(_columns.host == host, _columns.held_until <= began)
            update = sa.update(writer).where(_columns.writer_group == writer_group, is_free)
            return connection.execute(update.values(held)).rowcount == 1 or insert_if_absent(
                connection, writer, {"writer_group": writer_group, **held}
            )

        return self._database.run(take)

    def release(self, writer_group: str, host: str) -> None:
        """Free the row at once, if `host` holds it."""
        update = sa.update(writer).where(_columns.writer_group == writer_group)
        update = update.where(_columns.host == host).values(held_until=0)
        self._database.run(lambda db: db.execute(update))

    def holders(self) -> dict[str, str]:
        """The host of each group whose row is held now."""

        def read(connection: sa.Connection) -> dict[str, str]:
            query = sa.select(_columns.writer_group, _columns.host)
            query = query.where(_columns.held_until > now(connection))
            return {row.writer_group: row.host for row in connection.execute(query)}

        return self._database.run(read)

    def was_ever_held(self, writer_group: str) -> bool:
        query = sa.select(_columns.host).where(_columns.writer_group == writer_group)
        return self._database.run(lambda db: db.scalar(query)) is not None
