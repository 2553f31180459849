"""The `ipam-usage` command."""

import argparse
import math
from collections.abc import Sequence
from typing import Any

from ...ipam_drivers.subnet_requests import SubnetPool
from ...ipam_drivers.usage import fullest_first
from ..ipam_command import IpamCommand


class IpamUsage(IpamCommand):
    """Show how full each subnet and subnet pool is, fullest first."""

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        subnets, tables = self.driver.list_subnets(), self.neutron_tables
        if tables and (unknown := tables.subnet_ids() - {s.details.subnet_id for s in subnets}):
            self.app.LOG.warning("%d subnets are not in the driver; run ipam-sync", len(unknown))
        rows: list[Any] = [
            (
                usage.kind,
                usage.id,
                " ".join(usage.prefixes),
                usage.size,
                usage.used,
                usage.free,
                # Rounded down, so that 100 means full.
                None if usage.share is None else math.floor(usage.share * 1000) / 10,
            )
            for usage in fullest_first(subnets, self._pools())
        ]
        rows += [
            ("adopted, unused", subnet.details.subnet_id, address, None, 1, None, None)
            for subnet in subnets
            for address in subnet.list_unused_adopted()
        ]
        return ("kind", "id", "cidr", "size", "used", "free", "percent"), rows

    def _pools(self) -> dict[SubnetPool, tuple[str, ...]]:
        tables = self.neutron_tables
        if tables is None:
            return dict.fromkeys(self.driver.list_subnet_pools(), ())
        # Prefer Neutron's tables: drivers are not notified when a subnet pool grows or is deleted.
        return {
            SubnetPool(pool_id, tuple(prefixes)): tables.cidrs_in_pool(pool_id)
            for pool_id, prefixes in tables.pool_prefixes().items()
        }
