"""How full subnets and subnet pools are."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import netaddr

from .contract import IPAMSubnet
from .errors import SubnetNotFound
from .subnet_requests import SubnetPool


@dataclass(frozen=True)
class Usage:
    """The usage of one subnet or subnet pool, counted in addresses."""

    kind: Literal["subnet", "subnet pool"]
    id: str
    prefixes: tuple[str, ...]
    #: None for a subnet pool whose prefixes are not known.
    size: int | None
    used: int

    @property
    def free(self) -> int | None:
        return None if self.size is None else self.size - self.used

    @property
    def share(self) -> Fraction | None:
        """The fraction in use. A size of zero counts as full."""
        if self.size is None:
            return None
        return Fraction(self.used, self.size) if self.size else Fraction(1)


def fullest_first(
    subnets: Iterable[IPAMSubnet], pools: Mapping[SubnetPool, Iterable[str]]
) -> list[Usage]:
    """The usage of each subnet and subnet pool, fullest first.

    `pools` maps each pool to the CIDRs known to be taken, in addition to those of `subnets`.
    """
    usages = []
    carved = defaultdict(list)
    for subnet in subnets:
        with contextlib.suppress(SubnetNotFound):  # Deleted since it was listed.
            usages.append(_of_subnet(subnet))
            if pool_id := subnet.details.subnetpool_id:
                carved[pool_id].append(subnet.details.cidr)
    carved.pop("prefix_delegation", None)  # Neutron's prefix delegation marker, not a pool.
    for pool, taken in pools.items():
        size, free = (
            netaddr.IPSet(pool.prefixes).size,
            pool.free_prefixes([*taken, *carved.pop(pool.id, [])]),
        )
        usages.append(Usage("subnet pool", pool.id, pool.prefixes, size, size - free.size))
    for pool_id, cidrs in carved.items():
        usages.append(Usage("subnet pool", pool_id, (), None, netaddr.IPSet(cidrs).size))
    return sorted(usages, key=lambda usage: (usage.share is None, -(usage.share or 0), usage.id))


def _of_subnet(subnet: IPAMSubnet) -> Usage:
    """A subnet's usage. Addresses outside the allocation pools do not count."""
    details = subnet.details
    size = sum(last - first + 1 for first, last in details.pool_ranges)
    return Usage("subnet", details.subnet_id, (details.cidr,), size, subnet.count_used())
