"""Looking at the broker through kombu. Unlike oslo.messaging, it neither waits nor creates."""

import contextlib
import ssl
from collections.abc import Iterable, Iterator
from typing import Any

import amqp.exceptions
import kombu
import oslo_messaging
from oslo_config import cfg

from .errors import BusMisconfigured

QUEUE_OPTIONS = (
    "[oslo_messaging_rabbit] amqp_durable_queues, amqp_auto_delete, rabbit_quorum_queue "
    "or rabbit_transient_quorum_queue"
)

_SECONDS = 5
_TRANSIENT = {"durable": False}


class BrokerProbe:
    """Its methods raise BusMisconfigured, also for a broker that is down."""

    def __init__(self, conf: cfg.ConfigOpts, url: str | None = None) -> None:
        self._conf = conf
        self._rabbit = conf.oslo_messaging_rabbit
        try:
            self._url = oslo_messaging.TransportURL.parse(conf, url)
        except (oslo_messaging.MessagingException, ValueError):
            # These errors quote the URL, and so the password.
            raise BusMisconfigured("transport_url", "it is not a usable broker URL") from None

    def log_in(self) -> str:
        """Returns the broker that answered."""
        with self._connected() as connection:
            return _name(connection)

    def compare_settings(self, queues: Iterable[str]) -> str:
        """Of the exchange, and of those queues that exist. Declaring them alike changes nothing."""
        exchange, rabbit = self._conf.control_exchange, self._rabbit
        kind = {
            "durable": rabbit.amqp_durable_queues or rabbit.rabbit_quorum_queue,
            "auto_delete": rabbit.amqp_auto_delete,
        }
        with self._connected() as connection:
            if _refusal(connection, "exchange_declare", exchange, "topic", passive=True):
                problem = f"the broker has no exchange {exchange!r}, so no neutron-server uses it"
                raise BusMisconfigured("control_exchange or transport_url", problem)
            refusals = [
                _refusal(connection, "queue_declare", queue, arguments=self._arguments(), **kind)
                for queue in queues
                if not _refusal(connection, "queue_declare", queue, passive=True)
            ]
            # oslo.messaging makes do with an exchange that is not durable.
            if _refusal(connection, "exchange_declare", exchange, "topic", **kind | _TRANSIENT):
                refusals.append(_refusal(connection, "exchange_declare", exchange, "topic", **kind))
            if refusal := next(filter(None, refusals), None):
                raise BusMisconfigured(QUEUE_OPTIONS, f"the broker's settings differ ({refusal})")
            return f"{_name(connection)}; exchange {exchange} and its queues match our settings"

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
        connection = self._connect()
        try:
            yield connection
            connection.release()
        except (OSError, amqp.exceptions.AMQPError) as error:
            raise BusMisconfigured("transport_url", f"{_name(connection)}: {error}") from error
        finally:
            connection.collect()

    def _connect(self) -> kombu.Connection:
        problems = []
        for host in self._url.hosts or [oslo_messaging.TransportHost("localhost")]:
            connection = self._connection(host)
            try:
                return connection.ensure_connection(max_retries=0, reraise_as_library_errors=False)
            except (OSError, amqp.exceptions.AMQPError) as error:
                problems.append(f"{_name(connection)}: {error}")
        raise BusMisconfigured("transport_url", f"no broker can be reached ({'; '.join(problems)})")

    def _connection(self, host: oslo_messaging.TransportHost) -> kombu.Connection:
        return kombu.Connection(
            hostname=host.hostname,
            port=host.port or 5672,
            userid=host.username,
            password=host.password,
            virtual_host=self._url.virtual_host or "/",
            transport="pyamqp",
            login_method=self._rabbit.rabbit_login_method,
            ssl=self._tls(host.hostname),
            connect_timeout=_SECONDS,
            transport_options={"read_timeout": _SECONDS, "write_timeout": _SECONDS},
        )

    def _tls(self, hostname: str) -> dict[str, object] | bool:
        rabbit = self._rabbit
        files = {"keyfile": rabbit.ssl_key_file, "certfile": rabbit.ssl_cert_file}
        tls: dict[str, object] = {name: path for name, path in files.items() if path}
        if rabbit.ssl_ca_file:
            tls |= {"ca_certs": rabbit.ssl_ca_file, "cert_reqs": ssl.CERT_REQUIRED}
            tls["server_hostname"] = hostname
        return bool(rabbit.ssl) and (tls or True)


def _name(connection: kombu.Connection) -> str:
    return f"{connection.host}, virtual host {connection.virtual_host}"


def _refusal(connection: kombu.Connection, method: str, *names: str, **options: Any) -> str | None:
    channel = connection.channel()  # The broker closes a channel when it refuses.
    try:
        getattr(channel, method)(*names, **options)
    except amqp.exceptions.ChannelError as error:
        return str(error.reply_text)
    channel.close()
    return None
