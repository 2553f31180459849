"""A mapping that is cheap to copy, and cheap to compare with its copies.

Every pass works on an unchanging view of a network, and compares that with the last one. With
dicts, both would take a walk over all ports for each event.
"""

import itertools
import operator
from collections.abc import ItemsView, Iterable, Iterator, Mapping, MutableMapping, ValuesView
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")

#: A mapping of up to this size is one dict, and keeps the order of its keys.
_SHARD_SIZE = 128
_GROWTH = 4


class ShardedMap(MutableMapping[K, V]):
    """Its keys are spread over dicts, which a write replaces and never changes.

    So a copy shares every shard with its original, and a comparison skips the shared ones. Both
    cost about the square root of the size. Other threads may read and iterate during a write.
    """

    __slots__ = ("_shards", "_size")

    def __init__(self, items: Mapping[K, V] | None = None) -> None:
        self._shards: list[dict[K, V]]
        if isinstance(items, ShardedMap):
            self._shards = items._shards.copy()
        else:
            self._shards = _spread(items or {}, _shard_count(len(items or ())))
        self._size: int = len(items or ())

    def copy(self) -> "ShardedMap[K, V]":
        return ShardedMap(self)

    def __getitem__(self, key: K) -> V:
        shards = self._shards
        return shards[hash(key) % len(shards)][key]

    def get(self, key: K, default: Any = None) -> Any:
        shards = self._shards
        return shards[hash(key) % len(shards)].get(key, default)

    def __contains__(self, key: object) -> bool:
        shards = self._shards
        return key in shards[hash(key) % len(shards)]

    def __setitem__(self, key: K, value: V) -> None:
        shards = self._shards
        old = shards[position := hash(key) % len(shards)]
        new = old.copy()
        new[key] = value
        shards[position] = new
        self._size += len(new) - len(old)
        if len(new) > _SHARD_SIZE and (count := _shard_count(self._size)) > len(shards):
            self._shards = _spread(self, count)

    def __delitem__(self, key: K) -> None:
        shards = self._shards
        new = shards[position := hash(key) % len(shards)].copy()
        del new[key]
        shards[position] = new
        self._size -= 1

    def __iter__(self) -> Iterator[K]:
        return itertools.chain.from_iterable(self._shards)

    def __len__(self) -> int:
        return self._size

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return len(self) == len(other) and all(itertools.starmap(operator.eq, _pairs(self, other)))

    def __repr__(self) -> str:
        return repr(_as_dict(self))

    def items(self) -> ItemsView[K, V]:
        return _Items(self)

    def values(self) -> ValuesView[V]:
        return _Values(self)


class TrackedMap(ShardedMap[K, V]):
    """What a server or a store holds, while it is brought into line with what is wanted.

    It takes over the wanted map's shards wherever they equal its own. So the next comparison skips
    them, and all servers that hold the same entries share their memory.
    """

    __slots__ = ()

    def stale(self, wanted: Mapping[K, V]) -> set[K]:
        """The keys that are held and not wanted, or held with another value."""
        self._share(wanted)
        return not_in(self, wanted)

    def missing(self, wanted: Mapping[K, V]) -> Iterator[K]:
        """The wanted keys that are not held with their value, in order. Store each as it comes."""
        self._share(wanted)
        yield from sorted(not_in(wanted, self))  # type: ignore[type-var]
        self._share(wanted)

    def adopt(self, wanted: Mapping[K, V], keys: Iterable[K]) -> None:
        """These keys are now held with their wanted values."""
        for key in keys:
            self[key] = wanted[key]
        self._share(wanted)

    def _share(self, other: Mapping[K, V]) -> None:
        if not isinstance(other, ShardedMap) or len(other._shards) < _shard_count(len(self)):
            return
        theirs = other._shards
        if len(self._shards) != len(theirs):
            self._shards = _spread(self, len(theirs))
        for position in _unshared(self._shards, theirs):
            if self._shards[position] == theirs[position]:
                self._shards[position] = theirs[position]


def differing(one: Mapping[K, V], other: Mapping[K, V]) -> set[K]:
    """The keys that one mapping lacks, or whose values differ."""
    if not (one and other):
        return {*one, *other}
    return {key for ours, theirs in _pairs(one, other) for key, _ in ours.items() ^ theirs.items()}


def not_in(one: Mapping[K, V], other: Mapping[K, V]) -> set[K]:
    """The keys of the first mapping that the second lacks, or has another value for."""
    return {key for key in differing(one, other) if key in one}


def without(mapping: Mapping[K, V], keys: Iterable[K]) -> ShardedMap[K, V]:
    """A copy that lacks these keys."""
    rest = ShardedMap(mapping)
    for key in keys:
        rest.pop(key, None)
    return rest


# The standard views would look up each key again, in Python.
class _Items(ItemsView[K, V]):
    _mapping: ShardedMap[K, V]

    def __iter__(self) -> Iterator[tuple[K, V]]:
        return itertools.chain.from_iterable(map(dict.items, self._mapping._shards))


class _Values(ValuesView[V]):
    _mapping: ShardedMap[Any, V]

    def __iter__(self) -> Iterator[V]:
        return itertools.chain.from_iterable(map(dict.values, self._mapping._shards))


def _shard_count(size: int) -> int:
    count = 1
    while size > count * max(count, _SHARD_SIZE):
        count *= _GROWTH
    return count


def _spread(items: Mapping[K, V], count: int) -> list[dict[K, V]]:
    if count == 1:
        return [dict(items.items())]
    shards: list[dict[K, V]] = [{} for _ in range(count)]
    for key, value in items.items():
        shards[hash(key) % count][key] = value
    return shards


def _unshared(ours: list[dict[K, V]], theirs: list[dict[K, V]]) -> Iterator[int]:
    return itertools.compress(itertools.count(), map(operator.is_not, ours, theirs))


def _pairs(one: Mapping[K, V], other: Mapping[K, V]) -> list[tuple[dict[K, V], dict[K, V]]]:
    """The parts of the two that may differ."""
    if isinstance(one, ShardedMap) and isinstance(other, ShardedMap):
        ours, theirs = one._shards, other._shards
        if len(ours) == len(theirs):
            return [(ours[each], theirs[each]) for each in _unshared(ours, theirs)]
    return [] if one is other else [(_as_dict(one), _as_dict(other))]


def _as_dict(mapping: Mapping[K, V]) -> dict[K, V]:
    return mapping if isinstance(mapping, dict) else dict(mapping.items())
