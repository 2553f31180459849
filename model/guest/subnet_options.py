"""What every guest of a subnet is told. A port's own options replace these, code by code."""

import itertools
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Address

import netaddr

from ..dhcp_options import FOR_EVER, DhcpSettings, is_ipv4_address
from ..resources import HostRoute, Subnet
from ..snapshot import Snapshot
from . import option_codes as codes
from . import option_values

METADATA_CIDR = "169.254.169.254/32"
_DEFAULT_ROUTE = "0.0.0.0/0"
_UNSPECIFIED = "0.0.0.0"
#: By IP version, the options that a client gets even if it does not ask for them.
UNASKED = {4: (codes.BROADCAST, codes.MTU), 6: (codes.REFRESH_TIME_6,)}


@dataclass(frozen=True, slots=True)
class SubnetOptions:
    """An empty value is not sent."""

    subnet: Subnet
    #: In seconds.
    lease_time: int
    domain_name: str
    name_servers: tuple[str, ...]
    # Only IPv4 has the rest. With IPv6, routers advertise them.
    router: str = ""
    mtu: int | None = None
    #: The most important comes last: on-link routes, host routes, metadata, the default route.
    routes: tuple[HostRoute, ...] = ()

    @property
    def timers(self) -> tuple[int, int] | None:
        """After how many seconds a guest renews, and rebinds. None for an infinite lease."""
        seconds = self.lease_time
        return None if seconds == FOR_EVER else (seconds // 2, seconds * 7 // 8)

    def packed(self, longest: int = codes.LONGEST_OPTION) -> dict[int, bytes]:
        """The options by code. Routes that exceed `longest` bytes are left out."""
        packed = self._packed_ipv4(longest) if self.subnet.is_ipv4 else self._packed_ipv6()
        return {code: data for code, data in packed.items() if data}

    def packed_routes(self, longest: int) -> tuple[bytes, int]:
        """The most important routes that fit into `longest` bytes, and how many others do not."""
        texts = (f"{route.destination},{route.nexthop}" for route in self.routes)
        routes = [option_values.routes(text) for text in texts if ":" not in text]
        left_out = sum(size > longest for size in itertools.accumulate(map(len, reversed(routes))))
        return b"".join(routes[left_out:]), left_out

    def _packed_ipv4(self, longest: int) -> dict[int, bytes]:
        routes, _ = self.packed_routes(longest)
        return {
            codes.ROUTER: _packed(self.router),
            codes.DNS_SERVER: _packed(*self.name_servers),
            codes.DOMAIN_NAME: self.domain_name.encode(),
            codes.BROADCAST: IPv4Network(self.subnet.cidr).broadcast_address.packed,
            codes.MTU: min(self.mtu, 65535).to_bytes(2) if self.mtu else b"",
            codes.ROUTES: routes,
            codes.MICROSOFT_ROUTES: routes,
        }

    def _packed_ipv6(self) -> dict[int, bytes]:
        labels = [label[:63].encode() for label in self.domain_name.split(".") if label]
        search = b"".join(bytes([len(label)]) + label for label in labels)
        return {
            codes.DNS_SERVER_6: _packed(*self.name_servers),
            codes.DOMAIN_SEARCH_6: search and search + b"\0",
            codes.REFRESH_TIME_6: self.lease_time.to_bytes(4) if self.subnet.is_stateless else b"",
        }


def of(
    snapshot: Snapshot, subnet: Subnet, settings: DhcpSettings, *, metadata_via: str | None
) -> SubnetOptions:
    """`metadata_via` is the next hop of a route to the metadata address, or None for no route."""
    common = settings.default_lease_time, settings.domain_name, name_servers(subnet, settings)
    if not subnet.is_ipv4:
        return SubnetOptions(subnet, *common)
    routes = _routes(snapshot, subnet, metadata_via)
    return SubnetOptions(subnet, *common, gateway(subnet), snapshot.network.mtu, routes)


def gateway(subnet: Subnet) -> str:
    """Empty if the subnet has neither a gateway nor a default route."""
    defaults = (r.nexthop for r in subnet.host_routes if r.destination == _DEFAULT_ROUTE)
    return subnet.gateway_ip or next(defaults, "")


def is_name_server_for(subnet: Subnet, text: str) -> bool:
    """Neutron lets a subnet list a name server of either IP version."""
    if subnet.is_ipv4:
        return is_ipv4_address(text)
    return bool(text) and text.isprintable() and netaddr.valid_ipv6(text) and "%" not in text


def name_servers(subnet: Subnet, settings: DhcpSettings) -> tuple[str, ...]:
    """The unspecified address is Neutron's way to say "announce none"."""
    own = [each for each in subnet.dns_nameservers if is_name_server_for(subnet, each)]
    if not subnet.is_ipv4:
        return tuple(each for each in own if not IPv6Address(each).is_unspecified)
    if subnet.dns_nameservers == (_UNSPECIFIED,):
        return ()
    return tuple(dict.fromkeys([*own, *filter(is_ipv4_address, settings.extra_name_servers)]))


def _routes(snapshot: Snapshot, subnet: Subnet, metadata_via: str | None) -> tuple[HostRoute, ...]:
    on_link = sorted(
        other.cidr
        for other in snapshot.subnets.values()
        if other.is_ipv4 and other.id != subnet.id and other.segment_id == subnet.segment_id
    )
    routes = [HostRoute(cidr, _UNSPECIFIED) for cidr in on_link]
    routes += [route for route in subnet.host_routes if route.destination != _DEFAULT_ROUTE]
    # Many systems take a link-local address to be on the link, whatever the default route says.
    if metadata_via and (route := HostRoute(METADATA_CIDR, metadata_via)) not in subnet.host_routes:
        routes.append(route)
    if routes and (router := gateway(subnet)):  # RFC 3442: with routes, a client ignores `routers`.
        routes.append(HostRoute(_DEFAULT_ROUTE, router))
    return tuple(routes)


def _packed(*addresses: str) -> bytes:
    return b"".join(netaddr.IPAddress(address).packed for address in addresses if address)
