"""`ipam-usage`."""

import argparse
import math
from collections.abc import Sequence
from typing import Any

from ..ipam_drivers.subnet_requests import SubnetPool
from ..ipam_drivers.usage import fullest_first
from .ipam_command import IpamCommand


class IpamUsage(IpamCommand):
    """Show how full each subnet and subnet pool is, fullest first."""

    def take_action(self, parsed_args: argparse.Namespace) -> tuple[Sequence[str], list[Any]]:
        rows = [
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
            for usage in fullest_first(self.driver.list_subnets(), self._pools())
        ]
        return ("kind", "id", "cidr", "size", "used", "free", "percent"), rows

    def _pools(self) -> list[SubnetPool]:
        if self.neutron_tables is None:
            return self.driver.list_subnet_pools()
        # A driver is not told when a pool grows or goes.
        prefixes = self.neutron_tables.pool_prefixes()
        return [SubnetPool(pool_id, tuple(cidrs)) for pool_id, cidrs in prefixes.items()]
