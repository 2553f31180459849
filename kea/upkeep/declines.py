"""Noticing that one of our addresses has been declined. Any guest can do that to a neighbour."""

from collections import deque
from collections.abc import Iterator

from ..api.catalogue import Catalogue


class Declines:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._server = catalogue.server
        #: The server's epoch and its count of declines, at our last two looks. Kea counts a decline
        #: before it blocks the address, so the first look at a new count may come too soon.
        self._seen: deque[tuple[int, int]] = deque(maxlen=2)

    def new_network_ids(self) -> Iterator[str]:
        """Those with a blocked address. One request, unless a decline has come lately."""
        server = self._server
        now = server.epoch, server.statistic(f"pkt{server.version}-decline-received").value
        if self._seen.count(now) < 2 and server.statistic("declined-addresses").value:
            for network_id, entries in self._catalogue.listing(fresh=False).subnets.items():
                if any(
                    server.statistic(f"subnet[{e.id}].declined-addresses").value for e in entries
                ):
                    yield network_id
        self._seen.append(now)
