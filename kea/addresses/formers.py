"""Former reservations: those that Neutron has dropped, and that a server may still answer from.

A server that is cut off keeps them. So does the file of one that has not saved since, from which it
may restart at any moment. They are stored, so that an agent that takes over knows them too.

That agent finds the others by reading any one server. So a current reservation is stored as well
while it is uneven: one server may have it, and another lack it.
"""

import contextlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from ...db.database import DatabaseError
from ...model.rules.prefixes import overlap
from ..api.server import Server
from ..upkeep.saving import Saver
from .former_records import Former, FormerRecords


class _Seen(NamedTuple):
    """A server's state when it was seen to lack a reservation."""

    epoch: int
    revision: int


class _Write(NamedTuple):
    began: float
    reservations: set[Former]


#: The servers that may have a reservation. None if it may still be in that server's memory.
_Holders = dict[Server, _Seen | None]
#: How long a pass waits for the database, before it changes the servers that it can reach.
_PATIENCE_SECONDS = 1
#: A write is slow after this long, unless it has so many reservations that it always would be.
_SLOW_SECONDS = 1
_MOST_IN_A_QUICK_WRITE = 1000


class Formers:
    def __init__(
        self, records: FormerRecords, savers: Mapping[Server, Saver], audit: Callable[[str], None]
    ) -> None:
        self._records = records
        self._savers = savers
        self._audit = audit
        self._lock = threading.Lock()
        #: By network id and prefix.
        self._groups: dict[tuple[str, str], dict[Former, _Holders]] = {}
        #: The networks in which each holds a port back.
        self._waiting: dict[Former, set[str]] = defaultdict(set)
        #: By network id and IP version, the write that is under way, and the uneven reservations.
        self._under_way: dict[tuple[str, int], _Write] = {}
        self._uneven: dict[tuple[str, int], set[Former]] = {}
        #: Held while the database is asked, which may take long.
        self._storing = threading.Lock()
        self._is_loaded = False
        #: Those that the database may have; those that it may lack; and those that it should lose.
        self._stored: set[Former] = set()
        self._unstored: set[Former] = set()
        self._ended: set[Former] = set()

    def load(self) -> set[str]:
        """Returns the prefixes of those that an earlier agent has left."""
        if self._is_loaded:
            return set()
        with self._storing:
            found = self._records.read()
            with self._lock:
                for each in self._stored - found - self._unstored:  # A peer has seen them go.
                    self._drop(each)
                # What we have seen of these no longer counts, and only a pass looks again.
                unseen = {each.network_id for each in found & self._stored}
                for each in found:
                    servers = (server for server in self._savers if server.version == each.version)
                    self._holders_of(each).update(dict.fromkeys(servers))
                for uneven in self._uneven.values():
                    uneven -= self._stored
                self._stored, self._ended, self._is_loaded = found, set(), True
        for network_id in sorted(unseen):
            self._audit(network_id)
        return {each.cidr for each in found}

    def invalidate(self) -> None:
        """Another agent may have been the writer."""
        self._is_loaded = False

    def add(self, server: Server, formers: Iterable[Former]) -> None:
        with self._lock:
            for each in formers:
                if not (holders := self._holders_of(each)):
                    self._unstored.add(each)
                    self._ended.discard(each)
                holders[server] = None
                self._uneven.get((each.network_id, each.version), set()).discard(each)

    def begin_write(self, network_id: str, version: int, new: set[Former]) -> None:
        """Most writes reach every server within moments, and so cost the database nothing."""
        with self._lock:
            self._mark_uneven((network_id, version))  # Of a write that has broken off.
            self._under_way[network_id, version] = _Write(time.monotonic(), new)

    def end_write(self, network_id: str, version: int, *, has_reached_all: bool) -> None:
        with self._lock:
            if not has_reached_all:
                self._mark_uneven((network_id, version))
                return
            self._under_way.pop((network_id, version), None)
            for each in self._uneven.pop((network_id, version), ()):
                if each not in self._groups.get(each.subnet, ()):
                    self._unstore(each)

    def mark_slow_writes(self) -> None:
        """A server that has stopped answering is given up only after a timeout."""
        with self._lock:
            for key, (began, new) in list(self._under_way.items()):
                if time.monotonic() - began >= _SLOW_SECONDS and len(new) <= _MOST_IN_A_QUICK_WRITE:
                    self._mark_uneven(key)

    def confirm(
        self,
        server: Server,
        epoch: int,
        is_up_to_date: Callable[[str], bool],
        *,
        kept: Collection[Former] = (),
    ) -> None:
        """In this epoch, `kept` are all that its memory has of these networks' former reservations.

        A pass keeps an orphan until its deletion is confirmed.
        """
        with self._lock:
            for each, holders in self._of(is_up_to_date):
                seen = holders.get(server)
                if server in holders and each not in kept and not (seen and seen.epoch >= epoch):
                    holders[server] = _Seen(epoch, server.revision)
        self.settle(server, is_up_to_date)

    def settle(self, server: Server, is_due: Callable[[str], bool] = lambda _: True) -> None:
        """Strike the server out wherever its file has caught up too."""
        saver, released = self._savers[server], set[str]()
        with self._lock:
            for each, holders in self._of(is_due):
                # In a later epoch, it may have restarted from a file that still had it.
                seen = holders.get(server)
                if seen and seen.epoch == server.epoch and saver.covers(seen.revision):
                    del holders[server]
                if not holders:
                    released |= self._drop(each)
        for network_id in sorted(released):
            self._audit(network_id)

    def around(self, network_id: str, cidrs: Collection[str]) -> list[Former]:
        """The network's own, and all those of any network that had one of these prefixes before.

        From the relay's prefix, Kea goes on to every other subnet of the link.
        """
        with self._lock:
            owners = {network_id} | {
                owner for owner, cidr in self._groups if any(overlap(cidr, c) for c in cidrs)
            }
            return [each for each, _ in self._of(owners.__contains__) if each.address]

    def wait_for(self, former: Former, network_id: str) -> list[Server]:
        """Returns the servers that may have it. Once none does, the network is audited."""
        with self._lock:
            if holders := self._groups.get(former.subnet, {}).get(former):
                self._waiting[former].add(network_id)
            return list(holders or ())

    def why_unsaved(self, server: Server) -> str | None:
        return self._savers[server].problem

    def try_to_store(self) -> None:
        """As `store_additions`, but a database that fails or hangs costs a second at most."""

        def store() -> None:
            for _ in range(2):  # The first try may only find that its connection has gone.
                with contextlib.suppress(DatabaseError):
                    self.store()
                    return

        if self._unstored:
            (thread := threading.Thread(target=store, name="storing", daemon=True)).start()
            thread.join(_PATIENCE_SECONDS)

    def store_additions(self) -> None:
        if self._unstored:
            self.store()

    def store(self) -> None:
        with self._storing:
            with self._lock:
                added, removed = self._unstored.copy(), self._ended.copy()
                self._stored |= added
            if added or removed:
                self._records.change(added, removed)
            with self._lock:
                self._stored -= removed
                self._unstored -= added
                self._ended -= removed

    def _of(self, is_chosen: Callable[[str], bool]) -> list[tuple[Former, _Holders]]:
        groups = (group for (network_id, _), group in self._groups.items() if is_chosen(network_id))
        return [item for group in groups for item in group.items()]

    def _holders_of(self, former: Former) -> _Holders:
        return self._groups.setdefault(former.subnet, {}).setdefault(former, {})

    def _drop(self, former: Former) -> set[str]:
        group = self._groups.get(former.subnet, {})
        group.pop(former, None)
        if not group:
            self._groups.pop(former.subnet, None)
        if former not in self._uneven.get((former.network_id, former.version), ()):
            self._unstore(former)
        return self._waiting.pop(former, set())

    def _mark_uneven(self, key: tuple[str, int]) -> None:
        if (write := self._under_way.pop(key, None)) and (new := write.reservations):
            self._uneven.setdefault(key, set()).update(new)
            self._unstored |= new
            self._ended -= new

    def _unstore(self, former: Former) -> None:
        self._unstored.discard(former)
        if former in self._stored:
            self._ended.add(former)
