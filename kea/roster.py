"""What agents have done under earlier options: a changed list of servers must forget none of it."""

import threading
import time

from ..backend.errors import RetryLater
from ..db.server_records import ServerRecords
from ..haproxy.identities import Fleet
from ..haproxy.proxy import CLOCK_SKEW_SECONDS, RemovedProxy
from .addresses.claims import Claims
from .settings import KeaSettings


class Roster:
    def __init__(
        self, records: ServerRecords, settings: KeaSettings, claims: Claims, fleet: Fleet
    ) -> None:
        self._records = records
        self._settings = settings
        self._claims = claims
        self._fleet = fleet
        self._lock = threading.Lock()
        self._is_registered = False

    def load(self) -> None:
        """Only a writer's pass calls this. It reads again while `proxy-forget` could help."""
        proxies = (*self._fleet.proxies, *self._fleet.removed)
        if self._is_registered and not any(p.failure and p.lingers for p in proxies):
            return
        with self._lock:
            if not self._is_registered:
                settings = self._settings
                names, ttl = settings.server_ids | settings.proxy_ids, settings.haproxy.identity_ttl
                self._records.register(
                    settings.server_set, names, settings.proxy_ids, ttl and ttl + CLOCK_SKEW_SECONDS
                )
                self._claims.forget()
            self._read_deadlines()
            self._is_registered = True

    def why_waiting(self) -> RetryLater | None:
        """No watcher looks after a removed proxy, so the pass itself comes back."""
        for proxy in self._fleet.removed:
            return RetryLater(str(proxy.failure))
        return None

    def _read_deadlines(self) -> None:
        lingering, fleet = self._records.lingering(self._settings.server_set), self._fleet
        listed = {proxy.name for proxy in fleet.proxies}
        known = {proxy.name: proxy for proxy in fleet.removed}
        removed = [
            known.get(name) or RemovedProxy(name) for name in sorted(lingering.keys() - listed)
        ]
        for proxy in (*fleet.proxies, *removed):
            seconds = lingering.get(proxy.name)
            proxy.serves_until = time.monotonic() + seconds if seconds else None
        fleet.removed[:] = removed
