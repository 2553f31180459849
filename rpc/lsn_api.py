"""The calls and casts between our plugin in neutron-server and the agent."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import amqp.exceptions
import oslo_messaging

from ..model.findings import Finding
from ..model.messages.fields import as_id
from ..model.rules.eligibility import Obstacle, Severity
from .deadline import in_background
from .neutron import AGENT_BINARY, DHCP_AGENT_TOPIC
from .plugin_api import UPGRADE_BOTH, VERSION

#: Calls to one agent, from the plugin and `net-sync`. They block, so they get a thread pool.
CONTROL_TOPIC = "lsn_agent"
#: The plugin's casts: fanned out to all LSN agents, or taken by any one of them.
EVENTS_TOPIC = "lsn_events"
#: How long the agent works on a call before it answers that it has failed.
PATIENCE_SECONDS = 45

#: How long the agent inspects a port before it answers with what it has.
INSPECTION_SECONDS = 20

_REPORT_SECONDS = 10
#: Allowed on top of a call's own timeout, for the broker to take the request.
_SENDING_SECONDS = 3


class AgentFailed(Exception):
    """The agent did not answer, or could not do it. The message says which."""


class AgentSilent(AgentFailed):
    pass


@dataclass(frozen=True)
class LsnReport:
    lsn_id: str | None
    port_ids: Sequence[str]
    unserved: Sequence[str]


class Control(Protocol):
    def catch_up(self, network_id: str, *, scheduled: bool | None = None) -> str | None:
        """Reread the network and reconcile it with its stored side. Returns the error, if any."""

    def sync(self, network_id: str, *, may_delete: bool) -> str | None:
        """Like `catch_up`, but also audit IPAM and the back end, and report what is unserved."""

    def report(self, network_id: str) -> LsnReport: ...

    def losses(self, network_ids: Sequence[str]) -> dict[str, list[Obstacle]]:
        """By network, what its guests would lose on this agent's LSN. It changes nothing."""

    def lacks_notifications(self) -> bool:
        """Whether the agent hears casts without notifications, and has no plugin to make up."""

    def registration(self) -> Mapping[str, object] | None:
        """What the agent's heartbeats carry. None until it has been admitted."""

    def inspect_port(self, network_id: str, port_id: str, *, with_backend: bool) -> list[Finding]:
        """Read what IPAM holds for the port, and with `with_backend` what its LSN holds."""


class EventReceiver(Protocol):
    def relay(
        self, context: object, data: object, methodname: str, hosts: Sequence[str]
    ) -> None: ...


class ControlEndpoint:
    """The agent's control API. Late or repeated calls are harmless.

    The agent acts on the network's stored side (DHCP agents or LSN), not on the call alone.
    """

    target = oslo_messaging.Target(version=VERSION)

    def __init__(self, control: Control) -> None:
        self._control = control

    def prepare(self, context: object, network_id: str) -> str | None:
        return self._control.catch_up(as_id(network_id))

    def activate(self, context: object, network_id: str) -> str | None:
        return self._control.catch_up(as_id(network_id), scheduled=True)

    def discard(self, context: object, network_id: str) -> str | None:
        return self._control.catch_up(as_id(network_id), scheduled=False)

    def sync(self, context: object, network_id: str, may_delete: bool) -> str | None:
        return self._control.sync(as_id(network_id), may_delete=may_delete)

    def report(self, context: object, network_id: str) -> dict[str, Any]:
        return dataclasses.asdict(self._control.report(as_id(network_id)))

    def losses(self, context: object, network_ids: list[str]) -> dict[str, list[list[str]]]:
        found = self._control.losses(list(map(as_id, network_ids)))
        return {key: [[o.severity.name, o.reason] for o in each] for key, each in found.items()}

    def lacks_notifications(self, context: object) -> bool:
        return self._control.lacks_notifications()

    def registration(self, context: object) -> Mapping[str, object] | None:
        return self._control.registration()

    def inspect_port(
        self, context: object, network_id: str, port_id: str, with_backend: bool
    ) -> list[dict[str, str]]:
        ids = as_id(network_id), as_id(port_id)
        found = self._control.inspect_port(*ids, with_backend=with_backend)
        return [finding.as_dict() for finding in found]


class EventEndpoint:
    target = oslo_messaging.Target(version=VERSION)

    def __init__(self, receiver: EventReceiver) -> None:
        self._receiver = receiver

    def event(self, context: object, name: str, payload: object, hosts: Sequence[str] = ()) -> None:
        self._receiver.relay(context, payload, str(name), hosts)


class DhcpAgentsClient:
    """Casts to stock DHCP agents and LSN agents alike, as neutron-server's notifier would."""

    def __init__(self, transport: oslo_messaging.Transport) -> None:
        target = oslo_messaging.Target(topic=DHCP_AGENT_TOPIC, version="1.0")
        self._client = oslo_messaging.get_rpc_client(transport, target)

    def cast(self, context: object, host: str, methodname: str, payload: object) -> None:
        method = methodname.replace(".", "_")
        self._client.prepare(server=host).cast(context or {}, method, payload=payload)


class LsnAgentClient:
    """The client for calls and casts to LSN agents. Calls raise AgentFailed."""

    def __init__(self, transport: oslo_messaging.Transport) -> None:
        self._client = oslo_messaging.get_rpc_client(
            transport, oslo_messaging.Target(version=VERSION)
        )
        #: By host. A listing must not wait for a silent agent once for each of its networks.
        self._unanswered: dict[str, str] = {}

    def prepare(self, host: str, network_id: str) -> None:
        self._order(host, "prepare", network_id)

    def activate(self, host: str, network_id: str) -> None:
        self._order(host, "activate", network_id)

    def discard(self, host: str, network_id: str) -> None:
        self._order(host, "discard", network_id)

    def report(self, host: str, network_id: str) -> LsnReport:
        reply = self._ask(host, "report", _REPORT_SECONDS, network_id=network_id)
        return LsnReport(reply["lsn_id"], reply["port_ids"], reply["unserved"])

    def losses(self, host: str, network_ids: Sequence[str]) -> dict[str, list[Obstacle]]:
        """A network that the agent cannot read is left out."""
        reply = self._ask(host, "losses", PATIENCE_SECONDS, network_ids=list(network_ids))
        return {
            network_id: [Obstacle(Severity[severity], reason) for severity, reason in pairs]
            for network_id, pairs in reply.items()
        }

    def lacks_notifications(self, host: str) -> bool:
        return bool(self._ask(host, "lacks_notifications", _REPORT_SECONDS))

    def registration(self, host: str) -> Mapping[str, Any] | None:
        return self._ask(host, "registration", _REPORT_SECONDS)  # type: ignore[no-any-return]

    def inspect_port(
        self, host: str, network_id: str, port_id: str, *, with_backend: bool
    ) -> list[Finding]:
        arguments = {"network_id": network_id, "port_id": port_id, "with_backend": with_backend}
        reply = self._ask(host, "inspect_port", INSPECTION_SECONDS + 2, **arguments)
        return list(map(Finding.from_dict, reply))

    def sync(self, host: str, network_id: str, *, may_delete: bool) -> None:
        self._order(host, "sync", network_id, may_delete=may_delete)

    def tell_all(self, context: Mapping[str, object], name: str, payload: object) -> None:
        """Cast an event to all LSN agents: each caches the networks scheduled to none of them."""
        prepared = self._client.prepare(topic=EVENTS_TOPIC, fanout=True)
        try:
            prepared.cast(context, "event", name=name, payload=payload)
        except oslo_messaging.MessageDeliveryFailure as error:
            # The fanout exchange is deleted with the last agent. The next agent resyncs at start.
            if not isinstance(error.__context__, amqp.exceptions.NotFound):
                raise

    def relay(
        self, context: Mapping[str, object], name: str, payload: object, hosts: Sequence[str]
    ) -> None:
        """Ask any one LSN agent to forward the event to the DHCP agents on `hosts`."""
        prepared = self._client.prepare(topic=EVENTS_TOPIC)
        prepared.cast(context, "event", name=name, payload=payload, hosts=list(hosts))

    def _order(self, host: str, method: str, network_id: str, **arguments: object) -> None:
        arguments["network_id"] = network_id
        if problem := self._call(host, method, PATIENCE_SECONDS + 5, **arguments):
            raise AgentFailed(f"{AGENT_BINARY} on {host} says: {problem}")

    def _ask(self, host: str, method: str, seconds: int, **arguments: object) -> Any:
        """A call that changes nothing, and so can be abandoned while the broker is down."""
        if host not in self._unanswered:
            call = in_background(lambda: self._call(host, method, seconds, **arguments))
            try:
                return call.result(seconds + _SENDING_SECONDS)
            except AgentSilent as error:
                self._unanswered[host] = str(error)
            except TimeoutError:
                self._unanswered[host] = f"the broker takes no call to {AGENT_BINARY} on {host}"
        raise AgentSilent(self._unanswered[host])

    def _call(self, host: str, method: str, seconds: int, **arguments: object) -> Any:
        # Call-monitor heartbeats distinguish a dead agent from one that waits for its back end.
        prepared = self._client.prepare(
            topic=CONTROL_TOPIC, server=host, timeout=seconds, call_monitor_timeout=_REPORT_SECONDS
        )
        with _naming(host):
            return prepared.call({}, method, **arguments)


@contextlib.contextmanager
def _naming(host: str) -> Iterator[None]:
    try:
        yield
    except oslo_messaging.MessagingTimeout as error:
        raise AgentSilent(f"{AGENT_BINARY} on {host} does not answer") from error
    except oslo_messaging.MessagingException as error:
        if getattr(error, "exc_type", None) == "UnsupportedVersion":
            problem = f"{AGENT_BINARY} on {host} lacks version {VERSION} of our calls"
            raise AgentFailed(f"{problem}; {UPGRADE_BOTH}") from error
        cause = str(error).partition("\n")[0]
        raise AgentFailed(f"the call to {AGENT_BINARY} on {host} failed: {cause}") from error
