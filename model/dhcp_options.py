"""The DHCP options of a subnet: those of the stock agent, as far as an LSN expresses them."""

from collections.abc import Iterator
from dataclasses import dataclass

import netaddr

from .resources import Snapshot, Subnet

MTU_OPTION = "interface_mtu"

_DEFAULT_ROUTE = "0.0.0.0/0"
_UNSPECIFIED = "0.0.0.0"
#: RFC 2131's lease time of "infinity".
_FOR_EVER = 2**32 - 1
#: dnsmasq gives no shorter lease.
_SHORTEST_LEASE = 120


@dataclass(frozen=True, slots=True)
class DhcpSettings:
    domain_name: str = "openstacklocal"
    default_lease_time: int = 43200
    extra_name_servers: tuple[str, ...] = ()


def dhcp_options(snapshot: Snapshot, subnet: Subnet, settings: DhcpSettings) -> dict[str, str]:
    gateway = _gateway(subnet)
    options = {
        "domain_name": settings.domain_name,
        "default_lease_time": str(settings.default_lease_time),
        "routers": gateway,
        "domain_name_servers": ",".join(_name_servers(subnet, settings)),
        "classless_static_routes": ",".join(_routes(snapshot, subnet, gateway)),
        MTU_OPTION: str(snapshot.network.mtu or ""),
    }
    return {name: value for name, value in options.items() if value}


def domain_name_for(dns_domain: str) -> str:
    """What the stock agent gives guests for this value of Neutron's option."""
    return dns_domain.removesuffix(".")


def lease_time_for(dhcp_lease_duration: int) -> int:
    """What the stock agent gives guests for this value of Neutron's option."""
    if dhcp_lease_duration == -1:
        return _FOR_EVER
    return min(max(dhcp_lease_duration, _SHORTEST_LEASE), _FOR_EVER)


def differences_from_neutron(
    ours: DhcpSettings, dns_domain: str | None, dhcp_lease_duration: int | None
) -> Iterator[str]:
    """What a guest would notice between a DHCP agent and an LSN. None stands for "unknown"."""
    if dns_domain is not None:
        theirs = domain_name_for(dns_domain)
        if theirs.lower() != domain_name_for(ours.domain_name).lower():
            yield (
                f"Neutron's dns_domain gives guests the domain {theirs!r}, and LSNs give "
                f"{ours.domain_name!r} ([nsx_dhcp] domain_name)"
            )
    if dhcp_lease_duration is not None:
        seconds = lease_time_for(dhcp_lease_duration)
        if seconds != ours.default_lease_time:
            yield (
                f"Neutron's dhcp_lease_duration gives guests leases of {seconds} s, and LSNs give "
                f"{ours.default_lease_time} s ([nsx_dhcp] default_lease_time)"
            )


def is_ipv4_address(text: str) -> bool:
    return bool(text) and text.isprintable() and netaddr.valid_ipv4(text)


def _gateway(subnet: Subnet) -> str:
    defaults = (r.nexthop for r in subnet.host_routes if r.destination == _DEFAULT_ROUTE)
    return subnet.gateway_ip or next(defaults, "")


def _name_servers(subnet: Subnet, settings: DhcpSettings) -> list[str]:
    if subnet.dns_nameservers == (_UNSPECIFIED,):  # Neutron's way to say "announce none".
        return []
    usable = filter(is_ipv4_address, subnet.dns_nameservers + settings.extra_name_servers)
    return list(dict.fromkeys(usable))


def _routes(snapshot: Snapshot, subnet: Subnet, gateway: str) -> list[str]:
    on_link = sorted(
        other.cidr
        for other in snapshot.subnets.values()
        if other.is_ipv4 and other.id != subnet.id and other.segment_id == subnet.segment_id
    )
    routes = [f"{cidr},{_UNSPECIFIED}" for cidr in on_link]
    routes += [
        f"{route.destination},{route.nexthop}"
        for route in subnet.host_routes
        if route.destination != _DEFAULT_ROUTE
    ]
    if routes and gateway:  # RFC 3442: a client that gets routes ignores `routers`.
        routes.append(f"{_DEFAULT_ROUTE},{gateway}")
    return routes
