"""From a network to the configuration of its LSN."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from .dhcp_options import MTU_OPTION, DhcpSettings, dhcp_options
from .lsn import (
    METADATA_MAC,
    DhcpConfig,
    LsnConfig,
    LsnState,
    MetadataProxy,
    PortSpec,
)
from .resources import Port, Snapshot, Subnet


@dataclass(frozen=True, slots=True)
class ServiceSettings:
    dhcp: DhcpSettings = field(default_factory=DhcpSettings)
    proxy: MetadataProxy = field(default_factory=lambda: MetadataProxy(True, "127.0.0.1", 8775))
    isolated_metadata: bool = False


def served_subnet(
    snapshot: Snapshot, settings: ServiceSettings, already_served: Collection[str] = ()
) -> Subnet | None:
    """The one subnet that gets the LSN port, since a switch takes no second one.

    A subnet that is already served stays so while it has guests, even if its segment is not ours.
    Otherwise DHCP comes before metadata alone; then the subnet already served; then the oldest.
    """
    candidates = [
        subnet
        for subnet in snapshot.subnets.values()
        if subnet.is_ipv4
        and (subnet.local or subnet.id in already_served)
        and (subnet.enable_dhcp or wants_metadata(snapshot, subnet, settings))
    ]
    return min(
        candidates,
        key=lambda s: (
            not (s.id in already_served and has_guests(snapshot, s.id)),
            not s.enable_dhcp,
            s.id not in already_served,
            s.created_at,
            s.standard_attr_id,
            s.id,
        ),
        default=None,
    )


def has_guests(snapshot: Snapshot, subnet_id: str) -> bool:
    return any(port.is_guest for port in snapshot.index.holders[subnet_id].values())


def may_keep_lsn(snapshot: Snapshot) -> bool:
    """An external network gets no LSN. One that has turned external keeps it for its guests."""
    ipv4 = (subnet.id for subnet in snapshot.subnets.values() if subnet.is_ipv4)
    return not snapshot.network.external or any(has_guests(snapshot, key) for key in ipv4)


def needs_no_host(snapshot: Snapshot) -> bool:
    """A stock server schedules only networks with DHCP, yet the others may need metadata."""
    has_dhcp = any(subnet.enable_dhcp for subnet in snapshot.subnets.values())
    return not (snapshot.network.custody or has_dhcp)


def wants_metadata(snapshot: Snapshot, subnet: Subnet, settings: ServiceSettings) -> bool:
    return settings.isolated_metadata or any(
        port.is_router_interface and port.addresses_on(subnet.id)
        for port in snapshot.index.fixtures.values()
    )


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


def lost_dhcp_port(state: LsnState, subnet: Subnet) -> Port | None:
    """A stand-in for the DHCP port whose MAC the LSN has."""
    specs = (held.port.spec for held in state.ports)
    macs = (spec.mac_address for spec in specs if spec.subnet_id == subnet.id)
    return next((Port("", subnet.network_id, mac) for mac in macs if mac != METADATA_MAC), None)


def never_served(ports: Iterable[Port], state: LsnState, leased: Mapping[str, str]) -> list[Port]:
    """Those whose guest cannot be running. `leased` counts where the LSN shows no leases."""
    leased = state.leases or leased
    # An LSN that is being built cannot show who runs, as when DHCP agents gave the leases.
    is_new = not leased and not any(held.dhcp and held.dhcp.options for held in state.ports)
    return [
        port
        for port in ports
        if not (is_new and port.is_active)
        and leased.get(port.mac_address) not in [fixed.ip_address for fixed in port.fixed_ips]
    ]


def without_ports(config: LsnConfig, ports: Iterable[Port]) -> LsnConfig:
    """With neither a lease nor an identity for these."""
    if not (left_out := list(ports)):
        return config
    macs = {port.mac_address for port in left_out}
    addresses = {fixed.ip_address for port in left_out for fixed in port.fixed_ips}
    hosts = {mac: address for mac, address in config.dhcp.hosts.items() if mac not in macs}
    identities = {key: who for key, who in config.metadata_hosts.items() if key not in addresses}
    return replace(config, dhcp=DhcpConfig(config.dhcp.options, hosts), metadata_hosts=identities)


def _dhcp_hosts(snapshot: Snapshot, subnet: Subnet, leased: Mapping[str, str]) -> Mapping[str, str]:
    lowest = snapshot.index.leases[subnet.id]
    kept = {
        port.mac_address: present
        for port in snapshot.index.unusual.values()
        if (present := leased.get(port.mac_address, "")) in port.addresses_on(subnet.id)
    }
    if snapshot.index.suspects:
        kept |= _leases_of_suspects(snapshot, subnet, leased)
    return {**lowest, **kept} if kept else lowest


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
