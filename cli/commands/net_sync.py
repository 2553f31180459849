"""The `net-sync` command."""

import argparse
import contextlib
from collections.abc import Sequence
from typing import Any

from ...agent.repairer import Repairer
from ...agent.service import Service
from ...agent.sync.net_sync import DriftCheck
from ...conf.loading import ConfigError
from ...db import schema
from ..listing import ListCommand

_COLUMNS = ("network_id", "store", "difference", "mended")


class NetSync(ListCommand):
    """Compare Neutron, our tables, IPAM and the back end; repair and list what differs."""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("network", nargs="?", help="an id or a name (default: all)")
        parser.add_argument(
            "--dry-run", action="store_true", help="change nothing, and exit 1 if anything differs"
        )
        parser.add_argument(
            "--confirm-deletions",
            action="store_true",
            help="delete all that is held for networks and ports that Neutron lacks",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        service = Service(self.app.conf)
        with contextlib.closing(service.database):
            _connect(service)
            inspector, fence = service.agent.inspector(), service.agent.fence
            check = DriftCheck(
                *(service.neutron, inspector, self.app.LOG.error, self.progress),
                before_write=lambda: fence.renew(fence.clock()),
            )
            outcomes = check.run(
                parsed_args.network,
                None if parsed_args.dry_run else Repairer(service).repair,
                confirm_deletions=parsed_args.confirm_deletions,
            )
        left = sum(not outcome.is_repaired for outcome in outcomes)
        self.failed = bool(left or check.skipped)
        self.app.LOG.info("%d differences mended, %d left", len(outcomes) - left, left)
        return _COLUMNS, outcomes


def _connect(service: Service) -> None:
    if service.database.is_absent_file:  # A file that we made would not be the agent's to write.
        raise ConfigError(f"[database] connection: no agent has made {service.database.name}")
    schema.require_current(service.database)
    service.bus.compare_settings()
    service.agent.cloud.refresh()
