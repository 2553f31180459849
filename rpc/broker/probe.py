"""Inspecting the broker through kombu, without oslo.messaging's retries or queue creation."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import amqp.exceptions
import kombu
import oslo_messaging
from oslo_config import cfg

from ..errors import BrokerUnreachable, BusMisconfigured
from .limits import BOUND_ARGUMENT, QUEUE_BOUND
from .login import BrokerLogin, name_of

QUEUE_OPTIONS = (
    "[oslo_messaging_rabbit] amqp_durable_queues, amqp_auto_delete, rabbit_quorum_queue "
    "or rabbit_transient_quorum_queue"
)

_TRANSIENT = {"durable": False}


class BrokerProbe:
    """Methods raise BusMisconfigured, or its subclass BrokerUnreachable if the broker is down."""

    def __init__(self, conf: cfg.ConfigOpts, url: str | None = None) -> None:
        self._conf = conf
        self._login = BrokerLogin(conf, parse_url(conf, url))
        self._rabbit = self._login.options

    def log_in(self) -> str:
        """Log in, and return the name of the broker that answered."""
        with self._connected() as connection:
            return name_of(connection)

    def consumers(self, queue: str) -> int | None:
        """The queue's number of consumers, or None if there is no such queue."""
        with self._connected() as connection:
            try:
                return int(connection.channel().queue_declare(queue, passive=True).consumer_count)
            except amqp.exceptions.NotFound:
                return None

    def compare_settings(self, queues: Iterable[str]) -> str:
        """Check that the exchange, and those of `queues` that exist, match our settings.

        The check redeclares them, which changes nothing if the settings match.
        """
        exchange, kind = self._conf.control_exchange, self._kind()
        with self._connected() as connection:
            if _refusal(connection, "exchange_declare", exchange, "topic", passive=True):
                problem = f"the broker has no exchange {exchange!r}, so no neutron-server uses it"
                raise BusMisconfigured("control_exchange or transport_url", problem)
            refusals = [
                _refusal(connection, "queue_declare", queue, arguments=self._arguments(), **kind)
                for queue in queues
                if not _refusal(connection, "queue_declare", queue, passive=True)
            ]
            # oslo.messaging falls back to a non-durable exchange, so accept one here too.
            if _refusal(connection, "exchange_declare", exchange, "topic", **kind | _TRANSIENT):
                refusals.append(_refusal(connection, "exchange_declare", exchange, "topic", **kind))
            if refusal := next((r for r in refusals if r and BOUND_ARGUMENT not in r), None):
                raise BusMisconfigured(QUEUE_OPTIONS, f"the broker's settings differ ({refusal})")
            return f"{name_of(connection)}; exchange {exchange} and its queues match our settings"

    def delete_if_unbounded(self, queue: str) -> None:
        """A queue's arguments cannot be changed, so its consumer must declare it anew."""
        bounded = self._arguments() | QUEUE_BOUND
        with self._connected() as connection:
            if _refusal(connection, "queue_declare", queue, passive=True):
                return
            refusal = _refusal(
                connection, "queue_declare", queue, arguments=bounded, **self._kind()
            )
            if refusal and BOUND_ARGUMENT in refusal:
                connection.channel().queue_delete(queue)

    def _kind(self) -> dict[str, bool]:
        rabbit = self._rabbit
        return {
            "durable": rabbit.amqp_durable_queues or rabbit.rabbit_quorum_queue,
            "auto_delete": rabbit.amqp_auto_delete,
        }

    def _arguments(self) -> dict[str, object]:
        rabbit = self._rabbit
        if not rabbit.rabbit_quorum_queue:
            return {"x-ha-policy": "all"} if rabbit.rabbit_ha_queues else {}
        arguments = {
            "x-queue-type": "quorum",
            "x-delivery-limit": rabbit.rabbit_quorum_delivery_limit,
            "x-max-in-memory-length": rabbit.rabbit_quorum_max_memory_length,
            "x-max-in-memory-bytes": rabbit.rabbit_quorum_max_memory_bytes,
        }
        return {name: value for name, value in arguments.items() if value}

    @contextlib.contextmanager
    def _connected(self) -> Iterator[kombu.Connection]:
        connection = self._login.connect()
        try:
            yield connection
            connection.release()
        except (OSError, amqp.exceptions.AMQPError) as error:
            raise BrokerUnreachable("transport_url", f"{name_of(connection)}: {error}") from error
        finally:
            connection.collect()


def parse_url(conf: cfg.ConfigOpts, url: str | None) -> oslo_messaging.TransportURL:
    try:
        return oslo_messaging.TransportURL.parse(conf, url)
    except (oslo_messaging.MessagingException, ValueError):
        # These errors quote the URL, and so the password.
        raise BusMisconfigured("transport_url", "it is not a usable broker URL") from None


def _refusal(connection: kombu.Connection, method: str, *names: str, **options: Any) -> str | None:
    channel = connection.channel()  # The broker closes a channel when it refuses.
    try:
        getattr(channel, method)(*names, **options)
    except amqp.exceptions.ChannelError as error:
        return str(error.reply_text)
    channel.close()
    return None
