"""The notifier for networks that LSNs serve."""

from ..model.messages.events import Event, NetworkRemoved, SubnetChanged
from ..model.resources import Cause
from .base import Notifier


class DhcpAgentNotifyAPI(Notifier):
    def _on_cast(self, event: Event, cause: Cause) -> None:
        # The server casts only to a network's agents, so any cast but a removal means it is ours.
        self._sink.apply(event, cause, scheduled=not isinstance(event, NetworkRemoved))

    def _on_notification(self, event: Event, cause: Cause) -> None:
        self._sink.apply(event, cause)
        # A stock server offers networks only to hosts with an L2 agent. Listing binds them to us.
        if (
            isinstance(event, SubnetChanged)
            and event.enable_dhcp
            and not self._sink.has_lsn_agent(event.network_id)
        ):
            self._sink.request_listing()
