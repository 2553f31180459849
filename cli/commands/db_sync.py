"""The `db-sync` command."""

import argparse
import contextlib

from ...agent.startup import open_database, open_ipam
from ...db import schema
from ...db.database import EngineDatabase
from ...ipam_drivers.errors import BrokenDriver, UnknownDriver
from ..app import ManageCommand


class DbSync(ManageCommand):
    """Create or update the tables, and what the IPAM driver needs in its store."""

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        with contextlib.closing(open_database(self.app.conf)) as database:
            revision = schema.upgrade(database)
            self.app.stdout.write(f"The schema is at revision {revision}.\n")
            for created in self._prepare_driver(database):
                self.app.stdout.write(f"Created {created}.\n")

    def _prepare_driver(self, database: EngineDatabase) -> list[str]:
        try:
            driver = open_ipam(self.app.conf, database)
        except BrokenDriver:
            raise
        except UnknownDriver as error:  # neutron.conf may name a native Neutron IPAM driver.
            self.app.LOG.warning("No IPAM store is prepared: %s", error)
            return []
        return driver.prepare()
