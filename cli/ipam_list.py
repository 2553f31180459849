"""`ipam-list`."""

import argparse
import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

from cliff import lister

from ..agent.startup import open_ipam
from ..db import schema
from ..db.database import EngineDatabase
from ..ipam_drivers.address_requests import Owner
from ..ipam_drivers.errors import SubnetNotFound
from .app import ManageCommand


class IpamList(ManageCommand, lister.Lister):
    """List the addresses that the IPAM driver holds."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        scope = parser.add_mutually_exclusive_group()
        scope.add_argument("--subnet", metavar="ID", help="only this subnet")
        scope.add_argument("--network", metavar="ID", help="only this network")
        parser.add_argument("--long", action="store_true", help="add the owner's parts as columns")
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> tuple[Sequence[str], list[tuple[str, ...]]]:
        parts = [field.name for field in dataclasses.fields(Owner)] if parsed_args.long else []
        rows: list[tuple[str, ...]] = []
        with contextlib.closing(EngineDatabase(self.app.conf.database.connection)) as database:
            driver = open_ipam(self.app.conf, database)
            schema.require_current(database)
            if parsed_args.subnet:
                subnets = [driver.get_subnet(parsed_args.subnet)]
            else:
                subnets = driver.list_subnets(parsed_args.network)
            for subnet in subnets:
                with contextlib.suppress(SubnetNotFound):  # Deleted since it was listed.
                    for record in subnet.list_addresses():
                        owner = [str(record.owner), *(getattr(record.owner, p) for p in parts)]
                        rows.append((subnet.details.subnet_id, record.ip_address, *owner))
        return ["subnet_id", "ip_address", "owner", *parts], rows
