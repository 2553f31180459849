"""Casts and notifications, as typed hints about what changed."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ..resources import FloatingIp, Network, Port
from .fields import Fields, MalformedPayload, as_address, as_id
from .parsing import parse_floating_ip, parse_network, parse_port, parse_subnet


@dataclass(frozen=True, slots=True)
class PortChanged:
    port: Port

    @property
    def port_id(self) -> str:
        return self.port.id

    @property
    def network_id(self) -> str:
        return self.port.network_id


@dataclass(frozen=True, slots=True)
class PortDeleted:
    port_id: str
    #: Older servers leave the network out of deletions.
    network_id: str | None
    #: As far as the event names them.
    addresses: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True, slots=True)
class SubnetChanged:
    """A subnet's change can alter ports without any port event, so the network is read again."""

    network_id: str
    enable_dhcp: bool


@dataclass(frozen=True, slots=True)
class SubnetDeleted:
    subnet_id: str
    network_id: str | None


@dataclass(frozen=True, slots=True)
class NetworkChanged:
    network_id: str
    #: None when the event holds only an id.
    network: Network | None = None


@dataclass(frozen=True, slots=True)
class NetworkRemoved:
    """The network was deleted, or only unscheduled from this agent. A read shows which."""

    network_id: str


@dataclass(frozen=True, slots=True)
class DeviceChanged:
    """A router or floating IP changed. Its ports have no notifications of their own."""

    device_id: str
    network_id: str | None = None
    subnet_id: str | None = None


@dataclass(frozen=True, slots=True)
class FloatingIpChanged:
    """No read shows a floating IP's project or its fixed address. Only this event does."""

    floating_ip: FloatingIp
    #: The event changes nothing in its network, and does not show who hosts that.
    network_id: None = None


Event = (
    PortChanged
    | PortDeleted
    | SubnetChanged
    | SubnetDeleted
    | NetworkChanged
    | NetworkRemoved
    | DeviceChanged
    | FloatingIpChanged
)


def is_used(method: str) -> bool:
    """Whether a message such as `port.create.end` can hold any event."""
    return method in _PARSERS


def parse_events(method: str, payload: object) -> list[Event]:
    """The events in one message, such as `port.create.end`. Bulk requests bring several.

    A method that does not concern us gives none. Raises MalformedPayload.
    """
    parse = _PARSERS.get(method)
    return parse(Fields(payload, "payload")) if parse else []


def mentioned_ids(payload: object) -> set[str]:
    """The ids that can be salvaged from a malformed payload, so that its network can be found."""
    if not isinstance(payload, Mapping):
        return set()
    holders: list[object] = [payload]
    for value in payload.values():
        holders += value if isinstance(value, list) else [value]
    found = set()
    for holder in holders:
        for key in ("id", "network_id", "subnet_id", "port_id"):
            with contextlib.suppress(MalformedPayload):
                found.add(Fields(holder, "").required(key, as_id))
    return found


def _bodies(payload: Fields, resource: str) -> list[Fields]:
    bulk = f"{resource}s"
    return payload.children(bulk) if payload.has(bulk) else [payload.child(resource)]


def _deleted(payload: Fields, resource: str, parent: str = "network_id") -> tuple[str, str | None]:
    """The id and the network of a deleted resource. Only notifications repeat its body."""
    if not payload.has(resource):
        return payload.required(f"{resource}_id", as_id), payload.optional(parent, as_id)
    # Prefer the body's id, which is the database's. The outer one is spelled as in the URL.
    body = payload.child(resource)
    resource_id = body.optional("id", as_id) or payload.required(f"{resource}_id", as_id)
    return resource_id, body.optional(parent, as_id)


def _ports_changed(payload: Fields) -> list[Event]:
    return [PortChanged(parse_port(body)) for body in _bodies(payload, "port")]


def _port_deleted(payload: Fields) -> list[Event]:
    addresses: tuple[str, ...] = ()
    with contextlib.suppress(MalformedPayload):  # The deletion counts all the same.
        body = payload.child("port") if payload.has("port") else payload
        addresses = tuple(f.required("ip_address", as_address) for f in body.children("fixed_ips"))
    return [PortDeleted(*_deleted(payload, "port"), addresses)]


def _subnets_changed(payload: Fields) -> list[Event]:
    subnets = map(parse_subnet, _bodies(payload, "subnet"))
    return [SubnetChanged(subnet.network_id, subnet.enable_dhcp) for subnet in subnets]


def _networks_changed(payload: Fields) -> list[Event]:
    events: list[Event] = []
    for body in _bodies(payload, "network"):
        network = parse_network(body)
        events.append(NetworkChanged(network.id, network if body.has("admin_state_up") else None))
    return events


def _routers_changed(payload: Fields) -> list[Event]:
    events: list[Event] = []
    for router in _bodies(payload, "router"):
        network_id = None
        if router.has("external_gateway_info"):
            network_id = router.child("external_gateway_info").optional("network_id", as_id)
        events.append(DeviceChanged(router.required("id", as_id), network_id))
    return events


def _router_interface_changed(payload: Fields) -> list[Event]:
    interface = payload.child("router_interface")
    return [
        DeviceChanged(
            interface.required("id", as_id),
            interface.optional("network_id", as_id),
            interface.optional("subnet_id", as_id),
        )
    ]


def _floating_ips_created(payload: Fields) -> list[Event]:
    new_ports: list[Event] = [
        DeviceChanged(body.required("id", as_id), body.required("floating_network_id", as_id))
        for body in _bodies(payload, "floatingip")
    ]
    return new_ports + _floating_ips_changed(payload)


def _floating_ips_changed(payload: Fields) -> list[Event]:
    bodies = (body for body in _bodies(payload, "floatingip") if body.has("floating_ip_address"))
    return [FloatingIpChanged(parse_floating_ip(body)) for body in bodies]


_PARSERS: dict[str, Callable[[Fields], list[Event]]] = {
    "network.create.end": _networks_changed,
    "network.update.end": _networks_changed,
    "network.delete.end": lambda payload: [NetworkRemoved(_deleted(payload, "network")[0])],
    "subnet.create.end": _subnets_changed,
    "subnet.update.end": _subnets_changed,
    "subnet.delete.end": lambda payload: [SubnetDeleted(*_deleted(payload, "subnet"))],
    "port.create.end": _ports_changed,
    "port.update.end": _ports_changed,
    "port.delete.end": _port_deleted,
    "router.create.end": _routers_changed,
    "router.update.end": _routers_changed,
    "router.delete.end": lambda payload: [DeviceChanged(*_deleted(payload, "router"))],
    "router.interface.create": _router_interface_changed,
    "router.interface.delete": _router_interface_changed,
    "floatingip.create.end": _floating_ips_created,
    "floatingip.update.end": _floating_ips_changed,
    "floatingip.delete.end": lambda payload: [
        DeviceChanged(*_deleted(payload, "floatingip", parent="floating_network_id"))
    ],
}
