"""The `ipam-list` command."""

import argparse
import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

from ..ipam_drivers.address_requests import Owner
from ..ipam_drivers.errors import SubnetNotFound
from ..model.fields import canonical_id
from .ipam_command import IpamCommand


class IpamList(IpamCommand):
    """List the addresses that the IPAM driver holds."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        scope = parser.add_mutually_exclusive_group()
        scope.add_argument("--subnet", type=canonical_id, metavar="ID", help="only this subnet")
        scope.add_argument("--network", type=canonical_id, metavar="ID", help="only this network")
        parser.add_argument("--long", action="store_true", help="add the owner's parts as columns")
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        parts = [field.name for field in dataclasses.fields(Owner)] if parsed_args.long else []
        if parsed_args.subnet:
            subnets = [self.driver.get_subnet(parsed_args.subnet)]
        else:
            subnets = self.driver.list_subnets(parsed_args.network)
        rows = []
        for subnet in subnets:
            with contextlib.suppress(SubnetNotFound):  # Deleted since it was listed.
                for record in subnet.list_addresses():
                    owner = [str(record.owner), *(getattr(record.owner, part) for part in parts)]
                    rows.append((subnet.details.subnet_id, record.ip_address, *owner))
        return ["subnet_id", "ip_address", "owner", *parts], rows
