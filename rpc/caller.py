"""RPC calls to neutron-server, as an administrator."""

import logging
import math
from typing import Any, Protocol

import amqp.exceptions
import kombu.exceptions
import oslo_messaging
from oslo_context import context as oslo_context

from .errors import CallFailed, NeutronRefused, NeutronUnreachable, NoSuchQueue

LOG = logging.getLogger(__name__)

#: The longest that a call may take while the server keeps sending call-monitor heartbeats.
_LONGEST_CALL_SECONDS = 1800
_DESCRIBE_SECONDS = 10
_SHORTEST_HEARTBEAT_SECONDS = 10
_ADMIN = {"is_admin": True, "roles": ["admin", "service"]}
#: A reader in a project that does not exist, and so sees only what every project may.
_STRANGER = {"is_admin": False, "roles": ["reader"], "project_id": "neutron-lsn-stranger"}
_BROKER_LOST = (ConnectionError, TimeoutError, kombu.exceptions.OperationalError)
#: RabbitMQ reports a dropped reply only to neutron-server. We see a timeout.
_TOO_LARGE = (
    "; if it answers other calls, the reply may exceed RabbitMQ's max_message_size, which is "
    "16 MiB from RabbitMQ 4 on, or about 14,000 ports: raise that"
)
_LARGE_REPLIES = {
    "get_active_networks_info": f"{_TOO_LARGE}, or load our plugin, which avoids this call",
    "get_network_info": _TOO_LARGE,
}


class Caller(Protocol):
    def call(self, topic: str, version: str, method: str, /, **arguments: object) -> Any:
        """With the argument `as_stranger`, the call has no rights but those of every project."""


class BusCaller:
    def __init__(
        self, transport: oslo_messaging.Transport, report_interval: float = math.inf
    ) -> None:
        # A call for which no queue exists yet then fails at once, instead of timing out.
        options = oslo_messaging.TransportOptions(at_least_once=True)
        self._client = oslo_messaging.get_rpc_client(
            transport, oslo_messaging.Target(), transport_options=options
        )
        self._silence_seconds = transport.conf.rpc_response_timeout
        # A lost heartbeat holds up the next, which must come before the write fence lapses.
        in_time = max(2 * report_interval, _SHORTEST_HEARTBEAT_SECONDS)
        self._heartbeat_seconds = min(in_time, self._silence_seconds)

    def call(self, topic: str, version: str, method: str, /, **arguments: object) -> Any:
        # Not a RequestContext, whose id would then head every later log line of this thread.
        rights = _STRANGER if arguments.pop("as_stranger", False) else _ADMIN
        context = rights | {"request_id": oslo_context.generate_request_id()}
        try:
            prepared = self._client.prepare(topic=topic, version=version, **self._patience(method))
            return prepared.call(context, method, **arguments)
        except oslo_messaging.RemoteError as error:
            raise NeutronRefused(method, error.exc_type, _first_line(error.value)) from error
        except oslo_messaging.MessagingTimeout as error:
            problem = f"neutron-server did not answer {method} in time"
            raise NeutronUnreachable(problem + _LARGE_REPLIES.get(method, "")) from error
        except oslo_messaging.MessageUndeliverable as error:
            raise NoSuchQueue(
                f"no neutron-server takes {method} on {topic}: is it up, with our transport_url "
                "and control_exchange, and in combined mode with our plugin?"
            ) from error
        except oslo_messaging.MessagingException as error:
            raise NeutronUnreachable(f"{method} did not reach neutron-server: {error}") from error
        except amqp.exceptions.AMQPError as error:
            raise NeutronUnreachable(f"the broker refuses {method}: {error}") from error
        except Exception as error:
            raise _sorted(method, error) from error

    def _patience(self, method: str) -> dict[str, float]:
        if method == "describe":  # A plugin that was removed leaves its queue behind.
            return {"timeout": _DESCRIBE_SECONDS}
        if method in ("report_state", "hold_writer"):
            return {"timeout": self._heartbeat_seconds}
        if method.startswith(("get_", "read_")):
            # Reads of a large cloud take minutes. The server's keep-alives tell slow from dead.
            return {"timeout": _LONGEST_CALL_SECONDS, "call_monitor_timeout": self._silence_seconds}
        return {}


def _sorted(method: str, error: Exception) -> Exception:
    kind, detail = type(error).__name__, _first_line(error)
    if _was_raised_in_the_server(error):
        return NeutronRefused(method, kind, detail)
    if isinstance(error, _BROKER_LOST):
        return NeutronUnreachable(f"{method} did not reach neutron-server: {detail}")
    LOG.debug("The call of %s failed", method, exc_info=error)
    return CallFailed(f"{method} failed in neutron-lsn, not in neutron-server: {kind}: {detail}")


def _was_raised_in_the_server(error: Exception) -> bool:
    """oslo.messaging re-raises a server's built-in exception under its original type.

    Only the server's traceback in the message tells it from our own. No other error is judged by
    its text.
    """
    has_traceback = "Traceback (most recent call last)" in str(error.args[:1])
    return has_traceback or type(error).__name__.endswith("_Remote")


def _first_line(value: object) -> str:
    return str(value).partition("\n")[0]
