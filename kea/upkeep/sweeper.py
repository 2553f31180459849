"""Deleting the leases of a subnet that went while the server did not have it.

Kea keeps leases over a restart that drops their subnet, and nothing else would ever find them.
"""

from collections.abc import Callable, Iterable, Iterator
from ipaddress import ip_address, ip_network

from ..api.catalogue import Catalogue
from ..api.transport import Json

_PAGE = 1000


class Sweeper:
    def __init__(
        self, catalogue: Catalogue, subnet_ids: range, is_claimed: Callable[[str], bool]
    ) -> None:
        self._catalogue = catalogue
        self._server = catalogue.server
        self._subnet_ids = subnet_ids
        self._is_claimed = is_claimed
        self._due: set[str] = set()

    def add(self, cidrs: Iterable[str]) -> None:
        prefixes = (ip_network(cidr, strict=False) for cidr in cidrs)
        self._due |= {str(each) for each in prefixes if each.version == self._server.version}

    def run(self) -> None:
        for cidr in sorted(self._due):
            self._due.discard(cidr)
            is_done = False
            try:
                is_done = self._sweep(cidr)
            finally:
                if not is_done:
                    self._due.add(cidr)

    def _sweep(self, cidr: str) -> bool:
        leases = [each for each in self._leases_in(cidr) if each["subnet-id"] in self._subnet_ids]
        if not leases:
            return True
        listing = self._catalogue.listing(fresh=True)
        if self._is_claimed(cidr) and not listing.overlapping(cidr):
            return False  # They may belong to a subnet that is about to be put back.
        in_use = {entry.id for entry in listing.entries}
        for lease in (each for each in leases if each["subnet-id"] not in in_use):
            address = {"ip-address": lease["ip-address"]}
            self._server.write("lease{}-del", address, needs_saving=False)
        return True

    def _leases_in(self, cidr: str) -> Iterator[Json]:
        """Kea pages in the order of addresses, beginning after the one that is named."""
        prefix = ip_network(cidr)
        after = prefix.network_address
        while after in prefix:
            page = self._server.read("lease{}-get-page", {"from": str(after), "limit": _PAGE})
            leases = page.get("leases", ())
            yield from (each for each in leases if ip_address(each["ip-address"]) in prefix)
            if len(leases) < _PAGE:
                return
            after = ip_address(leases[-1]["ip-address"])
