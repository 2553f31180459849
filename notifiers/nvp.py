"""The notifier for networks that LSNs serve."""

from ..model.events import Event, NetworkRemoved, SubnetChanged
from .base import Notifier


class DhcpAgentNotifyAPI(Notifier):
    def _on_cast(self, event: Event) -> None:
        # The server casts only to the agents that host a network, until it takes it away.
        self._sink.apply(event, hosted=not isinstance(event, NetworkRemoved))

    def _on_notification(self, event: Event) -> None:
        self._sink.apply(event)
        # A stock server offers networks only to hosts with an L2 agent. Listing binds them to us.
        if (
            isinstance(event, SubnetChanged)
            and event.enable_dhcp
            and not self._sink.is_hosted(event.network_id)
        ):
            self._sink.request_listing()
