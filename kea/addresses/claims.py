"""Which network has which prefix. Kea keys leases by address alone, so no two may overlap.

What the servers hold decides first. A claim covers the time in which none of them holds the
subnet, as after their restart, and it is stored in case the agent restarts with them.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Set

from ...model.rules.prefixes import overlap
from ..api.catalogue import Entry
from .prefix_records import PrefixRecords


class Claims:
    def __init__(self, records: PrefixRecords, audit: Callable[[str], None]) -> None:
        self._records = records
        self._audit = audit
        self._lock = threading.Lock()
        #: Prefixes by network id, and the same as the database has them. None until they are read.
        self._claimed: dict[str, frozenset[str]] = {}
        self._stored: dict[str, frozenset[str]] | None = None
        #: By network id, the networks that want one of its prefixes.
        self._waiting: dict[str, set[str]] = defaultdict(set)

    def load(self) -> None:
        if self._stored is None:
            stored = self._records.read()
            with self._lock:
                if self._stored is None:
                    self._claimed, self._stored = dict(stored), stored

    def forget(self) -> None:
        """Have `load` read again. Only for before the first claim."""
        self._stored = None

    def reload(self, network_id: str) -> None:
        """For a network that another agent may have had since `load`."""
        cidrs = self._records.read().get(network_id, frozenset())
        with self._lock:
            if cidrs and self._stored is not None:
                self._claimed[network_id] = self._stored[network_id] = cidrs

    def has(self, network_id: str, cidr: str | None = None) -> bool:
        claimed = self._claimed.get(network_id, frozenset())
        return cidr in claimed if cidr else bool(claimed)

    def is_claimed(self, cidr: str) -> bool:
        return any(cidr in cidrs for cidrs in self._claimed.copy().values())

    def rival(self, network_id: str, cidr: str, overlapping: Collection[Entry]) -> str | None:
        """The network with a better right to the prefix; "" for the operator; None for nobody.

        `overlapping` are the subnets that the servers hold there.
        """
        holders = {entry.network_id or "" for entry in overlapping}
        claimants = {
            key
            for key, cidrs in self._claimed.copy().items()
            if key != network_id and any(overlap(cidr, other) for other in cidrs)
        }
        # A claim that no server bears out may be left from before another agent was the writer.
        rivals = claimants & holders if network_id in holders else claimants | holders
        return min(rivals, default=None)

    def claim(self, network_id: str, cidr: str, overlapping: Collection[Entry]) -> bool:
        with self._lock:
            rival = self.rival(network_id, cidr, overlapping)
            outbid = []
            if rival is None:
                for key, cidrs in self._claimed.items():
                    if lost := {other for other in cidrs if overlap(cidr, other)}:
                        self._claimed[key] = cidrs - lost
                        outbid.append(key)
                self._claimed[network_id] = self._claimed.get(network_id, frozenset()) | {cidr}
        for key in outbid:
            self._audit(key)
        if rival is not None:
            self.wait_for(rival, network_id)
        return rival is None

    def wait_for(self, rival: str, network_id: str) -> None:
        """Have the network audited once the rival gives up a prefix. The rival may be gone."""
        with self._lock:
            is_new = bool(rival) and network_id not in self._waiting[rival]
            if is_new:
                self._waiting[rival].add(network_id)
        if is_new:
            self._audit(rival)

    def keep_only(self, network_id: str, cidrs: Collection[str], *, has_deleted: bool) -> Set[str]:
        """Returns the prefixes that are given up.

        `has_deleted` says that a server has just lost one of the network's subnets.
        """
        with self._lock:
            claimed = self._claimed.pop(network_id, frozenset())
            if kept := claimed.intersection(cidrs):
                self._claimed[network_id] = kept
            waiting = self._waiting.pop(network_id, ()) if has_deleted or kept != claimed else ()
        for key in sorted(waiting):
            self._audit(key)
        return claimed - kept

    def store(self, network_id: str) -> None:
        claimed, stored = self._claimed.get(network_id, frozenset()), self._stored
        if stored is not None and claimed != stored.get(network_id, frozenset()):
            stored[network_id] = frozenset(["unknown"])  # If the reply is lost, write again.
            self._records.write(network_id, claimed)
            if claimed:
                stored[network_id] = claimed
            else:
                del stored[network_id]
