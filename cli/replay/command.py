"""The `replay` command."""

import argparse
import ipaddress
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...model.messages.fields import MalformedPayload
from ..listing import ListCommand
from .player import NetworkResult, play
from .recording import Message, read_recording

_COLUMNS = ("network", "name", "lsn", "subnet", "options", "hosts", "metadata", "unserved")


class Replay(ListCommand):
    """Run the agent on recorded bus traffic, against the simulator, and show the LSNs."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("file", type=Path, metavar="FILE", help="one JSON event a line")
        parser.add_argument(
            "--nsx-version",
            choices=("4.1", "4.2"),
            default="4.1",
            help="the simulator's dialect (default: %(default)s)",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        def warn(message: Message, error: MalformedPayload) -> None:
            place = f"{parsed_args.file}, line {message.line}"
            self.app.LOG.warning("%s: malformed %s: %s", place, message.method, error)

        messages = read_recording(parsed_args.file)
        results = play(messages, self.app.conf, parsed_args.nsx_version, warn)
        return _COLUMNS, [_row(result) for result in results]

    def is_too_wide(self, parsed_args: argparse.Namespace) -> bool:
        return True


def _row(result: NetworkResult) -> tuple[object, ...]:
    lsn = result.lsn
    held = next((held for held in lsn.ports if held.plugged), None) if lsn else None
    options: dict[str, str] = {}
    hosts, metadata = [], []
    if lsn and held and held.dhcp and lsn.dhcp_enabled:
        options = dict(held.dhcp.options)
        hosts = [{"ip_address": ip, "mac_address": mac} for mac, ip in held.dhcp.hosts.items()]
    if lsn and held and held.metadata_hosts and lsn.proxy and lsn.proxy.enabled:
        metadata = [
            {"ip_address": ip, "instance_id": who.instance_id, "tenant_id": who.project_id}
            for ip, who in held.metadata_hosts.items()
        ]
    return (
        result.id,
        result.name,
        lsn.lsn_id if lsn else None,
        held.port.spec.cidr if held else None,
        options,
        _by_address(hosts),
        _by_address(metadata),
        result.unserved,
    )


def _by_address(entries: list[dict[str, str]]) -> list[dict[str, str]]:
    return sorted(entries, key=lambda entry: ipaddress.ip_address(entry["ip_address"]))
