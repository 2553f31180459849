"""The notifier for networks that LSNs serve."""

from ..model.messages.events import Event, SubnetChanged
from ..model.resources import Cause
from .base import Notifier


class DhcpAgentNotifyAPI(Notifier):
    def _on_notification(self, event: Event, cause: Cause) -> None:
        super()._on_notification(event, cause)
        # A stock server offers networks only to hosts with an L2 agent. Listing binds them to us.
        if (
            isinstance(event, SubnetChanged)
            and event.enable_dhcp
            and not self._sink.has_lsn_agent(event.network_id)
        ):
            self._sink.request_listing()
