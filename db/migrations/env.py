"""Alembic's entry point. `db.schema` hands it an open connection."""

from alembic import context

# Alembic loads this file by path, so a relative import would fail.
from neutron_lsn.db.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
