"""Recording which servers the options name, so that a changed list inherits the old one's state."""

import threading

from ..backend.kit.identities import Expiry
from ..db.server_records import ServerRecords
from .addresses.claims import Claims
from .settings import KeaSettings


class Roster:
    def __init__(self, records: ServerRecords, settings: KeaSettings, claims: Claims) -> None:
        self._records = records
        self._settings = settings
        self._claims = claims
        self._lock = threading.Lock()
        self._is_registered = False

    def register(self) -> None:
        """Only a writer's pass calls this. The first call writes."""
        with self._lock:
            if not self._is_registered:
                settings = self._settings
                names = settings.server_ids | settings.proxy_ids
                life = Expiry(settings.haproxy.identity_ttl).longest_life
                self._records.register(settings.server_set, names, settings.proxy_ids, life)
                self._claims.forget()  # A report may have read them before they were inherited.
                self._is_registered = True

    def lingering(self) -> dict[str, int]:
        """By proxy, for how many more seconds it may serve what earlier options gave it."""
        self.register()
        return self._records.lingering(self._settings.server_set)
