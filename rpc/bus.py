"""Connections to the broker, and the consumers on them."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import amqp.exceptions
import oslo_messaging
from oslo_config import cfg

from .broker import hooks
from .broker.probe import QUEUE_OPTIONS, BrokerProbe, parse_url
from .caller import BusCaller
from .endpoints import CastReceiver, DhcpAgentEndpoint, NotificationEndpoint, NotificationReceiver
from .errors import BrokerUnreachable, BusMisconfigured
from .lsn_api import (
    CONTROL_TOPIC,
    EVENTS_TOPIC,
    Control,
    ControlEndpoint,
    DhcpAgentsClient,
    EventEndpoint,
    EventReceiver,
)
from .neutron import DHCP_AGENT_TOPIC, PLUGIN_TOPIC

_CONTROL_THREADS = 16
_RABBIT_SCHEMES = ("rabbit", "kombu")


class Bus:
    """Connects lazily. Once in use, it waits for a broker that is down."""

    def __init__(self, conf: cfg.ConfigOpts, host: str, url: str | None = None) -> None:
        self._conf = conf
        self._host = host
        self._url = url
        self._consumers: list[Any] = []

    @functools.cached_property
    def rpc_transport(self) -> oslo_messaging.Transport:
        return self._transport(oslo_messaging.get_rpc_transport)

    @functools.cached_property
    def notification_transport(self) -> oslo_messaging.Transport:
        with self._blaming_the_notification_url():
            return self._transport(oslo_messaging.get_notification_transport)

    @property
    def notification_topic(self) -> str:
        """The first topic. neutron-server sends the same notifications to each of its topics."""
        return str((self._conf.oslo_messaging_notifications.topics or ["notifications"])[0])

    @property
    def bounded_queues(self) -> tuple[str, str]:
        """Those of casts and of notifications. The others expire, or carry DHCP agents' events."""
        return f"{DHCP_AGENT_TOPIC}.{self._host}", f"neutron-lsn.{self._host}"

    def call(self, topic: str, version: str, method: str, /, **arguments: object) -> Any:
        return self._caller.call(topic, version, method, **arguments)

    def check_options(self) -> None:
        """Validate the messaging options without connecting."""
        hooks.require_all()
        _ = self._rpc_probe, self._notification_probe
        _ = self.rpc_transport, self.notification_transport
        if self._rpc_probe and self._conf.oslo_messaging_rabbit.use_queue_manager:
            hooks.require_queue_counter(self._conf)

    def probe(self) -> str:
        """Try to log in once, for callers that must not wait for the broker."""
        answered = self._rpc_probe.log_in() if self._rpc_probe else "no RabbitMQ is in use"
        self._probe_notifications()
        return answered

    def compare_settings(self) -> str:
        """Compare our queue settings with neutron-server's queue, and with ours if they exist."""
        if self._rpc_probe is None:
            return self.probe()
        topics = (DHCP_AGENT_TOPIC, EVENTS_TOPIC, CONTROL_TOPIC)
        queues = [PLUGIN_TOPIC, *topics, *(f"{topic}.{self._host}" for topic in topics)]
        found = self._rpc_probe.compare_settings(queues)
        self._probe_notifications()
        return found

    def consumers(self, queue: str) -> int | None:
        """The queue's number of consumers. None if it does not exist, or without RabbitMQ."""
        return self._rpc_probe.consumers(queue) if self._rpc_probe else None

    def consume_casts(self, receiver: CastReceiver) -> None:
        """Consume casts to our host, and fanout casts to every DHCP agent."""
        if self._rpc_probe:
            self._rpc_probe.delete_if_unbounded(self.bounded_queues[0])
        self._start(self._server(DHCP_AGENT_TOPIC, DhcpAgentEndpoint(receiver)))

    def consume_plugin_events(self, receiver: EventReceiver) -> None:
        self._start(self._server(EVENTS_TOPIC, EventEndpoint(receiver)))

    def consume_plugin_calls(self, control: Control) -> None:
        self._start(self._server(CONTROL_TOPIC, ControlEndpoint(control)), threads=_CONTROL_THREADS)

    def cast_to_dhcp_agent(self, context: object, host: str, methodname: str, data: object) -> None:
        DhcpAgentsClient(self.rpc_transport).cast(context, host, methodname, data)

    def consume_notifications(self, receiver: NotificationReceiver) -> None:
        pool = self.bounded_queues[1]
        if probe := self._notification_probe if self._own_notification_url() else self._rpc_probe:
            probe.delete_if_unbounded(pool)
        # A separate listener pool gets copies, so we take nothing from Ceilometer or another agent.
        listener = oslo_messaging.get_notification_listener(
            self.notification_transport,
            [oslo_messaging.Target(topic=self.notification_topic)],
            [NotificationEndpoint(receiver)],
            pool=pool,
        )
        self._start(listener)

    def stop_consuming(self) -> None:
        """Returns when every message that was taken from the broker has been handled."""
        # Stop the consumers in parallel: each takes up to a second.
        with ThreadPoolExecutor(len(self._consumers) or 1) as threads:
            list(threads.map(lambda consumer: (consumer.stop(), consumer.wait()), self._consumers))
        self._consumers.clear()

    @functools.cached_property
    def _caller(self) -> BusCaller:
        return BusCaller(self.rpc_transport, self._conf.agent.report_interval)

    @functools.cached_property
    def _rpc_probe(self) -> BrokerProbe | None:
        return self._probe_of(self._url)

    @functools.cached_property
    def _notification_probe(self) -> BrokerProbe | None:
        """The probe for a separate notification broker. None if notifications use the RPC one."""
        url = self._own_notification_url()
        with self._blaming_the_notification_url():
            return self._probe_of(url) if url else None

    def _probe_of(self, url: str | None) -> BrokerProbe | None:
        is_rabbit = parse_url(self._conf, url).transport in _RABBIT_SCHEMES
        return BrokerProbe(self._conf, url) if is_rabbit else None

    def _probe_notifications(self) -> None:
        if probe := self._notification_probe:
            with self._blaming_the_notification_url():
                probe.log_in()

    def _own_notification_url(self) -> str | None:
        return None if self._url else self._conf.oslo_messaging_notifications.transport_url

    @contextlib.contextmanager
    def _blaming_the_notification_url(self) -> Iterator[None]:
        try:
            yield
        except BusMisconfigured as error:
            if self._own_notification_url() and error.option.startswith("transport_url"):
                error.option = f"[oslo_messaging_notifications] {error.option}"
            raise

    def _transport(self, make: Callable[..., Any]) -> oslo_messaging.Transport:
        try:
            return make(self._conf, self._url)
        except (oslo_messaging.MessagingException, ValueError):
            # These errors quote the URL, and so the password.
            raise BusMisconfigured("transport_url", "it is not a usable broker URL") from None
        except RuntimeError as error:  # The rabbit driver raises this only for the pool size.
            raise BusMisconfigured(
                "[oslo_messaging_rabbit] rpc_conn_pool_size", str(error)
            ) from None

    def _server(self, topic: str, endpoint: object) -> Any:
        target = oslo_messaging.Target(topic=topic, server=self._host)
        return oslo_messaging.get_rpc_server(self.rpc_transport, target, [endpoint])

    def _start(self, consumer: Any, threads: int = 1) -> None:
        """Start a consumer. One thread keeps events in order, and their handlers rarely block."""
        if threads == 1:
            hooks.handle_in_the_listener(consumer)
        try:
            consumer.start(override_pool_size=threads)
        except (amqp.exceptions.AccessRefused, amqp.exceptions.NotAllowed) as error:
            raise BusMisconfigured("transport_url", f"the broker refuses us: {error}") from error
        except oslo_messaging.MessageDeliveryFailure as error:
            cause = error.__context__
            if isinstance(cause, amqp.exceptions.PreconditionFailed):
                problem = f"the broker's queues differ; use neutron-server's settings ({cause})"
                raise BusMisconfigured(QUEUE_OPTIONS, problem) from error
            is_refused = isinstance(cause, amqp.exceptions.AccessRefused)
            kind = BusMisconfigured if is_refused else BrokerUnreachable
            raise kind("transport_url", str(error)) from error
        self._consumers.append(consumer)
