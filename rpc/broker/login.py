"""Logging in to the broker as oslo.messaging would, but without retries and with a clear error."""

import contextlib
import copy
import socket
import ssl

import amqp.exceptions
import kombu
import oslo_messaging
from oslo_config import cfg
from oslo_messaging._drivers import common, impl_rabbit

from ..errors import BrokerUnreachable, BusMisconfigured
from . import hooks

_GROUP = "oslo_messaging_rabbit"
_TLS_OPTIONS = f"transport_url or [{_GROUP}] ssl, ssl_ca_file, ssl_cert_file or ssl_key_file"
_SECONDS = 5
_BROKEN_OFF = (ssl.SSLEOFError, ssl.SSLSyscallError, ssl.SSLZeroReturnError)


class _Unopened(impl_rabbit.Connection):  # type: ignore[misc]
    """An oslo.messaging connection that never connects. It only interprets the URL and options."""

    def ensure_connection(self) -> None:
        pass


class BrokerLogin:
    def __init__(self, conf: cfg.ConfigOpts, url: oslo_messaging.TransportURL) -> None:
        """Raises BusMisconfigured for options that oslo.messaging would refuse later."""
        try:
            overlaid = common.ConfigOptsProxy(conf, url, _GROUP)
            #: The section's options, overridden by the URL's query, such as `?ssl=1`.
            self.options = overlaid.oslo_messaging_rabbit
        except (cfg.Error, ValueError):
            problem = f"what follows its ? is not a list of valid [{_GROUP}] options"
            raise BusMisconfigured("transport_url", problem) from None
        try:
            unopened = _Unopened(overlaid, url, common.PURPOSE_LISTEN)
        except (RuntimeError, oslo_messaging.exceptions.ConfigurationError) as error:
            text = str(error).replace(" ", "_").lower()
            found = [name for name in self.options if name in text]
            named = [name for name in found if sum(name in other for other in found) == 1]
            option = f"[{_GROUP}] {' or '.join(named)}"
            raise BusMisconfigured(option.rstrip(), str(error)) from None
        if not hasattr(unopened, "_url"):
            raise hooks.missing("oslo_messaging._drivers.impl_rabbit:Connection._url")
        self._urls: list[str] = unopened._url.split(";")
        self._tls = unopened.connection.ssl
        self._check_files()

    def connect(self) -> kombu.Connection:
        """Connect to the first live broker. Raises BrokerUnreachable if a retry may help."""
        problems, tls_faults = [], 0
        for url in self._urls:
            connection = self._connection(url)
            try:
                connection.ensure_connection(max_retries=0, reraise_as_library_errors=False)
                # amqp's own read_timeout is a socket option, which has no effect under eventlet.
                connection.connection.sock.settimeout(_SECONDS)
                return connection
            except (amqp.exceptions.AccessRefused, amqp.exceptions.NotAllowed) as error:
                problem = f"the broker refuses us ({name_of(connection)}: {error})"
                raise BusMisconfigured("transport_url", problem) from None
            except (OSError, amqp.exceptions.AMQPError) as error:
                tls_fault = self._tls_fault(connection, error)
                tls_faults += bool(tls_fault)
                problems.append(f"{name_of(connection)}: {tls_fault or error}")
        if tls_faults == len(problems):  # One node may have a bad certificate while others restart.
            raise BusMisconfigured(_TLS_OPTIONS, "; ".join(problems))
        problem = f"no broker can be reached ({'; '.join(problems)})"
        raise BrokerUnreachable("transport_url", problem)

    def _connection(self, url: str) -> kombu.Connection:
        return kombu.Connection(
            url,
            login_method=self.options.rabbit_login_method,
            ssl=copy.copy(self._tls),  # kombu writes the host's name into it.
            connect_timeout=_SECONDS,
        )

    def _check_files(self) -> None:
        options, context = self.options, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if not options.ssl:
            return
        try:
            option, files = "ssl_ca_file", options.ssl_ca_file
            if files:
                context.load_verify_locations(files)
            option, files = "ssl_cert_file or ssl_key_file", options.ssl_cert_file
            if files:
                files += f" with {options.ssl_key_file or 'the key in it'}"
                context.load_cert_chain(options.ssl_cert_file, options.ssl_key_file or None, "")
        except OSError as error:
            raise BusMisconfigured(
                f"[{_GROUP}] {option}", f"cannot read {files}: {error}"
            ) from None

    def _tls_fault(self, connection: kombu.Connection, error: Exception) -> str | None:
        if self._tls:
            is_fault = isinstance(error, ssl.SSLError) and not isinstance(error, _BROKEN_OFF)
            return f"TLS fails: {error}" if is_fault and "timed out" not in str(error) else None
        # A TLS port hangs up on plain AMQP, and so does a load balancer whose brokers are down.
        if not isinstance(error, ConnectionRefusedError | TimeoutError) and _speaks_tls(connection):
            return "it expects TLS, and ssl is off"
        return None


def name_of(connection: kombu.Connection) -> str:
    return f"{connection.host}, virtual host {connection.virtual_host}"


def _speaks_tls(connection: kombu.Connection) -> bool:
    """Whether the port speaks TLS. Only a handshake is sent, so any certificate is accepted."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with (
        contextlib.suppress(OSError),
        socket.create_connection((connection.hostname, connection.port), _SECONDS) as plain,
        context.wrap_socket(plain),
    ):
        return True
    return False
