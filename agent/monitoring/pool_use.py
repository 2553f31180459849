"""How full each subnet's allocation pools are, according to the agent's cache."""

import socket
from collections.abc import Mapping
from typing import NamedTuple

from ...model.resources import Port, Subnet
from ..cache.store import NetworkCache

#: Network id, subnet id and CIDR.
Labels = tuple[str, str, str]


class _Count(NamedTuple):
    subnet: Subnet
    holders: Mapping[str, Port]
    size: int
    used: int


class PoolUse:
    def __init__(self, cache: NetworkCache) -> None:
        self._cache = cache
        self._counts: dict[Labels, _Count] = {}

    def measure(self) -> tuple[dict[Labels, int], dict[Labels, int]]:
        """Sizes, and addresses in use. Only the subnets that have changed are counted again."""
        counts = {}
        networks = self._cache.all().values()
        for subnet, index in ((s, n.index) for n in networks for s in n.subnets.values()):
            labels, holders = (subnet.network_id, subnet.id, subnet.cidr), index.holders[subnet.id]
            last = self._counts.get(labels)
            is_current = last and last.subnet is subnet and last.holders is holders
            counts[labels] = last if last and is_current else _count(subnet, holders)
        self._counts = counts
        return {k: c.size for k, c in counts.items()}, {k: c.used for k, c in counts.items()}


def _count(subnet: Subnet, holders: Mapping[str, Port]) -> _Count:
    pools = [range(_number(first), _number(last) + 1) for first, last in subnet.allocation_pools]
    used = sum(number in pool for number in map(_number, holders) for pool in pools)
    return _Count(subnet, holders, sum(pool.stop - pool.start for pool in pools), used)


def _number(address: str) -> int:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return int.from_bytes(socket.inet_pton(family, address))
