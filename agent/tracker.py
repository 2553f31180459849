"""Where events enter the agent: they change a picture, and queue its network."""

import contextlib
from collections.abc import Callable, Iterable

from ..model.events import Event
from ..model.sides import Side
from ..rpc.errors import NeutronError
from ..rpc.neutron import NeutronClient
from .pictures import Pictures
from .work_queue import WorkQueue


class Tracker:
    """The notifiers' EventSink."""

    def __init__(
        self,
        neutron: NeutronClient,
        pictures: Pictures,
        queue: WorkQueue,
        list_networks: Callable[[], None],
        resync: Callable[[], None],
    ) -> None:
        self._neutron = neutron
        self._pictures = pictures
        self._queue = queue
        self._list_networks = list_networks
        self._resync = resync

    def apply(self, event: Event, *, hosted: bool | None = None) -> None:
        for network_id in self._pictures.apply(event, hosted):
            self._queue.add(network_id)

    def doubt(self, resource_ids: Iterable[str]) -> None:
        affected = self._pictures.doubt_holders(set(resource_ids))
        for network_id in affected:
            self._queue.add(network_id)
        if not affected:  # It is a network that we have not seen, or one that cannot be told.
            self.request_resync()

    def is_hosted(self, network_id: str) -> bool:
        return self._pictures.is_hosted(network_id)

    def is_on_lsn(self, network_id: str) -> bool:
        if self._pictures.side_of(network_id) is not Side.LSN:
            return False
        # Only the agent that hosted a network hears of its rollback.
        with contextlib.suppress(NeutronError):
            network = self._neutron.networks(network_id).get(network_id)
            if network and network.side is Side.LSN:
                return True
        self.doubt([network_id])
        return False

    def request_listing(self) -> None:
        self._list_networks()

    def request_resync(self) -> None:
        self._resync()
