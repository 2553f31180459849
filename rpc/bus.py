"""Connections to the broker, and the consumers on them."""

from typing import Any

import oslo_messaging
from oslo_config import cfg

from .caller import BusCaller
from .endpoints import CastReceiver, DhcpAgentEndpoint, NotificationEndpoint, NotificationReceiver
from .errors import BusMisconfigured
from .neutron import DHCP_AGENT_TOPIC

_QUEUE_OPTIONS = (
    "[oslo_messaging_rabbit] amqp_durable_queues, amqp_auto_delete, rabbit_quorum_queue "
    "or rabbit_transient_quorum_queue"
)


class Bus:
    """Nothing connects until it is used; from then on, a broker that is down is waited for."""

    def __init__(self, conf: cfg.ConfigOpts, host: str, url: str | None = None) -> None:
        self._conf = conf
        self._host = host
        self._consumers: list[Any] = []
        # These errors quote the URL, and so the password.
        try:
            self.rpc_transport = oslo_messaging.get_rpc_transport(conf, url)
        except (oslo_messaging.MessagingException, ValueError, cfg.Error):
            raise BusMisconfigured("transport_url", "it is not a usable broker URL") from None
        try:
            self.notification_transport = oslo_messaging.get_notification_transport(conf, url)
        except (oslo_messaging.MessagingException, ValueError, cfg.Error):
            raise BusMisconfigured(
                "[oslo_messaging_notifications] transport_url", "it is not a usable broker URL"
            ) from None
        self.caller = BusCaller(self.rpc_transport)

    @property
    def notification_topic(self) -> str:
        """The server sends the same to each of its topics, so one is enough."""
        return str((self._conf.oslo_messaging_notifications.topics or ["notifications"])[0])

    def consume_casts(self, receiver: CastReceiver) -> None:
        """Casts to our host, and those fanned out to every DHCP agent."""
        target = oslo_messaging.Target(topic=DHCP_AGENT_TOPIC, server=self._host)
        endpoints = [DhcpAgentEndpoint(receiver)]
        self._start(oslo_messaging.get_rpc_server(self.rpc_transport, target, endpoints))

    def consume_notifications(self, receiver: NotificationReceiver) -> None:
        # With a pool of our own we get copies, and take nothing from Ceilometer or another agent.
        listener = oslo_messaging.get_notification_listener(
            self.notification_transport,
            [oslo_messaging.Target(topic=self.notification_topic)],
            [NotificationEndpoint(receiver)],
            pool=f"neutron-lsn.{self._host}",
        )
        self._start(listener)

    def stop_consuming(self) -> None:
        """Returns when every message that was taken from the broker has been handled."""
        for consumer in self._consumers:
            consumer.stop()
        for consumer in self._consumers:
            consumer.wait()
        self._consumers.clear()

    def _start(self, consumer: Any) -> None:
        try:
            # One thread keeps the events in order. Handlers do no I/O, so it is enough.
            consumer.start(override_pool_size=1)
        except oslo_messaging.MessageDeliveryFailure as error:
            _, refused, detail = str(error).partition("PRECONDITION_FAILED - ")
            if refused:
                problem = f"the broker's queues differ; use neutron-server's settings ({detail})"
                raise BusMisconfigured(_QUEUE_OPTIONS, problem) from error
            raise BusMisconfigured("transport_url", str(error)) from error
        self._consumers.append(consumer)
