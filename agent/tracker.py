"""Where events enter the agent: they change a picture, and queue its network."""

import dataclasses
import logging
import time
from collections.abc import Callable, Iterable

from ..model.events import Event, PortChanged, PortDeleted
from ..model.fields import MalformedPayload
from ..model.resources import Cause
from ..model.sides import Side
from ..rpc.errors import NeutronError
from ..rpc.neutron import NeutronClient
from .pictures import Pictures
from .work_queue import WorkQueue

LOG = logging.getLogger(__name__)

_PORT_EVENTS = (PortChanged, PortDeleted)
#: After a failed call. Otherwise each event of a backlog would hold its feed for a whole timeout.
_SILENCE_SECONDS = 60


class Tracker:
    """The notifiers' EventSink."""

    def __init__(
        self,
        neutron: NeutronClient,
        pictures: Pictures,
        queue: WorkQueue,
        list_networks: Callable[[], None],
        resync: Callable[[], None],
        resync_soon: Callable[[], None],
    ) -> None:
        """`resync_soon` is for causes that a tenant may be behind, and is rate-limited."""
        self._neutron = neutron
        self._pictures = pictures
        self._queue = queue
        self._list_networks = list_networks
        self._resync = resync
        self._resync_soon = resync_soon
        self._ask_again_at = 0.0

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
            self._resync_soon()

    def has_lsn_agent(self, network_id: str) -> bool:
        return self._pictures.has_lsn_agent(network_id)

    def is_on_lsn(self, network_id: str) -> bool:
        if self._neutron.side:
            return self._neutron.side is Side.LSN
        known = self._pictures.last_known_side(network_id)
        if known and known.is_on_agents and not self._pictures.in_doubt(network_id):
            return False
        # No event tells of the end of a move, so any other side is asked for.
        if time.monotonic() < self._ask_again_at:
            return known is Side.LSN
        try:
            network = self._neutron.networks(network_id).get(network_id)
        except (NeutronError, MalformedPayload):
            self._ask_again_at = time.monotonic() + _SILENCE_SECONDS
            return known is Side.LSN
        if network and known and network.side is not known:
            self.doubt([network_id])
        return bool(network and network.side is Side.LSN and not network.defect)

    def request_listing(self) -> None:
        self._list_networks()

    def request_resync(self) -> None:
        self._resync()
