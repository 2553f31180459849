"""SQL that the three databases spell differently."""

import functools

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite


def insert_if_absent(connection: sa.Connection, table: sa.Table, row: dict[str, object]) -> bool:
    """Return whether the row was inserted. A duplicate leaves the transaction usable.

    On MariaDB, a missing parent row also gives False instead of an exception.
    """
    return connection.execute(_insert(connection.dialect.name, table), row).rowcount == 1


@functools.cache
def _insert(dialect: str, table: sa.Table) -> sa.Insert:
    statement: sa.Insert
    if dialect == "postgresql":
        statement = postgresql.insert(table).on_conflict_do_nothing()
    elif dialect == "sqlite":
        statement = sqlite.insert(table).on_conflict_do_nothing()
    else:
        statement = sa.insert(table).prefix_with("IGNORE")
    return statement.execution_options(preserve_rowcount=True)
