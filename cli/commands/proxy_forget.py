"""The `proxy-forget` command."""

import argparse
from typing import Any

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
        schema.require_current(self.database)
        if not ServerRecords(self.database).forget(parsed_args.socket):
            raise LookupError(
                f"No earlier deadline of {parsed_args.socket!r} is stored. If it is still "
                "among [haproxy] sockets, remove it there and restart the agent first"
            )
        self.app.stdout.write(f"No port waits for {parsed_args.socket} any more.\n")
