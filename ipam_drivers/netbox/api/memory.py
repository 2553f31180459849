"""What a process remembers of NetBox. It outlives a driver, which serves only one API request."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import cachetools

V = TypeVar("V")

_ENTRIES = 20_000


class Memory(Generic[V]):
    def __init__(self, seconds: float) -> None:
        self._cache: cachetools.TTLCache[Hashable, V] = cachetools.TTLCache(_ENTRIES, seconds)
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> V | None:
        with self._lock:
            return self._cache.get(key)

    def put(self, key: Hashable, value: V) -> V:
        with self._lock:
            self._cache[key] = value
        return value

    def recall(self, key: Hashable, read: Callable[[], V]) -> V:
        known = self.get(key)
        return self.put(key, read()) if known is None else known
