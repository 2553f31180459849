"""What a network asks for that its LSN in NSX does not give, each with the reason."""

from collections.abc import Iterator

import netaddr

from ...model.guest.identities import why_unidentified
from ...model.lsn import MetadataProxy, Unserved
from ...model.metadata import why_secret_fails
from ...model.resources import Port, Subnet
from ...model.rules.unserved import (
    NO_LEASE,
    NO_LSN_IF_EXTERNAL,
    missing_resolver,
    subnets_by_cidr,
    unusable_name_servers,
    unusable_proxy,
)
from ...model.serving import ServiceSettings, needs_lease, wants_metadata
from ...model.snapshot import Snapshot
from ..state import Applied, LsnConfig
from .desired import MTU_OPTION


def unserved(snapshot: Snapshot, config: LsnConfig, settings: ServiceSettings) -> list[Unserved]:
    found = [
        Unserved.of_subnet(subnet, reason)
        for subnet in subnets_by_cidr(snapshot)
        for reason in _subnet_reasons(snapshot, subnet, config, settings)
    ]
    found += [
        Unserved.of_port(port.id, reason)
        for _, port in sorted(_guests_to_check(snapshot, config).items())
        for reason in _port_reasons(snapshot, port, config)
    ]
    return found


def refused_ports(snapshot: Snapshot, wanted: LsnConfig, applied: Applied) -> list[Unserved]:
    holders = snapshot.index.holders[wanted.port.subnet_id] if wanted.port else {}
    leases = {wanted.dhcp.hosts[mac]: reason for mac, reason in applied.refused_leases.items()}
    return [
        Unserved.of_port(holders[address].id, f"its {entry} is refused: {reason}", fault="nsx")
        for entry, refused in (("lease", leases), ("identity", applied.refused_identities))
        for address, reason in sorted(refused.items())
        if address in holders
    ]


def is_served(snapshot: Snapshot, port: Port, config: LsnConfig) -> bool:
    """Whether the port may be reported ready: it has a DHCP entry, or needs none."""
    if port.id in snapshot.index.suspects:
        return False
    has_lease = config.dhcp_enabled and port.mac_address in config.dhcp.hosts
    return has_lease or not needs_lease(snapshot, port)


def why_proxy_fails(proxy: MetadataProxy) -> str | None:
    if netaddr.IPAddress(address := proxy.server_address).is_loopback():
        return f"[lsn_metadata] metadata_server_address is {address}, which NSX cannot reach"
    return why_secret_fails(proxy)


def left_out_of_subnet(snapshot: Snapshot, subnet: Subnet, config: LsnConfig) -> Iterator[str]:
    """The subnet's name servers and MTU, where its options do not carry them."""
    yield from unusable_name_servers(subnet)
    if snapshot.network.mtu and MTU_OPTION not in config.dhcp.options:
        yield f"NSX refuses the option {MTU_OPTION}, so guests are not told {snapshot.network.mtu}"


def _guests_to_check(snapshot: Snapshot, config: LsnConfig) -> dict[str, Port]:
    """The guests that may lack something, by id. An ordinary port of the served subnet cannot."""
    index, served = snapshot.index, config.dhcp_enabled and config.port and config.port.subnet_id
    guests = dict(index.unusual)
    for subnet_id in index.holders:
        subnet = snapshot.subnets.get(subnet_id)
        if subnet_id != served and (subnet is None or subnet.needs_dhcp):
            guests |= {p.id: p for p in index.holders[subnet_id].values() if p.is_guest}
    return {key: port for key, port in guests.items() if key not in index.suspects}


def _subnet_reasons(
    snapshot: Snapshot, subnet: Subnet, config: LsnConfig, settings: ServiceSettings
) -> Iterator[str]:
    if snapshot.network.external and not config.port:
        if subnet.needs_dhcp:
            yield NO_LSN_IF_EXTERNAL
    elif not subnet.is_ipv4:
        if subnet.needs_dhcp:
            yield "an LSN serves no DHCPv6"
    elif config.port and config.port.subnet_id == subnet.id:
        if snapshot.network.external:
            yield "its network has turned external, and keeps its LSN only while it has guests"
        if not subnet.local:
            yield "its LSN serves on, though its segment is not reachable from the agent's host"
        if config.dhcp_enabled:
            yield from left_out_of_subnet(snapshot, subnet, config)
            yield from missing_resolver(snapshot, subnet, settings.dhcp)
        if config.proxy.enabled and (why := why_proxy_fails(settings.proxy)):
            yield unusable_proxy(why)
    elif subnet.enable_dhcp or wants_metadata(snapshot, subnet, settings):
        if not subnet.local:
            yield "its segment is not reachable from the agent's host"
        elif config.port:
            yield f"an LSN serves one subnet of a network, and that is {config.port.cidr}"


def _port_reasons(snapshot: Snapshot, port: Port, config: LsnConfig) -> Iterator[str]:
    if not is_served(snapshot, port, config):
        yield NO_LEASE
    if port.extra_dhcp_options:
        names = ", ".join(map(repr, port.extra_dhcp_options))
        yield f"an LSN has no per-port DHCP options ({names})"
    if config.proxy.enabled:
        yield from why_unidentified(snapshot, port)
