"""Which of one network's addresses may have an old identity on a proxy that we cannot ask.

Each identity is stored before any proxy gets it, and is struck out once none can serve it. So an
agent that restarts or takes over knows as much as the last one did.
"""

import hashlib
import math
import time
from collections.abc import Collection, Iterable, Mapping

from ..model.sharded_map import TrackedMap, not_in
from .api.entries import Entry
from .proxy import Holder
from .records import IdentityRecord, IdentityRecords

#: A set, as a mapping that is cheap to compare.
Records = Mapping[IdentityRecord, None]


def record_of(address: str, entry: Entry) -> IdentityRecord:
    digest = hashlib.sha256("\n".join(entry.identity).encode()).hexdigest()[:32]
    return IdentityRecord(address, entry.network_id, digest)


class Ledger:
    def __init__(self, network_id: str, records: IdentityRecords) -> None:
        self._network_id = network_id
        self._records = records
        #: With the records of other networks, which may have had our prefixes before us.
        self.stored: TrackedMap[IdentityRecord, None] = TrackedMap()
        #: The prefixes for which `stored` was read. None makes `load` read.
        self._read_for: Collection[str] | None = None
        #: When we last found records that someone else has stored.
        self._inherited_at = -math.inf
        #: The proxies in which we have replaced the network's deadline of earlier options.
        self.vouched_on: set[Holder] = set()
        #: By proxy, the records that were stored during its outage, and the epoch of that outage.
        self._unsent: dict[Holder, tuple[int, set[IdentityRecord]]] = {}

    def invalidate(self, *, others_may_have_written: bool = False) -> None:
        self._read_for = None
        if others_may_have_written:
            self._inherited_at, self._unsent = time.monotonic(), {}
            self.vouched_on.clear()

    def load(self, cidrs: Collection[str]) -> None:
        if self._read_for != cidrs:
            found = TrackedMap(dict.fromkeys(self._records.read(self._network_id, cidrs)))
            if not_in(found, self.stored):
                self._inherited_at = time.monotonic()
            if lost := self._own(not_in(self.stored, found)):  # Someone has emptied the table.
                self._records.add(lost)
            found.update(dict.fromkeys(lost))
            self.stored, self._read_for = found, cidrs

    def add(self, records: Records, proxies: Iterable[Holder]) -> None:
        if not (new := set(self.stored.missing(records))):
            return
        self._records.add(new)
        for proxy in proxies:
            epoch = proxy.epoch  # Read first, since the proxy may come back at any time.
            if proxy.failure:
                self._unsent[proxy] = epoch, self._never_sent_to(proxy) | new
        self.stored.adopt(records, new)

    def keep_only(self, records: Records, at_risk: set[IdentityRecord]) -> None:
        ended = self._own(self.stored.stale(records) - at_risk)
        for each in ended:  # First: if the reply is lost, they must be stored anew.
            del self.stored[each]
        if ended:
            self._records.remove(ended)

    def at_risk(self, proxy: Holder, wanted: Records) -> set[IdentityRecord]:
        """The other records, if the proxy may hold them and may still serve them."""
        if self.has_outlasted(proxy):
            return set()
        return self.stored.stale(wanted) - self._never_sent_to(proxy)

    def has_outlasted(self, proxy: Holder) -> bool:
        """Whether the proxy has stopped serving by itself, for want of an agent's word."""
        if proxy.may_still_serve(self._inherited_at):
            return False
        if not proxy.has_earlier_deadline():
            return True
        return proxy in self.vouched_on and len(self._own(self.stored)) == len(self.stored)

    def _own(self, records: Iterable[IdentityRecord]) -> set[IdentityRecord]:
        return {each for each in records if each.network_id == self._network_id}

    def _never_sent_to(self, proxy: Holder) -> set[IdentityRecord]:
        epoch, records = self._unsent.get(proxy, (None, set()))
        return records if epoch == proxy.epoch else set()
