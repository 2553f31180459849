"""Connections to the broker, and the consumers on them."""

import functools
import socket
from collections.abc import Callable
from typing import Any

import amqp.exceptions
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
        self._url = url
        self._consumers: list[Any] = []

    @functools.cached_property
    def rpc_transport(self) -> oslo_messaging.Transport:
        return self._transport(oslo_messaging.get_rpc_transport, "transport_url")

    @functools.cached_property
    def notification_transport(self) -> oslo_messaging.Transport:
        option = "transport_url (in [DEFAULT] or [oslo_messaging_notifications])"
        return self._transport(oslo_messaging.get_notification_transport, option)

    @property
    def notification_topic(self) -> str:
        """The server sends the same to each of its topics, so one is enough."""
        return str((self._conf.oslo_messaging_notifications.topics or ["notifications"])[0])

    def call(self, topic: str, version: str, method: str, /, **arguments: object) -> Any:
        return self._caller.call(topic, version, method, **arguments)

    def probe(self) -> None:
        """Connect once, for a command that must not wait for the broker."""
        url = oslo_messaging.TransportURL.parse(self.rpc_transport.conf, self._url)
        problems = []
        for host in url.hosts:
            try:
                socket.create_connection((host.hostname, host.port or 5672), timeout=10).close()
            except OSError as error:
                problems.append(f"{host.hostname}: {error}")
            else:
                return
        cause = "; ".join(problems) or "it names no host"
        raise BusMisconfigured("transport_url", f"no broker can be reached ({cause})")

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

    @functools.cached_property
    def _caller(self) -> BusCaller:
        return BusCaller(self.rpc_transport)

    def _transport(self, make: Callable[..., Any], option: str) -> oslo_messaging.Transport:
        try:
            return make(self._conf, self._url)
        except (oslo_messaging.MessagingException, ValueError, cfg.Error):
            # These errors quote the URL, and so the password.
            raise BusMisconfigured(option, "it is not a usable broker URL") from None

    def _start(self, consumer: Any) -> None:
        try:
            # One thread keeps the events in order. Handlers do no I/O, so it is enough.
            consumer.start(override_pool_size=1)
        except (amqp.exceptions.AccessRefused, amqp.exceptions.NotAllowed) as error:
            raise BusMisconfigured("transport_url", f"the broker refuses us: {error}") from error
        except oslo_messaging.MessageDeliveryFailure as error:
            _, refused, detail = str(error).partition("PRECONDITION_FAILED - ")
            if refused:
                problem = f"the broker's queues differ; use neutron-server's settings ({detail})"
                raise BusMisconfigured(_QUEUE_OPTIONS, problem) from error
            raise BusMisconfigured("transport_url", str(error)) from error
        self._consumers.append(consumer)
