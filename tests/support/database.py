"""Our tables in a test's database."""

import contextlib
import functools

from neutron_lsn.db import schema
from neutron_lsn.db.database import EngineDatabase


def database_in_memory():
    """With our tables, empty. Copying them is far quicker than running the migrations again."""
    database = EngineDatabase("sqlite://")
    database.run(lambda db: db.connection.driver_connection.deserialize(_migrated()))
    return database


@functools.cache
def _migrated():
    with contextlib.closing(EngineDatabase("sqlite://")) as database:
        schema.upgrade(database)
        return database.run(lambda db: db.connection.driver_connection.serialize())


def empty(database, *tables):
    """Lose their rows. Name a table before those that it refers to."""
    for table in tables:
        database.run(lambda db, table=table: db.execute(table.delete()))
