"""What each fork in commands.py finds imported."""

import gc
import importlib

from neutron_lsn.agent import concurrency

concurrency.silence_notices()
for name in (
    "neutron_lsn.cli.app",
    "alembic.command",
    "openstack.connection",
    "oslo_db.sqlalchemy.engines",
    "oslo_messaging._drivers.impl_rabbit",
    "sqlalchemy.dialects.mysql",
    "sqlalchemy.dialects.sqlite",
    "tools.lab.commands",
):
    importlib.import_module(name)
gc.freeze()
