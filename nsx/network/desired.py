"""From a network to the configuration that its LSN should have in NSX. No I/O."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from ...model.dhcp_options import DhcpSettings
from ...model.guest import identities, subnet_options
from ...model.lsn import PortSpec
from ...model.resources import Port, Subnet
from ...model.serving import ServiceSettings, wants_metadata
from ...model.sharded_map import ShardedMap, without
from ...model.snapshot import Snapshot
from ..state import METADATA_MAC, DhcpConfig, LsnConfig, LsnState

MTU_OPTION = "interface_mtu"


def dhcp_options(snapshot: Snapshot, subnet: Subnet, settings: DhcpSettings) -> dict[str, str]:
    """Under NSX's names. NSX itself brings guests' requests to its proxy, so it needs no route."""
    told = subnet_options.of(snapshot, subnet, settings, metadata_via=None)
    options = {
        "domain_name": told.domain_name,
        "default_lease_time": str(told.lease_time),
        "routers": told.router,
        "domain_name_servers": ",".join(told.name_servers),
        "classless_static_routes": ",".join(f"{r.destination},{r.nexthop}" for r in told.routes),
        MTU_OPTION: str(told.mtu or ""),
    }
    return {name: value for name, value in options.items() if value}


def lsn_config(
    snapshot: Snapshot,
    subnet: Subnet | None,
    dhcp_port: Port | None,
    settings: ServiceSettings,
    leased: Mapping[str, str],
) -> LsnConfig:
    """What the LSN should hold to serve `subnet`. Without `dhcp_port` it serves no DHCP.

    `leased` is the present host list: a port with several addresses keeps the one it has.
    """
    config = LsnConfig()
    if subnet is None:
        return config
    if wants_metadata(snapshot, subnet, settings):
        config = replace(
            config,
            port=PortSpec(subnet.id, subnet.cidr, METADATA_MAC),
            proxy=settings.proxy,
            metadata_hosts=snapshot.index.identities[subnet.id],
        )
    if dhcp_port is not None:
        options = dhcp_options(snapshot, subnet, settings.dhcp)
        config = replace(
            config,
            port=PortSpec(subnet.id, subnet.cidr, dhcp_port.mac_address),
            dhcp_port_id=dhcp_port.id,
            dhcp_enabled=True,
            dhcp=DhcpConfig(options, _dhcp_hosts(snapshot, subnet, leased)),
        )
    return config


def without_mtu(config: LsnConfig) -> LsnConfig:
    options = {name: value for name, value in config.dhcp.options.items() if name != MTU_OPTION}
    return replace(config, dhcp=DhcpConfig(options, config.dhcp.hosts))


def with_leases(config: LsnConfig, leases: Mapping[str, str]) -> LsnConfig:
    hosts = ShardedMap(config.dhcp.hosts)
    hosts.update(leases)
    return replace(config, dhcp=DhcpConfig(config.dhcp.options, hosts))


def lost_dhcp_port(state: LsnState, subnet: Subnet) -> Port | None:
    """A substitute for a DHCP port that Neutron has lost, with the MAC that the LSN still has."""
    specs = (held.port.spec for held in state.ports)
    macs = (spec.mac_address for spec in specs if spec.subnet_id == subnet.id)
    return next((Port("", subnet.network_id, mac) for mac in macs if mac != METADATA_MAC), None)


def without_ports(config: LsnConfig, ports: Iterable[Port]) -> LsnConfig:
    """The configuration with neither a lease nor an identity for these ports."""
    if not (left_out := list(ports)):
        return config
    hosts = without(config.dhcp.hosts, (port.mac_address for port in left_out))
    kept = identities.without_ports(config.metadata_hosts, left_out)
    return replace(config, dhcp=DhcpConfig(config.dhcp.options, hosts), metadata_hosts=kept)


def _dhcp_hosts(snapshot: Snapshot, subnet: Subnet, leased: Mapping[str, str]) -> Mapping[str, str]:
    """Addresses by MAC. A port with several keeps the one that it has, or else gets the lowest."""
    lowest = snapshot.index.leases[subnet.id]
    kept = {
        port.mac_address: present
        for port in snapshot.index.unusual.values()
        if (present := leased.get(port.mac_address, "")) in port.addresses_on(subnet.id)
    }
    if snapshot.index.suspects:
        kept |= _leases_of_suspects(snapshot, subnet, leased)
    hosts = ShardedMap(lowest)
    hosts.update({mac: address for mac, address in kept.items() if lowest.get(mac) != address})
    return hosts


def _leases_of_suspects(
    snapshot: Snapshot, subnet: Subnet, leased: Mapping[str, str]
) -> dict[str, str]:
    """A port that clashes or is malformed gets no new lease, and keeps the one that it has."""
    index, kept = snapshot.index, {}
    macs_by_address = {address: mac for mac, address in leased.items()}
    for port in index.suspects.values():
        addresses = port.addresses_on(subnet.id)
        if present := leased.get(port.mac_address):
            is_unclaimed = present not in index.holders[subnet.id]
            if present in addresses or (port.defect and is_unclaimed):
                kept[port.mac_address] = present
        elif not port.mac_address:
            macs = ((macs_by_address.get(address), address) for address in addresses)
            kept |= {mac: address for mac, address in macs if mac and mac not in index.macs}
    return kept
