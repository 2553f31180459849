"""What guests would lose by a move from DHCP agents to any back end with given capabilities.

A back end adds, by its LSN's `losses`, what only it can know. A loss is `routine` if nobody would
suffer it now: it is then named beforehand, and stops no move.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import netaddr

from ..capabilities import Capabilities
from ..dhcp_options import is_ipv4_address
from ..lsn import Unserved, fits_a_header
from ..metadata import dhcp_agents_give_metadata, why_no_identities, why_no_metadata
from ..resources import Port, Subnet
from ..serving import (
    ServiceSettings,
    is_all_ovns,
    is_left_to_us,
    lacks_resolver,
    needs_lease,
    served_subnet,
    wants_metadata,
)
from ..snapshot import Snapshot
from ..text import first_few
from .unserved import subnets_by_cidr

_NO_METADATA = "guests would get no metadata from the LSN"
_UNLESS = "if DHCP agents serve none, set [lsn_metadata] enable_isolated_metadata = false"
_NO_RESOLVER = (
    "guests use the DHCP agent as their resolver, and an LSN resolves no names; "
    "give the subnet other name servers, and let its guests renew"
)
_PORTS_NAMED = 3


def by_capabilities(
    snapshot: Snapshot, settings: ServiceSettings, capabilities: Capabilities
) -> Iterator[Unserved]:
    for subnet in subnets_by_cidr(snapshot):
        if is_all_ovns(snapshot, subnet):
            continue
        if subnet.needs_dhcp and not (subnet.is_ipv4 or capabilities.dhcpv6):
            yield Unserved.of_subnet(subnet, "guests would lose DHCPv6")
        elif _uses_agents_as_resolver(snapshot, subnet):
            yield on_subnet(snapshot, subnet, _NO_RESOLVER)
        for reason in _of_metadata(snapshot, subnet, settings, capabilities):
            yield on_subnet(snapshot, subnet, reason)
    guests = sorted((port for port in snapshot.ports.values() if port.is_guest), key=lambda p: p.id)
    for port in guests:
        for reason in _of_port(snapshot, port, capabilities):
            yield Unserved.of_port(port.id, reason)
    if not capabilities.host_names:
        yield from _of_host_names(snapshot, guests)


def on_subnet(snapshot: Snapshot, subnet: Subnet, reason: str) -> Unserved:
    """A loss for the subnet's guests, which is routine while it has none."""
    if any(_guests(snapshot, subnet)):
        return Unserved.of_subnet(subnet, reason)
    loss = Unserved.of_subnet(subnet, reason, routine=True)
    return replace(loss, subject=f"{loss.subject}, which has no guests yet")


def without_metadata(why: str) -> str:
    return f"{_NO_METADATA}, since {why}"


def _guests(snapshot: Snapshot, subnet: Subnet) -> Iterator[Port]:
    ports = snapshot.index.holders[subnet.id].values()
    return (p for p in ports if p.is_guest and is_left_to_us(snapshot.network, p, subnet))


def _agents_addresses(snapshot: Snapshot) -> set[str]:
    return {fixed.ip_address for port in snapshot.dhcp_ports for fixed in port.fixed_ips}


def _uses_agents_as_resolver(snapshot: Snapshot, subnet: Subnet) -> bool:
    """Our extra name servers do not count: running guests learn of them only when they rebind."""
    if not subnet.needs_dhcp:
        return False
    if _agents_addresses(snapshot).intersection(subnet.dns_nameservers):
        return True
    if subnet.is_ipv4:
        return not any(map(is_ipv4_address, subnet.dns_nameservers))
    return lacks_resolver(snapshot, subnet)


def _of_metadata(
    snapshot: Snapshot, subnet: Subnet, settings: ServiceSettings, capabilities: Capabilities
) -> Iterator[str]:
    if not subnet.is_ipv4:
        ports = _guests(snapshot, subnet)
        lack_ipv4 = any(all(":" in fixed.ip_address for fixed in p.fixed_ips) for p in ports)
        if lack_ipv4 and dhcp_agents_give_metadata(snapshot, subnet, settings):
            yield without_metadata(f"some have no IPv4 address, and it has no router ({_UNLESS})")
        return
    if not (capabilities.several_subnets or subnet is served_subnet(snapshot, settings)):
        if wants_metadata(snapshot, subnet, settings):
            yield f"{_NO_METADATA}, which serves another subnet"
        return
    if dhcp_agents_give_metadata(snapshot, subnet, settings):
        if not capabilities.has_metadata_on_every_link:
            if why := why_no_metadata(snapshot, subnet, capabilities):
                yield without_metadata(f"{why} ({_UNLESS})")
        elif not wants_metadata(snapshot, subnet, settings):
            yield without_metadata(
                "it has no router (set [lsn_metadata] enable_isolated_metadata: true to serve it, "
                "or false if DHCP agents serve none either)"
            )
    for route in subnet.host_routes:
        is_to_metadata = netaddr.IPNetwork(route.destination).is_link_local()
        if is_to_metadata and route.nexthop in _agents_addresses(snapshot):
            yield "guests would lose metadata, which a host route sends to the DHCP agent"


def _of_port(snapshot: Snapshot, port: Port, capabilities: Capabilities) -> Iterator[str]:
    if port.extra_dhcp_options and not capabilities.port_options:
        names = ", ".join(map(repr, port.extra_dhcp_options))
        yield f"it would lose its own DHCP options ({names})"
    elif port.dhcp_options and needs_lease(snapshot, port):
        for option in port.dhcp_options:
            if _agents_addresses(snapshot).intersection(re.split(r"[\s,\[\]]+", option.value)):
                yield f"its option {option.name!r} names the DHCP agent, which would stop answering"
    if port.device_id and not fits_a_header(port.device_id):
        subnets = (s for s in snapshot.subnets.values() if s.is_ipv4 and port.addresses_on(s.id))
        if capabilities.has_metadata_on_every_link or any(
            not why_no_identities(snapshot, subnet, capabilities) for subnet in subnets
        ):
            yield "it would get no metadata, since its device_id cannot stand in an HTTP header"


def _of_host_names(snapshot: Snapshot, guests: list[Port]) -> Iterator[Unserved]:
    """In one line, since Nova gives every instance's port a `dns_name`."""
    if port_ids := [port.id for port in guests if port.dns_name and needs_lease(snapshot, port)]:
        listed = first_few(port_ids, _PORTS_NAMED)
        yield Unserved.of_network(f"these ports would lose their dns_name as host name: {listed}")
