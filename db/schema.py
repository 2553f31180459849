"""Checking and upgrading the schema."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from . import tables
from .database import Database, DatabaseMisconfigured

#: Separate from Neutron's version table, so that our tables can share Neutron's database.
VERSION_TABLE = "neutron_lsn_alembic_version"


def upgrade(database: Database) -> str:
    """Bring the schema up to date, and return its revision."""
    database.run(_upgrade)
    return _head()


def is_current(database: Database) -> bool:
    return database.run(_known_revision) == _head()


def require_current(database: Database) -> None:
    revision = database.run(_known_revision)
    if revision != _head():
        found = f"revision {revision}" if revision else "no neutron-lsn tables"
        raise DatabaseMisconfigured(
            f"the database has {found}, and revision {_head()} is needed: "
            "run neutron-nsx-manage db-sync"
        )


def _upgrade(connection: sa.Connection) -> None:
    _known_revision(connection)
    # Alembic creates the version table first. If it exists, tables with our names are ours, even
    # after an interrupted run.
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        _refuse_strangers_tables(connection)
    config = _config()
    config.attributes["connection"] = connection
    command.upgrade(config, "head")


def _refuse_strangers_tables(connection: sa.Connection) -> None:
    # A database that dates from Neutron's in-tree NSX plugin has its own lsn and lsn_port.
    taken = sorted(set(tables.metadata.tables) & set(sa.inspect(connection).get_table_names()))
    if taken:
        raise DatabaseMisconfigured(
            f"the database already has tables named {', '.join(taken)}, with no record of "
            "being ours: rename them, and run neutron-nsx-manage db-sync"
        )


def _known_revision(connection: sa.Connection) -> str | None:
    context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
    revision = context.get_current_revision()
    known = {script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()}
    if revision is not None and revision not in known:
        raise DatabaseMisconfigured(
            f"the database has revision {revision}, which a newer neutron-lsn wrote"
        )
    return revision


def _head() -> str:
    return str(ScriptDirectory.from_config(_config()).get_current_head())


def _config() -> Config:
    config = Config()
    location = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", location.replace("%", "%%"))
    return config
