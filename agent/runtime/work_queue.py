"""A queue of networks that need work.

- A key waits at most once, however often it is added.
- One worker holds a key at a time. Added meanwhile, it runs again afterwards.
- A key that failed comes back by itself, later each time.
- Resyncs, retries and slow keys are background work: they go last, and leave workers free.
"""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

#: A key that took longer is background work until it is quick again.
_SLOW_SECONDS = 5


@dataclass(frozen=True)
class Backoff:
    first: float = 0.5
    longest: float = 30

    def delay(self, failures: int) -> float:
        ceiling: float = min(self.longest, self.first * 2 ** min(failures - 1, 32))
        return random.uniform(ceiling / 2, ceiling)


class WorkQueue:
    def __init__(
        self,
        background_slots: int,
        backoff: Backoff,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._background_slots = background_slots
        self._backoff = backoff
        self._clock = clock
        self._changed = threading.Condition()
        # Dicts serve as ordered sets. In `_running` and `_again`, True means background.
        self._urgent: dict[str, None] = {}
        self._background: dict[str, None] = {}
        self._running: dict[str, bool] = {}
        self._again: dict[str, bool] = {}
        self._started_at: dict[str, float] = {}
        self._slow: set[str] = set()
        self._retry_at: dict[str, float] = {}
        self._failures: dict[str, int] = {}
        self._closed = False

    def add(self, key: str, *, background: bool = False) -> None:
        with self._changed:
            self._add(key, background)

    def get(self) -> str | None:
        """Wait for a key. Returns None once the queue is closed and has no urgent work left."""
        with self._changed:
            while (key := self._take()) is None and not self._closed:
                due = min(self._retry_at.values(), default=None)
                self._changed.wait(None if due is None else due - self._clock())
            return key

    def poll(self) -> str | None:
        """A key, if one can be had now."""
        with self._changed:
            return self._take()

    def done(self, key: str) -> None:
        with self._changed:
            self._failures.pop(key, None)
            self._slow.discard(key)
            if self._clock() - self._started_at[key] > _SLOW_SECONDS and key in self._again:
                self._slow.add(key)
            self._release(key)

    def failed(self, key: str) -> None:
        with self._changed:
            self._failures[key] = self._failures.get(key, 0) + 1
            self._retry_at[key] = self._clock() + self._backoff.delay(self._failures[key])
            self._release(key)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def is_idle(self) -> bool:
        """Whether nothing runs or waits, other than keys that are backing off."""
        with self._changed:
            return not (self._urgent or self._background or self._running)

    def depths(self) -> dict[str, int]:
        with self._changed:
            lanes = {"urgent": self._urgent, "background": self._background}
            return {
                **{name: len(keys) for name, keys in lanes.items()},
                "backing_off": len(self._retry_at),
                "running": len(self._running),
            }

    def longest_run_seconds(self) -> float:
        """For how long the slowest of the running keys has been held."""
        with self._changed:
            now = self._clock()
            return now - min(self._started_at.values(), default=now)

    def _add(self, key: str, background: bool) -> None:
        if key in self._running:
            self._again[key] = background and self._again.get(key, True)
            return
        if key in self._retry_at:
            # The change may be the cure, but a stream of them must not defeat the back-off.
            self._retry_at[key] = min(self._retry_at[key], self._clock() + self._backoff.first)
        elif background or key in self._failures or key in self._slow:
            if key not in self._urgent:
                self._background[key] = None
        else:
            self._background.pop(key, None)
            self._urgent[key] = None
        self._changed.notify()

    def _release(self, key: str) -> None:
        del self._running[key], self._started_at[key]
        if key in self._again:
            self._add(key, self._again.pop(key))
        self._changed.notify()

    def _take(self) -> str | None:
        now = self._clock()
        for key in [key for key, due in self._retry_at.items() if due <= now]:
            del self._retry_at[key]
            self._background[key] = None
        slot_is_free = sum(self._running.values()) < self._background_slots and not self._closed
        lane = self._background if slot_is_free and not self._urgent else self._urgent
        if not lane:
            return None
        key = next(iter(lane))
        del lane[key]
        self._running[key], self._started_at[key] = lane is self._background, now
        if self._urgent or self._background or self._retry_at:
            self._changed.notify()  # Another worker takes the rest, or watches the clock.
        return key
