"""A neutron-server that answers from memory, with bodies as large as the recorded real ones."""

import contextlib
import ipaddress
import json
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import oslo_messaging

from neutron_lsn.rpc.neutron import DHCP_AGENT_TOPIC, LSN_PLUGIN_TOPIC, PLUGIN_TOPIC, REPORTS_TOPIC
from tools import CLONE
from tools.lab.neutron.fake_neutron import PLUGIN, AsPlugin
from tools.lab.neutron.paging_plugin import pager
from tools.lab.neutron.server import transport_for

Json = dict[str, Any]

_RECORDING = CLONE / "examples/tenant-day/events.jsonl"
_LONGEST_SILENCE_SECONDS = 600


def _recorded(resource: str) -> Json:
    messages = map(json.loads, _RECORDING.read_text().splitlines())
    cast = next(m for m in messages if m["method"] == f"{resource}_create_end")
    return dict(cast["payload"][resource])


_PORT, _SUBNET = _recorded("port"), _recorded("subnet")
_NETWORK = _PORT.pop("network") | {"provider:physical_network": "rack1"}
_PORT["binding:host_id"] = "compute-1"
del _SUBNET["network"]
_LEAN_FIELDS = (
    *("id", "network_id", "project_id", "mac_address", "fixed_ips", "device_id", "device_owner"),
    *("status", "revision_number", "binding:host_id", "binding:vnic_type"),
)


class _Network:
    """A subnet with a router, so that each guest needs both DHCP and metadata."""

    def __init__(self, guests: int, cidr: str) -> None:
        self._prefix = ipaddress.IPv4Network(cidr)
        self.id, self._subnet_id = str(uuid.uuid4()), str(uuid.uuid4())
        self.body = _NETWORK | {"id": self.id, "subnets": [self._subnet_id]}
        self.ports: list[Json] = []
        self.lean_ports: list[Json] = []
        self.add_port("network:router_interface")
        self.guest_ids = [self.add_port()["id"] for _ in range(guests)]

    def add_port(self, owner: str = "compute:nova", device_id: str = "") -> Json:
        number = len(self.ports)
        address = str(self._prefix[1 + number])
        port = _PORT | {
            "id": str(uuid.uuid4()),
            "network_id": self.id,
            "mac_address": "fa:16:3e:" + number.to_bytes(3).hex(":"),
            "device_owner": owner,
            "device_id": device_id or str(uuid.uuid4()),
            "fixed_ips": [{"subnet_id": self._subnet_id, "ip_address": address}],
        }
        self.ports.append(port)
        self.lean_ports.append({key: port[key] for key in _LEAN_FIELDS})
        return port

    def info(self) -> Json:
        subnet = _SUBNET | {
            "id": self._subnet_id,
            "network_id": self.id,
            "cidr": str(self._prefix),
            "gateway_ip": str(self._prefix[1]),
            "allocation_pools": [{"start": str(self._prefix[2]), "end": str(self._prefix[-2])}],
            "host_routes": [],
        }
        kept = {key: self.body[key] for key in ("id", "project_id", "admin_state_up", "mtu")}
        return kept | {"subnets": [subnet], "non_local_subnets": [], "ports": self.ports}


class StandIn:
    target = oslo_messaging.Target(version="1.10")

    def __init__(self, sizes: Sequence[int], host: str, *, has_plugin: bool = False) -> None:
        """`sizes` are the networks' numbers of guests. The agent on `host` hosts them all."""
        own = ipaddress.IPv4Network("10.0.0.0/8").subnets(new_prefix=24 if len(sizes) > 99 else 16)
        self.networks = [_Network(size, str(next(own))) for size in sizes]
        self._by_id = {network.id: network for network in self.networks}
        self._host, self._has_plugin = host, has_plugin
        self._unready: set[str] = set()
        self._changed = threading.Condition()
        self._all_ready_at = 0.0
        self._pager = pager(self._lean_info, lambda port_id: port_id in self._unready)

    @contextlib.contextmanager
    def serving(self, transport_url: str) -> Iterator[None]:
        transport = transport_for(transport_url)
        target = oslo_messaging.Target(topic=DHCP_AGENT_TOPIC, server=self._host)
        self._agent = oslo_messaging.get_rpc_client(transport, target)
        servers = [
            oslo_messaging.get_rpc_server(
                transport, oslo_messaging.Target(topic=t, server="s"), [self, AsPlugin(self)]
            )
            for t in (PLUGIN_TOPIC, REPORTS_TOPIC, LSN_PLUGIN_TOPIC)
        ]
        with contextlib.ExitStack() as stack:
            stack.callback(transport.cleanup)
            for server in servers:
                server.start()
                stack.callback(server.wait)
                stack.callback(server.stop)
            yield

    @contextlib.contextmanager
    def timing_start(self, seconds: list[float]) -> Iterator[None]:
        """Start the agent inside this. Appends how long it takes until all guests are ready."""
        self._unready = {key for network in self.networks for key in network.guest_ids}
        began = time.perf_counter()
        yield
        seconds.append(self._await_ready() - began)

    def time_new_ports(self, networks: Sequence[_Network]) -> float:
        """Cast a new port on each. Returns the seconds until all are ready."""
        ports = [network.add_port() | {"network": network.body} for network in networks]
        self._unready = {port["id"] for port in ports}
        began = time.perf_counter()
        for port in ports:
            self._agent.cast({}, "port_create_end", payload={"port": port, "priority": 5})
        return self._await_ready() - began

    def delete_a_port(self, network: _Network) -> None:
        network.lean_ports.pop()
        payload = {"port_id": network.ports.pop()["id"], "network_id": network.id}
        self._agent.cast({}, "port_delete_end", payload=payload)

    def _lean_info(self, network_id: str) -> Json:
        """Our plugin sends only some fields of a port."""
        network = self._by_id[network_id]
        return network.info() | {"ports": network.lean_ports}

    def _await_ready(self) -> float:
        with self._changed:
            while self._unready:
                if not self._changed.wait(_LONGEST_SILENCE_SECONDS):
                    raise TimeoutError(f"{len(self._unready)} ports did not become ready")
            return self._all_ready_at

    def dhcp_ready_on_ports(self, context: object, port_ids: list[str]) -> None:
        with self._changed:
            if self._unready:
                self._unready.difference_update(port_ids)
                self._all_ready_at = time.perf_counter()
                self._changed.notify_all()

    def report_state(self, context: object, **_: object) -> str:
        return "alive"

    def get_networks(self, context: object, filters: Json | None = None, **_: object) -> list[Json]:
        wanted = (filters or {}).get("id", self._by_id)
        return [self._by_id[key].body for key in wanted if key in self._by_id]

    def get_network_info(self, context: object, network_id: str, **_: object) -> Json:
        return self._by_id[network_id].info()

    def get_active_networks_info(self, context: object, **_: object) -> list[Json]:
        return [network.info() for network in self.networks]

    def get_ports(self, context: object, **_: object) -> list[Json]:
        """The stock agent asks so for OVN's metadata port, which is not there."""
        return []

    def create_dhcp_port(self, context: object, port: Json, **_: object) -> Json:
        wanted = port["port"]
        created = self._by_id[wanted["network_id"]].add_port("network:dhcp", wanted["device_id"])
        created["binding:host_id"] = self._host
        return created

    def describe(self, context: object) -> Json | None:
        return PLUGIN if self._has_plugin else None

    def claim_networks(self, context: object, host: str) -> None:
        """They are all its own already."""

    def hold_writer(self, context: object, **_: object) -> bool:
        return True

    def is_disabled(self, context: object, host: str) -> bool:
        return False

    def get_network_ids(self, context: object) -> list[str]:
        return list(self._by_id)

    def read_networks(self, context: object, host: str, digests: Json) -> Json:
        return self._pager.read_networks(digests)

    def read_more_ports(self, context: object, **place: str) -> Json:
        return self._pager.read_more_ports(**place)

    def lift_blocks(self, context: object, versions: dict[str, str]) -> list[Json]:
        self.dhcp_ready_on_ports(context, list(versions))
        return []

    def get_placements(self, context: object, network_ids: list[str]) -> dict[str, Json]:
        return {key: {"side": "lsn", "host": self._host, "enabled": True} for key in network_ids}
