"""From the objects that neutron-server sends to our resources."""

import contextlib
import sys
from collections.abc import Callable
from dataclasses import replace

from ..resources import (
    CLAIM_PREFIX,
    DHCP_OWNER,
    DhcpOption,
    FixedIp,
    FloatingIp,
    HostRoute,
    Network,
    Port,
    Subnet,
    Vlan,
)
from ..snapshot import KnownPorts, Snapshot
from .fields import (
    Fields,
    MalformedPayload,
    as_address,
    as_bool,
    as_cidr,
    as_id,
    as_int,
    as_mac,
    as_text,
    canonical_id,
)

_UUID_LENGTH = 36
_HOST = "binding:host_id"


def parse_network(fields: Fields) -> Network:
    return Network(
        id=fields.required("id", as_id),
        project_id=_project(fields),
        name=fields.optional("name", as_text) or "",
        admin_state_up=fields.optional("admin_state_up", as_bool) is not False,
        external=fields.optional("router:external", as_bool) or False,
        mtu=fields.optional("mtu", as_int) or None,
        address_scopes=(
            fields.optional("ipv4_address_scope", as_id),
            fields.optional("ipv6_address_scope", as_id),
        ),
        physical_networks=_physical_networks(fields),
        dns_domain=fields.optional("dns_domain", str) or "",
        vlans=_vlans(_segments(fields), "provider:"),
    )


def parse_subnet(fields: Fields) -> Subnet:
    return Subnet(
        id=fields.required("id", as_id),
        network_id=fields.required("network_id", as_id),
        cidr=fields.required("cidr", as_cidr),
        project_id=_project(fields),
        name=fields.optional("name", as_text) or "",
        enable_dhcp=fields.required("enable_dhcp", as_bool),
        gateway_ip=fields.optional("gateway_ip", as_address),
        allocation_pools=tuple(
            (pool.required("start", as_address), pool.required("end", as_address))
            for pool in fields.children("allocation_pools")
        ),
        # Old clouds hold host names here. They are reported as unserved, not refused.
        dns_nameservers=fields.each("dns_nameservers", as_text),
        host_routes=tuple(
            HostRoute(route.required("destination", as_cidr), route.required("nexthop", as_address))
            for route in fields.children("host_routes")
        ),
        ipv6_address_mode=fields.optional("ipv6_address_mode", as_text),
        ipv6_ra_mode=fields.optional("ipv6_ra_mode", as_text),
        subnetpool_id=fields.optional("subnetpool_id", as_id),
        segment_id=fields.optional("segment_id", as_id),
        created_at=fields.optional("created_at", as_text) or "",
        standard_attr_id=fields.optional("standard_attr_id", as_int) or 0,
        is_members=fields.optional("is_members", as_bool) or False,
    )


def parse_port(fields: Fields) -> Port:
    # Thousands of ports repeat the same network, subnet, project and owner: intern those.
    owner = sys.intern(fields.optional("device_owner", as_text) or "")
    options = tuple(map(_dhcp_option, fields.children("extra_dhcp_opts")))
    dns_name = fields.optional("dns_name", as_text) or ""
    return Port(
        id=fields.required("id", as_id),
        network_id=sys.intern(fields.required("network_id", as_id)),
        mac_address=fields.required("mac_address", as_mac),
        fixed_ips=tuple(map(_fixed_ip, fields.children("fixed_ips", required=True))),
        project_id=_project(fields),
        device_id=_device_id(fields.optional("device_id", as_text) or "", owner),
        device_owner=owner,
        extra_dhcp_options=tuple(option.name for option in options),
        dhcp_options=options,
        dns_name=dns_name,
        is_baremetal=fields.optional("binding:vnic_type", str) == "baremetal",
        revision=fields.optional("revision_number", as_int),
        claimed_by=fields.optional("description", _claimant) or "",
        host=fields.optional(_HOST, as_text) or "" if owner == DHCP_OWNER else "",
        is_active=fields.optional("status", lambda status: status == "ACTIVE") or False,
        is_unbound=owner.startswith("compute:") and fields.optional(_HOST, str) == "",
        is_unblocked=fields.optional("is_blocked", as_bool) is False,
        name=fields.optional("name", str),
        dns_domain=fields.optional("dns_domain", str) or "",
        assigned_domain=_assigned_domain(fields, dns_name) if dns_name else "",
    )


def parse_floating_ip(fields: Fields) -> FloatingIp:
    return FloatingIp(
        id=fields.required("id", as_id),
        network_id=fields.required("floating_network_id", as_id),
        ip_address=fields.required("floating_ip_address", as_address),
        project_id=_project(fields),
        fixed_port_id=fields.optional("port_id", as_id) or "",
        fixed_ip_address=fields.optional("fixed_ip_address", as_address) or "",
    )


def parse_ports(info: Fields, network_id: str) -> dict[str, Port]:
    """A malformed port is kept, with its `defect`, so that it costs no other port its service."""
    ports = []
    for position, item in enumerate(info.children("ports", required=True)):
        try:
            ports.append(parse_port(item))
        except MalformedPayload as error:
            field = error.field.removeprefix(f"{item.path}.")  # Its position may change.
            ports.append(_salvage_port(item, network_id, position, f"its {field} {error.problem}"))
    return {port.id: port for port in ports}


def parse_snapshot(info: Fields, network: Network, known: KnownPorts | None = None) -> Snapshot:
    """Join a `get_network_info` reply with the network, whose name and kind it lacks.

    `known` takes the place of the reply's own ports.
    """
    subnets = [parse_subnet(item) for item in info.children("subnets", required=True)]
    subnets += [
        replace(parse_subnet(item), local=False) for item in info.children("non_local_subnets")
    ]
    digest, ports = known or ("", parse_ports(info, network.id))
    segments = {segment.required("id", as_id): segment for segment in info.children("segments")}
    subnets = [_with_segment(s, segments.get(s.segment_id or "")) for s in subnets]
    by_id = {subnet.id: _with_scope(subnet, network) for subnet in subnets}
    return Snapshot(network, by_id, ports, digest=digest)


def _salvage_port(fields: Fields, network_id: str, position: int, defect: str) -> Port:
    def text(key: str, convert: Callable[[object], str]) -> str:
        with contextlib.suppress(MalformedPayload):
            return fields.required(key, convert)
        return ""

    fixed_ips = []
    with contextlib.suppress(MalformedPayload):
        for item in fields.children("fixed_ips"):
            with contextlib.suppress(MalformedPayload):
                fixed_ips.append(_fixed_ip(item))
    revision = None
    with contextlib.suppress(MalformedPayload):
        revision = fields.optional("revision_number", as_int)
    owner = text("device_owner", as_text)
    return Port(
        id=text("id", as_id) or f"#{position}",
        network_id=network_id,
        mac_address=text("mac_address", as_mac),
        fixed_ips=tuple(fixed_ips),
        device_id=_device_id(text("device_id", as_text), owner),
        device_owner=owner,
        revision=revision,
        defect=defect,
    )


def _segments(network: Fields) -> list[Fields]:
    """A network with one segment has that segment's fields as its own."""
    return network.children("segments") or [network]


def _physical_networks(network: Fields) -> tuple[str, ...]:
    segments = _segments(network)
    return tuple(each.optional("provider:physical_network", as_text) or "" for each in segments)


def _vlans(segments: list[Fields], prefix: str = "") -> tuple[Vlan, ...] | None:
    kinds = [segment.optional(f"{prefix}network_type", str) for segment in segments]
    with contextlib.suppress(MalformedPayload):  # No guest needs it.
        vlans = tuple(
            Vlan(
                segment.required(f"{prefix}physical_network", as_text),
                segment.required(f"{prefix}segmentation_id", as_int),
            )
            for segment, kind in zip(segments, kinds, strict=True)
            if kind == "vlan"
        )
        return vlans if all(kinds) else None
    return None


def _with_segment(subnet: Subnet, segment: Fields | None) -> Subnet:
    if segment is None:
        return subnet
    physical_network = segment.optional("physical_network", as_text) or ""
    return replace(subnet, physical_networks=(physical_network,), vlans=_vlans([segment]))


def _assigned_domain(port: Fields, dns_name: str) -> str:
    with contextlib.suppress(MalformedPayload):  # No guest needs it.
        for assignment in port.children("dns_assignment"):
            return sys.intern(assignment.required("fqdn", as_text)[len(dns_name) + 1 :])
    return ""


def _fixed_ip(fields: Fields) -> FixedIp:
    subnet_id = sys.intern(fields.required("subnet_id", as_id))
    return FixedIp(subnet_id, fields.required("ip_address", as_address))


def _dhcp_option(fields: Fields) -> DhcpOption:
    # The API accepts the version as text too, and an event may repeat it so.
    version = 6 if fields.optional("ip_version", str) == "6" else 4
    value = fields.optional("opt_value", as_text) or ""
    return DhcpOption(fields.required("opt_name", as_text), value, version)


def _device_id(text: str, owner: str) -> str:
    """On Neutron's own ports it ends in a router's or a network's id. On others it is any text."""
    if owner.startswith("network:"):
        return text[:-_UUID_LENGTH] + canonical_id(text[-_UUID_LENGTH:])
    return text


def _with_scope(subnet: Subnet, network: Network) -> Subnet:
    """Neutron shows the scope on the network, though it comes from the subnet's pool."""
    ipv4, ipv6 = network.address_scopes
    scope_id = ipv4 if subnet.is_ipv4 else ipv6
    return replace(subnet, address_scope_id=scope_id) if subnet.subnetpool_id else subnet


def _project(fields: Fields) -> str:
    project = fields.optional("project_id", as_text) or fields.optional("tenant_id", as_text)
    return sys.intern(project or "")


def _claimant(description: object) -> str:
    is_claim = isinstance(description, str) and description.startswith(CLAIM_PREFIX)
    return str(description).removeprefix(CLAIM_PREFIX) if is_claim else ""
