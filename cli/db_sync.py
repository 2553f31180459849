"""`db-sync`."""

import argparse
import contextlib

from ..db import schema
from ..db.database import EngineDatabase
from .app import ManageCommand


class DbSync(ManageCommand):
    """Create the tables, or bring them up to date."""

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        with contextlib.closing(EngineDatabase(self.app.conf.database.connection)) as database:
            revision = schema.upgrade(database)
        self.app.stdout.write(f"The schema is at revision {revision}.\n")
