"""Where events enter the agent: they change a picture, and queue its network."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterable

from ..model.events import Event, PortChanged, PortDeleted
from ..model.resources import Cause
from ..model.sides import Side
from ..rpc.errors import NeutronError
from ..rpc.neutron import NeutronClient
from .pictures import Pictures
from .work_queue import WorkQueue

LOG = logging.getLogger(__name__)

_PORT_EVENTS = (PortChanged, PortDeleted)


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

    def apply(
        self, event: Event, cause: Cause | None = None, *, hosted: bool | None = None
    ) -> None:
        if isinstance(event, PortChanged):
            event = PortChanged(dataclasses.replace(event.port, cause=cause))
        for network_id in self._pictures.apply(event, hosted):
            self._queue.add(network_id)
            if cause:
                port = f", port {event.port_id}" if isinstance(event, _PORT_EVENTS) else ""
                LOG.info("Network %s%s: %s (%s)", network_id, port, cause.name, cause.request_id)

    def doubt(self, resource_ids: Iterable[str]) -> None:
        affected = self._pictures.doubt_holders(set(resource_ids))
        for network_id in affected:
            self._queue.add(network_id)
        if not affected:  # It is a network that we have not seen, or one that cannot be told.
            self.request_resync()

    def has_lsn_agent(self, network_id: str) -> bool:
        return self._pictures.has_lsn_agent(network_id)

    def is_on_lsn(self, network_id: str) -> bool:
        if not self._pictures.seems_on_lsn(network_id):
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
