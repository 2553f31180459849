"""From a Neutron subnet to Kea's, with the options that the stock agent gives. No I/O."""

import itertools
from collections.abc import Iterator
from ipaddress import IPv4Network, IPv6Address
from typing import Any

import netaddr

from ...model import dhcp_options, metadata
from ...model.capabilities import Capabilities
from ...model.resources import HostRoute, Subnet
from ...model.serving import ServiceSettings
from ...model.snapshot import Snapshot
from ..encoding import option_codes as codes
from ..encoding import values
from ..encoding.records import LONGEST_OPTION, MARK, KeaSubnet, Option


def link_name(deployment_id: str, network_id: str, segment_id: str | None = None) -> str:
    """Kea lists subnets without their marks, so the shared network's name is the index."""
    return ":".join(filter(None, (MARK, deployment_id, network_id, segment_id)))


def network_of(deployment_id: str, link: str) -> str | None:
    """None if the shared network is the operator's, or another cloud's."""
    parts = link.split(":")
    return parts[2] if len(parts) > 2 and parts[:2] == [MARK, deployment_id] else None


def version_of(subnet: Subnet) -> int:
    return 4 if subnet.is_ipv4 else 6


def is_stateless(subnet: Subnet) -> bool:
    return (subnet.ipv6_address_mode or subnet.ipv6_ra_mode) == "dhcpv6-stateless"


def kea_subnet(
    snapshot: Snapshot,
    subnet: Subnet,
    settings: ServiceSettings,
    capabilities: Capabilities,
    deployment_id: str,
    stamp: str,
) -> KeaSubnet:
    """It has no pool, so only reserved guests get an address."""
    network_id, seconds = snapshot.network.id, settings.dhcp.default_lease_time
    mark = {"deployment": deployment_id, "network": network_id, "subnet": subnet.id}
    mark |= {"cloud": stamp} if stamp else {}
    # Whatever is not set here is inherited from the operator's global settings.
    parameters: dict[str, Any] = {
        "user-context": {MARK: mark},
        "pools": [],
        "reservations-in-subnet": True,
        "reservations-global": False,
        "ddns-send-updates": False,
        "ddns-qualifying-suffix": "",
        "ddns-replace-client-name": "never",
        # Or a guest's request would be answered from the lease that we have seeded.
        "cache-threshold": 0.0,
        "calculate-tee-times": False,
        **_lifetimes("valid", seconds),
    }
    if seconds != dhcp_options.FOR_EVER:
        parameters |= {"renew-timer": seconds // 2, "rebind-timer": seconds * 7 // 8}
    if subnet.is_ipv4:
        # A machine's firmware and its system send different client identifiers.
        parameters |= {"match-client-id": False, "authoritative": False}
        options = _ipv4_options(snapshot, subnet, settings, capabilities)
    else:
        parameters |= {"rapid-commit": True, **_lifetimes("preferred", seconds)}
        parameters |= {"relay": {"ip-addresses": []}}
        options = _ipv6_options(subnet, settings)
    link = link_name(deployment_id, network_id, subnet.segment_id)
    return KeaSubnet(
        subnet.cidr, link, frozenset(each for each in options if each.data), parameters
    )


def is_name_server_for(subnet: Subnet, text: str) -> bool:
    if subnet.is_ipv4:
        return dhcp_options.is_ipv4_address(text)
    return bool(text) and text.isprintable() and netaddr.valid_ipv6(text) and "%" not in text


def fitting_routes(
    snapshot: Snapshot, subnet: Subnet, capabilities: Capabilities
) -> tuple[list[HostRoute], int]:
    """The routes of an IPv4 subnet that fit into one option, and how many do not."""
    # Many systems take a link-local address to be on the link, whatever the default route says.
    hop = metadata.next_hop(snapshot, subnet, capabilities)
    to_metadata = {HostRoute(metadata.METADATA_CIDR, hop)} if hop else set()
    wanted = dhcp_options.static_routes(snapshot, subnet, to_metadata - {*subnet.host_routes})
    wanted = [route for route in wanted if ":" not in route.destination + route.nexthop]
    # The last matter most: the default route, then that to metadata, then the host routes.
    sizes = itertools.accumulate(len(_packed_route(route)) for route in reversed(wanted))
    left_out = sum(size > LONGEST_OPTION for size in sizes)
    return wanted[left_out:], left_out


def _lifetimes(kind: str, seconds: int) -> dict[str, int]:
    return {f"{bound}{kind}-lifetime": seconds for bound in ("", "min-", "max-")}


def _ipv4_options(
    snapshot: Snapshot, subnet: Subnet, settings: ServiceSettings, capabilities: Capabilities
) -> Iterator[Option]:
    servers = dhcp_options.name_servers(subnet, settings.dhcp)
    yield Option(codes.ROUTER, _packed([dhcp_options.gateway(subnet)]))
    yield Option(codes.DNS_SERVER, _packed(servers))
    yield Option(codes.DOMAIN_NAME, settings.dhcp.domain_name.encode())
    broadcast = IPv4Network(subnet.cidr).broadcast_address
    yield Option(codes.BROADCAST, broadcast.packed, always_send=True)
    if mtu := snapshot.network.mtu:
        yield Option(codes.MTU, min(mtu, 65535).to_bytes(2), always_send=True)
    routes, _ = fitting_routes(snapshot, subnet, capabilities)
    packed = b"".join(map(_packed_route, routes))
    for code in (codes.ROUTES, codes.MICROSOFT_ROUTES):
        yield Option(code, packed)


def _packed_route(route: HostRoute) -> bytes:
    return values.routes(f"{route.destination},{route.nexthop}")


def _ipv6_options(subnet: Subnet, settings: ServiceSettings) -> Iterator[Option]:
    servers = [IPv6Address(s) for s in subnet.dns_nameservers if is_name_server_for(subnet, s)]
    announced = (server.packed for server in servers if not server.is_unspecified)
    yield Option(codes.DNS_SERVER_6, b"".join(announced))
    labels = [label[:63].encode() for label in settings.dhcp.domain_name.split(".") if label]
    search = b"".join(bytes([len(label)]) + label for label in labels)
    yield Option(codes.DOMAIN_SEARCH_6, search and search + b"\0")
    if is_stateless(subnet):
        seconds = settings.dhcp.default_lease_time
        yield Option(codes.REFRESH_TIME_6, seconds.to_bytes(4), always_send=True)


def _packed(addresses: list[str]) -> bytes:
    return b"".join(netaddr.IPAddress(address).packed for address in addresses if address)
