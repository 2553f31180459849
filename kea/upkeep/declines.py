"""Noticing that one of our addresses has been declined. Any guest can do that to a neighbour."""

from collections.abc import Iterator

from ..api.catalogue import Catalogue
from ..api.statistics import statistic


class Declines:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._server = catalogue.server
        #: The server's epoch and its count of declines, when we last looked.
        self._seen: tuple[int, int] | None = None

    def new_network_ids(self) -> Iterator[str]:
        """Those with a blocked address. One request, unless a decline has come since the last."""
        server = self._server
        now = server.epoch, statistic(server, f"pkt{server.version}-decline-received")
        if now != self._seen and statistic(server, "declined-addresses"):
            for network_id, entries in self._catalogue.listing(fresh=False).subnets.items():
                if any(statistic(server, f"subnet[{e.id}].declined-addresses") for e in entries):
                    yield network_id
        self._seen = now
