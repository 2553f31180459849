"""The objects that oslo.messaging dispatches casts and notifications to."""

from collections.abc import Callable
from typing import Protocol

import oslo_messaging


class CastReceiver(Protocol):
    def notify(self, context: object, data: object, methodname: str) -> None: ...
    def agent_updated(self, context: object, data: object) -> None: ...


class NotificationReceiver(Protocol):
    def observe(self, context: object, data: object, event_type: str) -> None: ...


def _forwarder(methodname: str) -> Callable[..., None]:
    def forward(
        self: "DhcpAgentEndpoint", context: object, payload: object = None, **_: object
    ) -> None:
        self._receiver.notify(context, payload, methodname)

    return forward


class DhcpAgentEndpoint:
    """The RPC interface of a DHCP agent."""

    target = oslo_messaging.Target(version="1.0")

    def __init__(self, receiver: CastReceiver) -> None:
        self._receiver = receiver

    network_create_end = _forwarder("network.create.end")
    network_update_end = _forwarder("network.update.end")
    network_delete_end = _forwarder("network.delete.end")
    subnet_create_end = _forwarder("subnet.create.end")
    subnet_update_end = _forwarder("subnet.update.end")
    subnet_delete_end = _forwarder("subnet.delete.end")
    port_create_end = _forwarder("port.create.end")
    port_update_end = _forwarder("port.update.end")
    port_delete_end = _forwarder("port.delete.end")

    def agent_updated(self, context: object, payload: object = None, **_: object) -> None:
        self._receiver.agent_updated(context, payload)


class NotificationEndpoint:
    def __init__(self, receiver: NotificationReceiver) -> None:
        self._receiver = receiver

    def info(
        self,
        context: object,
        publisher_id: object,
        event_type: object,
        payload: object,
        metadata: object,
    ) -> None:
        self._receiver.observe(context, payload, str(event_type))
