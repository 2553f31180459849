"""The proxies that all networks share, and those that earlier options named."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ..backend.contract import Backend
from ..backend.errors import RetryLater
from .proxy import Holder, Proxy, RemovedProxy
from .records import IdentityRecords


class Tended(Protocol):
    def tend(self, proxy: Proxy) -> None: ...


@dataclass
class Fleet:
    backend: Backend
    proxies: Sequence[Proxy]
    records: IdentityRecords
    #: Whether a network, by its id, has a prefix to itself.
    has_prefix: Callable[[str, str], bool]
    #: Reads, by proxy, for how many more seconds it may serve what earlier options gave it.
    lingering: Callable[[], Mapping[str, int]]
    #: The proxies that the options no longer list, until their last deadline has passed.
    removed: Sequence[Holder] = ()
    #: The networks that the watchers keep in step between passes, by id.
    tended: dict[str, Tended] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._is_loaded = False

    def removed_proxies(self) -> Sequence[Holder]:
        """Only a writer's pass calls this, since it stores the proxies and reads their deadlines.

        It reads again while a proxy with an old deadline is unreachable, to notice `proxy-forget`.
        """
        holders = (*self.proxies, *self.removed)
        if self._is_loaded and not any(each.failure and each.lingers for each in holders):
            return self.removed
        with self._lock:
            lingering, known = self.lingering(), {each.name: each for each in self.removed}
            unlisted = lingering.keys() - {proxy.name for proxy in self.proxies}
            removed = [known.get(name) or RemovedProxy(name) for name in sorted(unlisted)]
            for holder in (*self.proxies, *removed):
                seconds = lingering.get(holder.name)
                holder.serves_until = time.monotonic() + seconds if seconds else None
            self.removed, self._is_loaded = removed, True
        return removed

    def why_waiting(self) -> RetryLater | None:
        """No watcher looks after a removed proxy, so a pass that waits for one must be repeated."""
        return next((RetryLater(str(proxy.failure)) for proxy in self.removed), None)
