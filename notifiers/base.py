"""What both notifiers do with a message: parse it, count it, and pass it on."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from ..model.events import Event, mentioned_ids, parse_events
from ..model.fields import MalformedPayload

LOG = logging.getLogger(__name__)


class EventSink(Protocol):
    """The agent, as a notifier sees it. Its calls do no I/O, but for one."""

    def apply(self, event: Event, *, hosted: bool | None = None) -> None:
        """`hosted` says whether the network is scheduled to us, if the event shows that."""

    def doubt(self, resource_ids: Iterable[str]) -> None:
        """Read again the networks that are, or hold, any of these."""

    def is_hosted(self, network_id: str) -> bool: ...
    def is_on_lsn(self, network_id: str) -> bool:
        """For certain. This one may ask neutron-server."""

    def request_listing(self) -> None: ...
    def request_resync(self) -> None: ...


@dataclass
class EventCounts:
    """Of one feed, whose single thread is the only writer."""

    handled: int = 0
    malformed: int = 0


class Notifier:
    def __init__(self, sink: EventSink) -> None:
        self._sink = sink
        self.plugin_events = EventCounts()
        self.casts = EventCounts()
        self.notifications = EventCounts()

    def notify(self, context: object, data: object, methodname: str) -> None:
        """Take a cast, by a name such as `port.create.end`."""
        for event in self._parse(context, data, methodname, self.casts):
            self._on_cast(event)
        self.casts.handled += 1

    def observe(self, context: object, data: object, event_type: str) -> None:
        """Take a notification. These come for every network, whoever hosts it."""
        for event in self._parse(context, data, event_type, self.notifications):
            self._on_notification(event)
        self.notifications.handled += 1

    def relay(self, context: object, data: object, methodname: str, hosts: Sequence[str]) -> None:
        """Take the plugin's cast about a network that no LSN agent hosts."""
        for event in self._parse(context, data, methodname, self.plugin_events):
            self._sink.apply(event)
        self.plugin_events.handled += 1

    def agent_updated(self, context: object, data: object) -> None:
        LOG.info("The agent was enabled or disabled; resyncing")
        self._sink.request_resync()
        self.casts.handled += 1

    def _on_cast(self, event: Event) -> None:
        self._sink.apply(event)

    def _on_notification(self, event: Event) -> None:
        self._sink.apply(event)

    def _parse(
        self, context: object, data: object, method: str, counts: EventCounts
    ) -> list[Event]:
        # The rest of a context is never logged: it may hold a token.
        request_id = context.get("request_id") if isinstance(context, Mapping) else None
        try:
            events = parse_events(method, data)
        except MalformedPayload as error:
            LOG.warning("Malformed %s (request %r): %s", method, request_id, error)
            counts.malformed += 1
            self._sink.doubt(mentioned_ids(data))
            return []
        LOG.debug("%r (request %r): %r", method, request_id, events)
        return events
