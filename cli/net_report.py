"""The `net-report` command."""

import argparse
from collections.abc import Sequence
from typing import Any

from .listing import ListCommand
from .lookup import find_network
from .neutron_api import ApiError, NeutronApi
from .output import cell

_SUMMARY = ("network", "name", "type", "can_migrate", "why_not", "unfinished", "warnings")
_DETAIL = ("services", "ports", "unserved", "can_force", "why_not_back")


class NetReport(ListCommand):
    """Show who serves a network, or every network, and whether it can migrate."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("network", nargs="?", metavar="NETWORK", help="an id or a name")
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        api, named = NeutronApi(self.app.options.os_cloud), parsed_args.network is not None
        columns = _SUMMARY + _DETAIL if named else _SUMMARY
        rows = []
        chosen = (
            [find_network(api, parsed_args.network)] if named else self.progress(api.networks())
        )
        for network in chosen:
            try:
                fields = api.report(network) | {"network": network.id, "name": network.name}
            except ApiError as error:
                if named or error.status != 404:  # 404: deleted since it was listed.
                    raise
            else:
                rows.append([fields[column] for column in columns])
        return columns, rows

    def is_too_wide(self, parsed_args: argparse.Namespace) -> bool:
        return parsed_args.network is not None

    def table_cell(self, value: object) -> object:
        return cell(value)
