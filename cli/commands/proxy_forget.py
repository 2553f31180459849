"""The `proxy-forget` command."""

import argparse
import contextlib
from typing import Any

from ...agent.startup import open_database
from ...db import schema
from ...db.server_records import ServerRecords
from ..app import ManageCommand


class ProxyForget(ManageCommand):
    """End the wait for a metadata proxy's old identities, once you have stopped or reloaded it."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("socket", help="as it was written in [haproxy] sockets")
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        with contextlib.closing(open_database(self.app.conf)) as database:
            schema.require_current(database)
            if not ServerRecords(database).forget(parsed_args.socket):
                raise LookupError(
                    f"No earlier deadline of {parsed_args.socket!r} is stored. If it is still "
                    "among [haproxy] sockets, remove it there and restart the agent first"
                )
            self.app.stdout.write(f"No port waits for {parsed_args.socket} any more.\n")
