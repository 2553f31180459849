"""The `db-sync` command."""

import argparse

from ...agent.startup import open_ipam
from ...db import schema
from ...ipam_drivers.errors import BrokenDriver, UnknownDriver
from ..app import ManageCommand


class DbSync(ManageCommand):
    """Create or update the tables, and what the IPAM driver needs in its store."""

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        revision = schema.upgrade(self.database)
        self.app.stdout.write(f"The schema is at revision {revision}.\n")
        for created in self._prepare_driver():
            self.app.stdout.write(f"Created {created}.\n")

    def _prepare_driver(self) -> list[str]:
        try:
            driver = open_ipam(self.app.conf, self.database)
        except BrokenDriver:
            raise
        except UnknownDriver as error:  # neutron.conf may name a native Neutron IPAM driver.
            self.app.LOG.warning("No IPAM store is prepared: %s", error)
            return []
        return driver.prepare()
