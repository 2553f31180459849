"""The notifier for clouds that still have DHCP agents."""

import logging
from collections.abc import Callable, Sequence

from ..model.messages.events import mentioned_ids, parse_events
from ..model.messages.fields import MalformedPayload
from .base import EventSink, Notifier

LOG = logging.getLogger(__name__)

#: Casts to the DHCP agent of one host: context, host, method name, payload.
Forward = Callable[[object, str, str, object], None]


class DhcpAgentNotifyAPI(Notifier):
    """An LSN network's events update its LSN and IPAM. A legacy network's only update IPAM.

    Each network's side is read along with the network, and its worker waits for that read. So
    whatever an event suggests, a legacy network gets no LSN. Unlike `nvp`, this prompts no listing:
    the plugin schedules LSN networks as they are created.
    """

    def __init__(self, sink: EventSink, forward: Forward) -> None:
        super().__init__(sink)
        self._forward = forward

    def relay(self, context: object, data: object, methodname: str, hosts: Sequence[str]) -> None:
        """`hosts` is empty unless the server has left it to us to tell the DHCP agents."""
        # A DHCP agent would start to serve again if it heard late of a network that has left it.
        if hosts and any(map(self._sink.is_on_lsn, _network_ids(methodname, data))):
            LOG.info("Not casting %r on to %s: its network has moved to an LSN", methodname, hosts)
            hosts = ()
        for host in hosts:
            self._forward(context, host, methodname, data)
        super().relay(context, data, methodname, hosts)


def _network_ids(methodname: str, data: object) -> set[str]:
    try:
        return {event.network_id for event in parse_events(methodname, data) if event.network_id}
    except MalformedPayload:
        return mentioned_ids(data)
