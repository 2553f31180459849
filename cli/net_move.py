"""The `net-migrate` and `net-rollback` commands."""

import abc
import argparse
from collections import Counter
from collections.abc import Sequence
from typing import Any

from .listing import ListCommand
from .lookup import find_network
from .neutron_api import ApiError, NetworkRef, NeutronApi
from .output import cell

_COLUMNS = ("network", "name", "result", "detail")

Report = dict[str, Any]
#: The network's id and name, the result, and any details.
Row = tuple[str, str, str, str]


class _Move(ListCommand):
    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        which = parser.add_mutually_exclusive_group(required=True)
        which.add_argument(
            "networks", nargs="*", default=[], metavar="NETWORK", help="ids or names"
        )
        which.add_argument("--all", action="store_true", help="every network of the other side")
        parser.add_argument("--dry-run", action="store_true", help="only say what would happen")
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        api = NeutronApi(self.app.options.os_cloud)
        wanted: list[NetworkRef | str] = [*(parsed_args.networks or api.networks())]
        rows = [row for each in self.progress(wanted) if (row := self._one(api, each, parsed_args))]
        results = Counter(result for _, _, result, _ in rows)
        self.failed = bool(results.keys() & {"refused", "failed"})
        summary = ", ".join(f"{count} {result}" for result, count in sorted(results.items()))
        self.app.LOG.info("%s", summary or "Nothing to move")
        return _COLUMNS, rows

    def table_cell(self, value: object) -> object:
        return cell(value)

    def _one(
        self, api: NeutronApi, wanted: NetworkRef | str, arguments: argparse.Namespace
    ) -> Row | None:
        """Move one network. A failure becomes a row, so that the other networks still move."""
        network = wanted if isinstance(wanted, NetworkRef) else NetworkRef("", wanted, False)
        try:
            if isinstance(wanted, str):
                network = find_network(api, wanted)
            elif not self._is_due(network, api.report(network)):
                return None
            if not arguments.dry_run:
                report = self._move(api, network, arguments)
                result, notes = "moved", report["unserved"] + report["warnings"]
            else:
                report = api.report(network)
                notes = self._obstacles(report, arguments)
                result, notes = ("refused", notes) if notes else ("would move", report["warnings"])
        except ApiError as error:
            if arguments.all and error.status == 404:  # Deleted since it was listed.
                return None
            result = "refused" if error.status in (400, 404, 409) else "failed"
            notes = [str(error)]
        return network.id, network.name, result, "; ".join(notes)

    @abc.abstractmethod
    def _is_due(self, network: NetworkRef, report: Report) -> bool:
        """Whether `--all` includes the network."""

    @abc.abstractmethod
    def _obstacles(self, report: Report, arguments: argparse.Namespace) -> list[str]: ...

    @abc.abstractmethod
    def _move(
        self, api: NeutronApi, network: NetworkRef, arguments: argparse.Namespace
    ) -> Report: ...


class NetMigrate(_Move):
    """Move networks from DHCP agents to LSNs, while their guests keep running."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "--force",
            action="store_true",
            help="even if guests lose something, or a DHCP agent of the network is dead",
        )
        return parser

    def _is_due(self, network: NetworkRef, report: Report) -> bool:
        is_suited = report.get("qualifies", True) and (report["can_force"] or not network.external)
        return bool(is_suited and (report["type"] == "agent" or report["unfinished"]))

    def _obstacles(self, report: Report, arguments: argparse.Namespace) -> list[str]:
        return [] if arguments.force and report["can_force"] else list(report["why_not"])

    def _move(self, api: NeutronApi, network: NetworkRef, arguments: argparse.Namespace) -> Report:
        return api.migrate(network, arguments.force)


class NetRollback(_Move):
    """Move networks from LSNs back to DHCP agents."""

    def _is_due(self, network: NetworkRef, report: Report) -> bool:
        return bool(report["type"] == "lsn" or report["unfinished"])

    def _obstacles(self, report: Report, arguments: argparse.Namespace) -> list[str]:
        return list(report["why_not_back"])

    def _move(self, api: NeutronApi, network: NetworkRef, arguments: argparse.Namespace) -> Report:
        return api.roll_back(network)
