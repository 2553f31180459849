"""What both notifiers do with a message: parse it, count it, and pass it on."""

import logging
import math
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from ..model.messages.events import Event, NetworkRemoved, PortChanged, mentioned_ids, parse_events
from ..model.messages.fields import MalformedPayload
from ..model.resources import Cause

LOG = logging.getLogger(__name__)

NO_NOTIFICATIONS = (
    "neutron-server sends casts but no notifications, so the agent must poll it for reattached "
    "ports. Set [oslo_messaging_notifications] driver = messagingv2 on it, or load our plugin"
)

#: How far a request's notification may be ahead of its cast, or behind it.
_NOTIFICATION_SECONDS = 5
_REQUEST_ID = re.compile(r"[\w-]{1,64}")


class EventSink(Protocol):
    """The agent, as a notifier sees it. Only `is_on_lsn` may do I/O."""

    def apply(self, event: Event, cause: Cause, *, scheduled: bool | None = None) -> None:
        """`scheduled` says whether the network is scheduled to us, if the event shows that."""

    def invalidate(self, resource_ids: Iterable[str]) -> None:
        """Read again the networks that are, or hold, any of these."""

    def has_lsn_agent(self, network_id: str) -> bool:
        """Whether this LSN agent or another hosts the network, according to the cache."""

    def is_on_lsn(self, network_id: str) -> bool:
        """Whether an LSN serves the network. Asks neutron-server if the cache may be outdated."""

    def request_listing(self) -> None: ...
    def request_resync(self) -> None: ...


@dataclass
class EventCounts:
    """The messages of one feed. Only that feed's thread writes here."""

    handled: int = 0
    malformed: int = 0


class Notifier:
    def __init__(self, sink: EventSink) -> None:
        self._sink = sink
        self.plugin_events = EventCounts()
        self.casts = EventCounts()
        self.notifications = EventCounts()
        #: As the last cast has said. A stock server has no other way to tell an agent.
        self.is_disabled = False
        self._notified_at = -math.inf
        #: Since when a cast about a guest's port has been waiting for its notification.
        self._unmatched_at = math.inf

    @property
    def misses_notifications(self) -> bool:
        return time.monotonic() > self._unmatched_at + _NOTIFICATION_SECONDS

    @property
    def feeds(self) -> dict[str, EventCounts]:
        return {
            "cast": self.casts,
            "notification": self.notifications,
            "plugin": self.plugin_events,
        }

    def notify(self, context: object, data: object, methodname: str) -> None:
        """Handle a cast. `methodname` is a name such as `port.create.end`."""

        def handle(event: Event, cause: Cause) -> None:
            is_by_api = isinstance(event, PortChanged) and event.port.is_guest
            if is_by_api and cause.heard_at > self._notified_at + _NOTIFICATION_SECONDS:
                self._unmatched_at = min(self._unmatched_at, cause.heard_at)
            # The server casts only to a network's agents, so any cast but a removal makes it ours.
            self._sink.apply(event, cause, scheduled=not isinstance(event, NetworkRemoved))

        self._take(context, data, methodname, self.casts, handle)

    def observe(self, context: object, data: object, event_type: str) -> None:
        """Handle a notification. These come for every network, whoever hosts it."""
        self._notified_at, self._unmatched_at = time.monotonic(), math.inf
        self._take(context, data, event_type, self.notifications, self._on_notification)

    def relay(self, context: object, data: object, methodname: str, hosts: Sequence[str]) -> None:
        """Handle the plugin's cast about a network that no LSN agent hosts."""
        self._take(context, data, methodname, self.plugin_events, self._on_plugin_event)

    def agent_updated(self, context: object, data: object) -> None:
        self.is_disabled = isinstance(data, Mapping) and data.get("admin_state_up") is False
        LOG.info("The agent was %s; resyncing", "disabled" if self.is_disabled else "enabled")
        self._sink.request_resync()
        self.casts.handled += 1

    def _on_notification(self, event: Event, cause: Cause) -> None:
        self._sink.apply(event, cause)

    def _on_plugin_event(self, event: Event, cause: Cause) -> None:
        self._sink.apply(event, cause, scheduled=False)

    def _take(
        self,
        context: object,
        data: object,
        name: str,
        counts: EventCounts,
        handle: Callable[[Event, Cause], None],
    ) -> None:
        cause = Cause(name, _request_id(context), time.monotonic())
        try:
            events = parse_events(name, data)
        except MalformedPayload as error:
            LOG.warning("Malformed %s (%s): %s", name, cause.request_id, error)
            counts.malformed += 1
            self._sink.invalidate(mentioned_ids(data))
        else:
            LOG.debug("%r (%s): %r", name, cause.request_id, events)
            for event in events:
                handle(event, cause)
        counts.handled += 1


def _request_id(context: object) -> str:
    """The rest of a context is never kept or logged: it may hold a token."""
    found = context.get("request_id") if isinstance(context, Mapping) else None
    return found if isinstance(found, str) and _REQUEST_ID.fullmatch(found) else "no request id"
