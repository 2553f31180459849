"""The `net-migrate` and `net-rollback` commands."""

import abc
import argparse
from collections import Counter
from collections.abc import Sequence
from typing import Any

from .. import selection
from ..listing import ListCommand
from ..neutron_api import ApiError, NetworkRef, NeutronApi

_COLUMNS = ("network", "name", "result", "detail")

Report = dict[str, Any]
#: The network's id and name, the result, and any details.
Row = tuple[str, str, str, str]


class _Move(ListCommand):
    wraps_cells = True

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        which = parser.add_mutually_exclusive_group(required=True)
        which.add_argument(
            "networks", nargs="*", default=[], metavar="NETWORK", help="ids or names"
        )
        which.add_argument("--all", action="store_true", help="every network of the other side")
        parser.add_argument("--dry-run", action="store_true", help="only say what would happen")
        selection.add_arguments(parser)
        parser.add_argument(
            "--max-failures",
            type=_count,
            metavar="N",
            help="stop once N moves have failed; refusals do not count (default: never stop)",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        if not parsed_args.all:
            selection.refuse(self, parsed_args, "NETWORK; use --all")
        api = NeutronApi(self.app.options.os_cloud)
        wanted: list[NetworkRef | str] = list(parsed_args.networks)
        if parsed_args.all:
            listed = selection.reports(self, api, parsed_args)
            wanted = [network for network, report in listed if self._is_due(network, report)]
        rows: list[Row] = []
        results: Counter[str] = Counter()
        for each in self.progress(wanted):
            if results["failed"] == parsed_args.max_failures:
                row: Row | None = _not_tried(each)
            else:
                row = self._one(api, each, parsed_args)
            if row:
                rows.append(row)
                results[row[2]] += 1
        self.failed = bool(results.keys() & {"refused", "failed"})
        summary = ", ".join(f"{count} {result}" for result, count in sorted(results.items()))
        self.app.LOG.info("%s", summary or "Nothing to move")
        return _COLUMNS, rows

    def _one(
        self, api: NeutronApi, wanted: NetworkRef | str, arguments: argparse.Namespace
    ) -> Row | None:
        """Move one network. A failure becomes a row, so that the other networks still move."""
        network, report = _as_far_as_known(wanted), None
        try:
            if isinstance(wanted, str):
                network = api.find(wanted)
            else:
                report = api.report(network)  # The listing may be hours old.
                if not self._is_due(network, report):
                    return None
            if not arguments.dry_run:
                report = self._move(api, network, arguments)
                result, notes = "moved", report["unserved"] + self._warnings(report)
            else:
                report = report or api.report(network)
                notes = self._obstacles(report, arguments)
                result = "refused" if notes else "would move"
                notes = notes or self._accepted(report) + self._warnings(report)
        except ApiError as error:
            if arguments.all and error.status == 404:  # Deleted since it was listed.
                return None
            result = "refused" if error.status in (400, 404, 409) else "failed"
            notes = [str(error)]
        return network.id, network.name, result, "; ".join(notes)

    def _warnings(self, report: Report) -> list[str]:
        return list(report["warnings"])

    def _accepted(self, report: Report) -> list[str]:
        """What a move that is not refused would cost."""
        return []

    @abc.abstractmethod
    def _is_due(self, network: NetworkRef, report: Report) -> bool:
        """Whether `--all` includes the network."""

    @abc.abstractmethod
    def _obstacles(self, report: Report, arguments: argparse.Namespace) -> list[str]: ...

    @abc.abstractmethod
    def _move(
        self, api: NeutronApi, network: NetworkRef, arguments: argparse.Namespace
    ) -> Report: ...


def _as_far_as_known(wanted: NetworkRef | str) -> NetworkRef:
    return wanted if isinstance(wanted, NetworkRef) else NetworkRef("", wanted, False)


def _not_tried(wanted: NetworkRef | str) -> Row:
    network = _as_far_as_known(wanted)
    return network.id, network.name, "not tried", "--max-failures was reached"


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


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
        is_suited = report["qualifies"] and (report["can_force"] or not network.external)
        return bool(is_suited and (report["type"] == "agent" or report["unfinished"]))

    def _obstacles(self, report: Report, arguments: argparse.Namespace) -> list[str]:
        return [] if arguments.force and report["can_force"] else list(report["why_not"])

    def _accepted(self, report: Report) -> list[str]:
        return list(report["why_not"])

    def _move(self, api: NeutronApi, network: NetworkRef, arguments: argparse.Namespace) -> Report:
        return api.migrate(network, arguments.force)


class NetRollback(_Move):
    """Move networks from LSNs back to DHCP agents."""

    def _is_due(self, network: NetworkRef, report: Report) -> bool:
        return bool(report["type"] == "lsn" or report["unfinished"])

    def _obstacles(self, report: Report, arguments: argparse.Namespace) -> list[str]:
        return list(report["why_not_back"])

    def _warnings(self, report: Report) -> list[str]:
        """Without those that tell what guests would notice of a migration."""
        return [each for each in report["warnings"] if each not in report["differences"]]

    def _move(self, api: NeutronApi, network: NetworkRef, arguments: argparse.Namespace) -> Report:
        return api.roll_back(network)
