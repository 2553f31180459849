"""The `net-report` command."""

import argparse
from collections.abc import Sequence
from typing import Any

from .. import selection
from ..listing import ListCommand
from ..neutron_api import NeutronApi

_SUMMARY = ("network", "name", "type", "can_migrate", "why_not", "unfinished", "warnings")
_DETAIL = ("services", "ports", "unserved", "can_force", "why_not_back")


class NetReport(ListCommand):
    """Show who serves a network, or every network, and whether it can migrate."""

    wraps_cells = True

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("network", nargs="?", metavar="NETWORK", help="an id or a name")
        selection.add_arguments(parser)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        named = parsed_args.network is not None
        if named:
            selection.refuse(self, parsed_args, "NETWORK")
        api = NeutronApi(self.app.options.os_cloud)
        if named:
            network = api.find(parsed_args.network)
            reports = [(network, api.report(network))]
        else:
            reports = selection.reports(self, api, parsed_args)
        columns = _SUMMARY + _DETAIL if named else _SUMMARY
        records = (report | {"network": ref.id, "name": ref.name} for ref, report in reports)
        return columns, [[record[column] for column in columns] for record in records]

    def is_too_wide(self, parsed_args: argparse.Namespace) -> bool:
        return parsed_args.network is not None
