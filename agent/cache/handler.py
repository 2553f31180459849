"""Where the notifiers hand events to the agent."""

import dataclasses
import logging
import time
from collections.abc import Iterable

from ...model.messages.events import Event, FloatingIpChanged, PortChanged, PortDeleted
from ...model.messages.fields import MalformedPayload
from ...model.resources import Cause
from ...model.sides import Side
from ...rpc.errors import NeutronError
from ...rpc.neutron import NeutronClient
from ..runtime.triggers import Triggers
from .store import NetworkCache

LOG = logging.getLogger(__name__)

#: How long `is_on_lsn` does not ask after a failed call. Each event of a backlog would otherwise
#: hold up its feed for a whole timeout.
_SILENCE_SECONDS = 60


class EventHandler:
    """The agent's `notifiers.base.EventSink`."""

    def __init__(self, neutron: NeutronClient, cache: NetworkCache, triggers: Triggers) -> None:
        self._neutron = neutron
        self._cache = cache
        self._triggers = triggers
        self._ask_again_at = 0.0

    def apply(self, event: Event, cause: Cause, *, scheduled: bool | None = None) -> None:
        if isinstance(event, FloatingIpChanged):
            self._cache.note_floating_ip(event.floating_ip)
        elif isinstance(event, PortChanged):
            event = PortChanged(dataclasses.replace(event.port, cause=cause))
        port = f", port {event.port_id}" if isinstance(event, PortChanged | PortDeleted) else ""
        for network_id in self._cache.apply(event, scheduled):
            LOG.info("Network %s%s: %s (%s)", network_id, port, cause.name, cause.request_id)

    def invalidate(self, resource_ids: Iterable[str]) -> None:
        affected = self._cache.holders(set(resource_ids))
        for network_id in affected:
            self._cache.invalidate(network_id)
        if not affected:  # The network is new to us, or the message does not name it.
            self._triggers.resync_soon()

    def has_lsn_agent(self, network_id: str) -> bool:
        return self._cache.has_lsn_agent(network_id)

    def is_on_lsn(self, network_id: str) -> bool:
        if self._neutron.side:
            return self._neutron.side is Side.LSN
        known = self._last_known_side(network_id)
        if known and known.is_on_agents and not self._cache.is_stale(network_id):
            return False
        # Neutron sends no event at the end of a move, so any other cached side may be outdated.
        if time.monotonic() < self._ask_again_at:
            return known is Side.LSN
        try:
            network = self._neutron.networks(network_id).get(network_id)
        except (NeutronError, MalformedPayload):
            self._ask_again_at = time.monotonic() + _SILENCE_SECONDS
            return known is Side.LSN
        if network and known and network.placement.side is not known:
            self.invalidate([network_id])
        return bool(network and network.placement.side is Side.LSN and not network.defect)

    def request_listing(self) -> None:
        self._triggers.listing.fire()

    def request_resync(self) -> None:
        self._triggers.resync.fire()

    def _last_known_side(self, network_id: str) -> Side | None:
        if (cached := self._cache.get(network_id)) and cached.network:
            return cached.network.placement.side
        return Side.LSN if self._cache.is_released(network_id) else None
