"""Runs the real agent against an in-process bus, a temporary database and the simulator."""

import contextlib
import itertools
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import oslo_messaging
import tenacity
from oslo_config import cfg

from ...agent.service import Service
from ...model.messages.events import PortChanged, parse_events
from ...model.messages.fields import MalformedPayload
from ...nsx.backend import NsxBackend
from ...nsx.simulator.cluster import Cluster
from ...nsx.simulator.server import ControllerServer
from ...nsx.state import LsnState
from ...rpc.neutron import DHCP_AGENT_TOPIC, LSN_PLUGIN_TOPIC, PLUGIN_TOPIC, REPORTS_TOPIC
from .recording import Message
from .stand_in import NoPlugin, StandInServer

_LONGEST_STEP_SECONDS = 300


@dataclass(frozen=True)
class NetworkResult:
    id: str
    name: str
    #: The LSN as read back from the simulator.
    lsn: LsnState | None
    unserved: list[str]


def play(
    messages: Sequence[Message],
    conf: cfg.ConfigOpts,
    nsx_version: str,
    on_malformed: Callable[[Message, MalformedPayload], None],
) -> list[NetworkResult]:
    """Replay the messages without touching any real service.

    Only the DHCP and metadata options of `conf` take effect.
    """
    with contextlib.ExitStack() as stack:
        controller = ControllerServer(Cluster(nsx_version))
        stack.callback(controller.stop)
        _isolate(conf, controller, stack.enter_context(tempfile.TemporaryDirectory()))
        service = Service(conf, bus_url="fake:")
        stack.callback(service.database.close)
        server = StandInServer(_addresses_in(messages))
        for topic in (PLUGIN_TOPIC, REPORTS_TOPIC, LSN_PLUGIN_TOPIC):
            target = oslo_messaging.Target(topic=topic, server="stand-in")
            endpoint = oslo_messaging.get_rpc_server(
                service.bus.rpc_transport, target, [server, NoPlugin()]
            )
            endpoint.start()
            stack.callback(endpoint.wait)
            stack.callback(endpoint.stop)
        service.start()
        stack.callback(service.stop)

        sender = _Sender(service, conf.host)
        sender.wait_until_settled()
        for _, step in itertools.groupby(messages, key=lambda message: message.step):
            for message in step:
                try:
                    server.learn(message.event_type, message.payload)
                except MalformedPayload as error:
                    on_malformed(message, error)
                sender.send(message)
            sender.wait_until_settled()
        return [_result(service, network) for network in server.networks.values()]


class _Sender:
    def __init__(self, service: Service, host: str) -> None:
        bus = service.bus
        target = oslo_messaging.Target(topic=DHCP_AGENT_TOPIC, server=host)
        self._casts = oslo_messaging.get_rpc_client(bus.rpc_transport, target)
        self._notifications = oslo_messaging.Notifier(
            bus.notification_transport, "replay", "messaging", topics=[bus.notification_topic]
        )
        self._agent = service.agent
        self._sent: Counter[bool] = Counter()

    def send(self, message: Message) -> None:
        self._sent[message.is_cast] += 1
        if message.is_cast:
            self._casts.cast({}, message.method, payload=message.payload)
        else:
            self._notifications.info({}, message.method, message.payload)

    def wait_until_settled(self) -> None:
        settled = tenacity.Retrying(
            retry=tenacity.retry_if_not_result(bool),
            wait=tenacity.wait_fixed(0.005),
            stop=tenacity.stop_after_delay(_LONGEST_STEP_SECONDS),
            retry_error_callback=lambda state: False,
        )(self._is_settled)
        if not settled:
            raise TimeoutError(f"the agent did not finish a step in {_LONGEST_STEP_SECONDS} s")

    def _is_settled(self) -> bool:
        notifier = self._agent.notifier
        handled = (notifier.casts.handled, notifier.notifications.handled)
        return handled == (self._sent[True], self._sent[False]) and self._agent.is_idle()


def _isolate(conf: cfg.ConfigOpts, controller: ControllerServer, directory: str) -> None:
    overrides: dict[str | None, dict[str, object]] = {
        None: {
            "host": "replay",
            "resync_rate": 0,
            "ipam_driver": "lsn_sql",
            "nsx_controllers": [controller.url],
            "nsx_user": "admin",
            "nsx_password": "admin",
            "nsx_ca_file": None,
            "default_service_cluster_uuid": controller.cluster.cluster_id,
            "default_tz_uuid": str(uuid.uuid4()),
        },
        "lsn": {"agent_mode": "agentless", "backend": "nsx"},
        "ml2": {"mechanism_drivers": []},
        "monitoring": {"enabled": False},
        "oslo_messaging_metrics": {"metrics_enabled": False},
        "database": {"connection": f"sqlite:///{directory}/replay.sqlite"},
    }
    for group, values in overrides.items():
        for name, value in values.items():
            conf.set_override(name, value, group)
    # No guest asks here, and the real defaults would have all metadata reported as unserved.
    conf.set_default("metadata_server_address", "203.0.113.10", "lsn_metadata")
    conf.set_default("metadata_shared_secret", "replay", "lsn_metadata")


def _addresses_in(messages: Iterable[Message]) -> set[str]:
    addresses: set[str] = set()
    for message in messages:
        with contextlib.suppress(MalformedPayload):
            for event in parse_events(message.event_type, message.payload):
                if isinstance(event, PortChanged):
                    addresses.update(fixed.ip_address for fixed in event.port.fixed_ips)
    return addresses


def _result(service: Service, network: dict[str, Any]) -> NetworkResult:
    network_id, status = network["id"], service.agent.status
    manager = cast(NsxBackend, service.backend).manager
    lsn_id = manager.find_lsn(network_id)
    lsn = manager.read_lsn(lsn_id) if lsn_id else None
    return NetworkResult(network_id, network.get("name") or "", lsn, status.describe(network_id))
