"""`net-report`."""

import argparse
from collections.abc import Sequence
from typing import Any

from cliff import lister

from .app import ManageCommand
from .neutron_api import ApiError, NeutronApi
from .output import cell, write_records

_SUMMARY = ("network", "name", "type", "can_migrate", "why_not", "unfinished", "warnings")
_DETAIL = ("services", "ports", "unserved", "can_force", "why_not_back")


class NetReport(ManageCommand, lister.Lister):
    """Show who serves a network, or every network, and whether it can migrate."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("network", nargs="?", metavar="NETWORK", help="an id or a name")
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        api, named = NeutronApi(self.app.options.os_cloud), parsed_args.network is not None
        columns = _SUMMARY + _DETAIL if named else _SUMMARY
        rows = []
        for network in [api.find(parsed_args.network)] if named else self.progress(api.networks()):
            try:
                fields = api.report(network) | {"network": network.id, "name": network.name}
            except ApiError as error:
                if named or error.status != 404:  # 404: deleted since it was listed.
                    raise
            else:
                rows.append([fields[column] for column in columns])
        return columns, rows

    def produce_output(
        self, parsed_args: argparse.Namespace, column_names: Sequence[str], data: Any
    ) -> int:
        if parsed_args.formatter == "table":
            if parsed_args.network is not None:
                write_records(self.app.stdout, column_names, data, parsed_args.columns)
                return 0
            data = [[cell(value) for value in row] for row in data]
        return super().produce_output(parsed_args, column_names, data)
