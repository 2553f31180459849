"""Counting and logging the writes that no event asked for."""

import logging
from collections import Counter
from typing import Literal

LOG = logging.getLogger(__name__)

Store = Literal["nsx", "ipam"]


class Repairs:
    def __init__(self) -> None:
        self.counts: Counter[Store] = Counter({"nsx": 0, "ipam": 0})
        self._audited: set[str] = set()

    def begin_audit(self, network_id: str) -> None:
        self._audited.add(network_id)

    def end_audit(self, network_id: str) -> None:
        self._audited.discard(network_id)

    def is_auditing(self, network_id: str) -> bool:
        return network_id in self._audited

    def note_write(self, network_id: str, store: Store, cure_for: str) -> None:
        if self.is_auditing(network_id):
            self.counts[store] += 1
            LOG.warning("Network %s: repaired in %s: %s", network_id, store.upper(), cure_for)
