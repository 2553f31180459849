"""Freeing a port's address from the lease that an earlier stage of its own machine has taken.

A DHCPv6 lease belongs to one DUID and IAID, and firmware, installers and systems each have their
own. The supplied file puts the MAC in their place, but only if a relay names it. A port with a
client id may likewise come under two names. Kea counts the clients that it then turns away, so the
leases go before the client has given up. A running guest loses nothing by that, since Kea renews a
reserved address without a lease.
"""

import itertools
import time
from collections.abc import Iterator
from typing import NamedTuple

from ..api.catalogue import Catalogue, Entry
from ..api.server import Sample
from ..api.transport import Json
from ..encoding.records import stamp_of
from ..replicas.hosts import Hosts
from ..replicas.leases import is_keyed_by_mac, is_live
from ..replicas.reservations import delete_lease

_COUNTERS = {4: "v4-reservation-conflicts", 6: "v6-allocation-fail-no-pools"}
#: For one link at a time. The client that still fails asks again, and so brings on the next.
_MOST_LEASES = 500
#: A guest may fail as often as it likes, so each round is followed by this multiple of its time.
_REST = 4
#: While a link's failures go on, its pause doubles. A blocked client outlasts the longest.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 2, 16


class _Pause(NamedTuple):
    until: float = 0
    seconds: float = 0


class Unblocker:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._server = catalogue.server
        #: By name, the last sample of each counter that has one.
        self._samples: dict[str, Sample] = {}
        self._rests_until = 0.0
        #: By link.
        self._pauses: dict[str, _Pause] = {}

    def run(self) -> None:
        began, counter = time.monotonic(), _COUNTERS[self._server.version]
        if began < self._rests_until:
            return
        has_moved = self._has_moved(counter)
        if not (has_moved or self._pauses):
            return
        try:
            self._server.require_write_access()
            before, self._pauses = self._pauses, {}
            for entries in self._catalogue.listing(fresh=False).subnets.values():
                for link in sorted({entry.link for entry in entries}):
                    if has_moved or link in before:
                        on_link = [entry for entry in entries if entry.link == link]
                        self._visit(link, on_link, before.get(link, _Pause()))
        finally:
            self._rests_until = time.monotonic() + _REST * (time.monotonic() - began)

    def _visit(self, link: str, entries: list[Entry], pause: _Pause) -> None:
        if time.monotonic() < pause.until:
            self._pauses[link] = pause
            return
        counter = _COUNTERS[self._server.version]
        if [entry for entry in entries if self._has_moved(f"subnet[{entry.id}].{counter}")]:
            seconds = min(2 * pause.seconds or _SHORTEST_PAUSE, _LONGEST_PAUSE)
            self._pauses[link] = _Pause(time.monotonic() + seconds, seconds)
            self._free(entries)

    def _has_moved(self, name: str) -> bool:
        latest = self._server.statistic(name)
        if not latest.value or self._samples.get(name) == latest:
            return False
        self._samples[name] = latest
        return True

    def _free(self, entries: list[Entry]) -> None:
        cloud_id = self._catalogue.cloud_id()
        if not all(cloud_id.may_adopt(stamp_of(self._catalogue.details(e))) for e in entries):
            return
        link = [Hosts(self._server, entry.id) for entry in entries]
        for hosts in link:
            hosts.read()
        leases = sorted(self._in_the_way(link), key=lambda lease: -lease["cltt"])
        for lease in leases[:_MOST_LEASES]:
            delete_lease(link[0], lease["ip-address"])

    def _in_the_way(self, link: list[Hosts]) -> Iterator[Json]:
        """Kea does not say who has failed, so each port that could have is left one address."""
        leases = {a: lease for hosts in link for a, lease in (hosts.leases or {}).items()}
        reservations = itertools.chain.from_iterable(hosts.ours.values() for hosts in link)
        is_ipv6 = self._server.version == 6
        at_risk = (e for e in reservations if is_ipv6 or e.identifier.kind != "hw-address")
        for addresses in {each.addresses for each in at_risk if each.addresses}:
            held = [leases[address] for address in addresses if address in leases]
            if len(held) < len(addresses) or any(map(_suits_any_stage, held)):
                continue
            if is_ipv6 or is_live(held[0]):
                yield min(held, key=lambda lease: (is_live(lease), lease["cltt"]))


def _suits_any_stage(lease: Json) -> bool:
    """flex_id sets the IAID to 0, unless the client has several."""
    return is_keyed_by_mac(lease) and lease["iaid"] == 0
