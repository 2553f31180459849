"""Telling an administrator's networks from members', outside neutron-server."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from ..database import Database
from .provider_networks import TenantVlans, provider_network_ids
from .schema import table

_vlans = table("ml2_vlan_allocations", "physical_network vlan_id allocated")


class OfflineProviders:
    def __init__(self, database: Database) -> None:
        self._database = database

    def __call__(self, network_ids: Collection[str]) -> set[str]:
        return provider_network_ids(self._database, network_ids, self._tenant_vlans)

    @functools.cached_property
    def _tenant_vlans(self) -> TenantVlans:
        """Only ML2's options name the ranges, but its table has a row for each VLAN in them.

        It also has one for each named VLAN outside them. Those are never free.
        """
        query = sa.select(_vlans).order_by(_vlans.c.physical_network, _vlans.c.vlan_id)
        rows = self._database.run(lambda db: db.execute(query).all())
        ranges = defaultdict(list)
        # Within a run of consecutive VLANs, the id and the position rise together.
        runs = itertools.groupby(
            enumerate(rows), lambda n: (n[1].physical_network, n[1].vlan_id - n[0])
        )
        for (physical_network, _), numbered in runs:
            run = [row for _, row in numbered]
            if not all(row.allocated for row in run):
                ranges[physical_network].append((run[0].vlan_id, run[-1].vlan_id))
        return ranges
