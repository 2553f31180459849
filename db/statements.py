"""SQL that the three databases spell differently."""

import functools

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

_CLOCKS = {
    "mysql": "UNIX_TIMESTAMP()",
    "mariadb": "UNIX_TIMESTAMP()",
    "postgresql": "EXTRACT(EPOCH FROM clock_timestamp())",
    "sqlite": "strftime('%s', 'now')",
}


def insert_if_absent(connection: sa.Connection, table: sa.Table, row: dict[str, object]) -> bool:
    """Return whether the row was inserted. A duplicate leaves the transaction usable.

    On MariaDB, a missing parent row also gives False instead of an exception.
    """
    return connection.execute(_insert(connection.dialect.name, table), row).rowcount == 1


def now(connection: sa.Connection) -> int:
    """Seconds since the epoch by the database's clock, on which all machines agree."""
    return int(
        connection.exec_driver_sql(f"SELECT {_CLOCKS[connection.dialect.name]}").scalar_one()
    )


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
