"""Finding free addresses without a free list, and without reading the subnet.

Only allocated addresses are stored. A search probes the primary key at random, so its cost depends
on the fraction that is free and not on the number allocated, and concurrent callers rarely collide.
A search yields only candidates: the INSERT decides.
"""

import bisect
import functools
import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from ...db.tables import ipam_address

#: How many addresses the first query probes. That query nearly always finds a free one.
_FIRST_PROBE = 4
#: The widest range whose addresses are read rather than counted.
_WINDOW = 128
_RANDOM_WINDOWS = 4
#: How many addresses each further query probes. All miss only when under about 0.1% is free.
_PROBES = (64, 128, 256, 512, 1024)

_key = ipam_address.c.sort_key
_in_subnet = ipam_address.c.subnet_id == sa.bindparam("subnet_id")
_in_range = _key.between(sa.bindparam("first"), sa.bindparam("last"))
_HELD_AMONG = sa.select(_key).where(_in_subnet, _key.in_(sa.bindparam("keys", expanding=True)))
_HELD_IN_RANGE = sa.select(_key).where(_in_subnet, _in_range)
_COUNT_IN_RANGE = sa.select(sa.func.count()).where(_in_subnet, _in_range)


def sort_key(number: int) -> str:
    return f"{number:032x}"


def _is_eui64(key: str) -> bool:
    """Whether Neutron would treat the address as SLAAC, and replace it when the MAC changes."""
    return key[22:26] == "fffe"


@dataclass
class _Find:
    address: int | None = None


@functools.lru_cache(maxsize=1024)
def _last_find(subnet_id: str) -> _Find:
    """Where this process last found room in a crowded subnet. It is only a hint."""
    return _Find()


class FreeAddressSearch:
    def __init__(
        self, connection: sa.Connection, subnet_id: str, ranges: Sequence[tuple[int, int]]
    ) -> None:
        self._connection = connection
        self._subnet_id = subnet_id
        self._ranges = ranges
        self._ends = list(itertools.accumulate(last - first + 1 for first, last in ranges))

    def anywhere(self) -> Iterator[int]:
        """Yield free addresses in no order, and stop only after considering every address."""
        if not self._ends:
            return
        yield from self._probe(_FIRST_PROBE)
        last_find = _last_find(self._subnet_id)
        for number in self._in_a_crowded_subnet(last_find.address):
            last_find.address = number
            yield number

    def lowest_first(self) -> Iterator[int]:
        for first, last in self._ranges:
            width = _WINDOW
            while first <= last:
                yield from self._free_between(first, min(first + width - 1, last))
                first += width
                width *= 2

    def _in_a_crowded_subnet(self, last_find: int | None) -> Iterator[int]:
        # Adjacent addresses are cheap to read. Such windows find free addresses that are scattered,
        # or next to the last one found.
        if last_find is not None:
            yield from self._around(last_find)
        if self._ends[-1] > _WINDOW:
            for _ in range(_RANDOM_WINDOWS):
                yield from self._around(self._random_address())
        # Random probes cost more per address, but find a free block wherever it lies.
        for count in _PROBES:
            if count <= self._ends[-1] // 4:
                yield from self._probe(count)
        yield from self.lowest_first()

    def _around(self, number: int) -> list[int]:
        free: list[int] = []
        for first, last in self._ranges:
            if first <= number <= last:
                start = max(first, number - _WINDOW // 2)
                free += self._free_between(start, min(last, start + _WINDOW - 1))
        random.shuffle(free)
        return free

    def _probe(self, count: int) -> list[int]:
        numbers = {sort_key(n): n for n in (self._random_address() for _ in range(count))}
        parameters = {"subnet_id": self._subnet_id, "keys": list(numbers)}
        held = set(self._connection.scalars(_HELD_AMONG, parameters).all())
        return [number for key, number in numbers.items() if key not in held and not _is_eui64(key)]

    def _random_address(self) -> int:
        offset = random.randrange(self._ends[-1])
        index = bisect.bisect_right(self._ends, offset)
        return self._ranges[index][1] - (self._ends[index] - 1 - offset)

    def _free_between(self, first: int, last: int) -> Iterator[int]:
        bounds = {"subnet_id": self._subnet_id, "first": sort_key(first), "last": sort_key(last)}
        if last - first < _WINDOW:
            held = {int(key, 16) for key in self._connection.scalars(_HELD_IN_RANGE, bounds).all()}
            yield from (number for number in range(first, last + 1) if number not in held)
        elif self._connection.execute(_COUNT_IN_RANGE, bounds).scalar_one() <= last - first:
            middle = (first + last) // 2
            yield from self._free_between(first, middle)
            yield from self._free_between(middle + 1, last)
