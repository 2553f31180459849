"""A stand-in for neutron-server that knows only the events it has been shown."""

import copy
import threading
import uuid
from collections.abc import Collection, Iterable
from typing import Any

import netaddr
import oslo_messaging

from ...model.messages import events
from ...model.messages.fields import Fields, canonical_id
from ...model.messages.parsing import parse_network
from ...model.resources import DHCP_OWNER
from ...rpc.plugin_api import VERSION

Json = dict[str, Any]


class IpAddressGenerationFailure(oslo_messaging.RemoteError):  # type: ignore[misc]
    """Neutron's error of this name, in the form in which an RPC caller receives it.

    The in-process bus does not convert exceptions to RemoteError itself.
    """

    def __init__(self, message: str = "") -> None:
        super().__init__(type(self).__name__, message)


class NoPlugin:
    """The in-process bus would wait for a missing queue, so this says that there is no plugin."""

    target = oslo_messaging.Target(version=VERSION)

    def describe(self, context: object) -> None:
        return None


class StandInServer:
    """The RPC endpoint. It treats every network as scheduled to the calling agent."""

    target = oslo_messaging.Target(version="1.10")

    def __init__(self, spoken_for: Collection[str] = ()) -> None:
        """DHCP ports never get an address in `spoken_for`, because later events use those."""
        self._spoken_for = spoken_for
        self._lock = threading.RLock()
        self._deleted: set[str] = set()
        self.networks: dict[str, Json] = {}
        self.subnets: dict[str, Json] = {}
        self.ports: dict[str, Json] = {}
        self.ready: list[str] = []

    def learn(self, event_type: str, payload: Any) -> None:
        """Apply an event. A malformed one raises MalformedPayload and changes nothing."""
        parsed = events.parse_events(event_type, payload)
        resource = event_type.partition(".")[0]
        with self._lock:
            for position, event in enumerate(parsed):
                match event:
                    case events.PortChanged() | events.SubnetChanged() | events.NetworkChanged():
                        bodies = payload.get(f"{resource}s") or [payload[resource]]
                        self._put(resource, _with_canonical_ids(bodies[position]))
                    case (
                        events.PortDeleted(resource_id)
                        | events.SubnetDeleted(resource_id)
                        | events.NetworkRemoved(resource_id)
                    ):
                        self._delete(resource_id)

    def report_state(self, context: object, **_: object) -> str:
        return "alive"

    def get_networks(self, context: object, filters: Json | None = None, **_: object) -> list[Json]:
        with self._lock:
            wanted = (filters or {}).get("id", self.networks)
            return [dict(network) for key, network in self.networks.items() if key in wanted]

    def get_network_info(self, context: object, network_id: str, **_: object) -> Json | None:
        with self._lock:
            if network_id not in self.networks:
                return None
            subnets = _on(network_id, self.subnets.values())
            ports = _on(network_id, self.ports.values())
            return copy.deepcopy(self.networks[network_id] | {"subnets": subnets, "ports": ports})

    def get_active_networks_info(self, context: object, **_: object) -> list[Json | None]:
        with self._lock:
            up = [key for key, net in self.networks.items() if net.get("admin_state_up", True)]
            return [self.get_network_info(context, network_id) for network_id in up]

    @oslo_messaging.expected_exceptions(IpAddressGenerationFailure)  # type: ignore[untyped-decorator]
    def create_dhcp_port(self, context: object, port: Json, **_: object) -> Json | None:
        port_id = uuid.uuid4()
        mac = "fa:16:3f:" + port_id.bytes[:3].hex(":")
        blank = {"id": str(port_id), "mac_address": mac, "device_owner": DHCP_OWNER}
        return self._save_dhcp_port(blank, port["port"])

    @oslo_messaging.expected_exceptions(IpAddressGenerationFailure)  # type: ignore[untyped-decorator]
    def update_dhcp_port(
        self, context: object, port_id: str, port: Json, **_: object
    ) -> Json | None:
        with self._lock:
            known = self.ports.get(port_id)
            return self._save_dhcp_port(known, port["port"]) if known else None

    def release_dhcp_port(self, context: object, device_id: str, **_: object) -> None:
        with self._lock:
            for port in list(self.ports.values()):
                if port.get("device_id") == device_id:
                    self._delete(port["id"])

    def dhcp_ready_on_ports(self, context: object, port_ids: list[str]) -> None:
        self.ready += port_ids

    def _put(self, resource: str, body: Json) -> None:
        network_id: str = body["id" if resource == "network" else "network_id"]
        if {body["id"], network_id} & self._deleted:
            return
        if network_id not in self.networks:
            # A recording may start after the network was made. Some events repeat its body.
            self.networks[network_id] = _embedded_network(body) | {"id": network_id}
        store = {"network": self.networks, "subnet": self.subnets, "port": self.ports}[resource]
        known = store.get(body["id"], {})
        if _revision(body) >= _revision(known):
            store[body["id"]] = known | body if resource == "network" else body

    def _delete(self, resource_id: str) -> None:
        self._deleted.add(resource_id)
        self.networks.pop(resource_id, None)
        for store in (self.subnets, self.ports):
            store.pop(resource_id, None)
            for child in _on(resource_id, store.values()):
                del store[child["id"]]
        for port in self.ports.values():
            port["fixed_ips"] = [ip for ip in port["fixed_ips"] if ip["subnet_id"] != resource_id]

    def _save_dhcp_port(self, port: Json, changes: Json) -> Json | None:
        with self._lock:
            saved: Json = port | changes | {"revision_number": _revision(port) + 1}
            if "fixed_ips" in changes:
                subnet = self.subnets.get(changes["fixed_ips"][0]["subnet_id"])
                if subnet is None:
                    return None
                saved["fixed_ips"] = [{"subnet_id": subnet["id"], "ip_address": self._free(subnet)}]
            self.ports[saved["id"]] = saved
            return copy.deepcopy(saved)

    def _free(self, subnet: Json) -> str:
        ports = _on(subnet["network_id"], self.ports.values())
        held = {fixed["ip_address"] for port in ports for fixed in port["fixed_ips"]}
        for address in map(str, netaddr.IPNetwork(subnet["cidr"]).iter_hosts()):
            taken = address in held or address in self._spoken_for
            if not taken and address != subnet.get("gateway_ip"):
                return address
        raise IpAddressGenerationFailure(f"{subnet['cidr']} is full")


def _on(network_id: str, resources: Iterable[Json]) -> list[Json]:
    return [resource for resource in resources if resource["network_id"] == network_id]


def _with_canonical_ids(body: Json) -> Json:
    """Copy the body with canonical ids. Neutron's database ignores their case; dicts do not."""
    body = copy.deepcopy(body)
    fixed_ips = body.get("fixed_ips")
    for holder in (body, *(fixed_ips if isinstance(fixed_ips, list) else ())):
        for key in ("id", "network_id", "subnet_id"):
            if isinstance(holder, dict) and isinstance(holder.get(key), str):
                holder[key] = canonical_id(holder[key])
    return body


def _revision(body: Json) -> int:
    revision = body.get("revision_number")
    return revision if isinstance(revision, int) else 0


def _embedded_network(body: Json) -> Json:
    try:
        parse_network(Fields(body.get("network"), "network"))
    except ValueError:
        return {}
    return dict(body["network"])
