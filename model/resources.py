"""Neutron's networks, subnets and ports, reduced to what DHCP, metadata and IPAM need.

Ids, addresses, prefixes and MACs are text in canonical form, so equal values compare equal.
"""

import hashlib
from dataclasses import dataclass, field

from .sides import Placement

DHCP_OWNER = "network:dhcp"
RESERVED_DHCP_DEVICE = "reserved_dhcp_port"
#: The description of an LSN agent's DHCP port is this, followed by the agent's host.
CLAIM_PREFIX = "Claimed by neutron-lsn-agent on "

_DISTRIBUTED_OWNER = "network:distributed"
_ROUTER_INTERFACE_OWNERS = frozenset(
    {
        "network:router_interface",
        "network:router_interface_distributed",
        "network:ha_router_replicated_interface",
    }
)
_SERVICE_OWNER_PREFIXES = (
    DHCP_OWNER,
    _DISTRIBUTED_OWNER,
    "network:floatingip",
    "network:ha_router",
    "network:router",
)


def is_guests(device_owner: str) -> bool:
    return not device_owner.startswith(_SERVICE_OWNER_PREFIXES)


@dataclass(frozen=True, slots=True)
class Vlan:
    physical_network: str
    vid: int


@dataclass(frozen=True, slots=True)
class Network:
    id: str
    project_id: str = ""
    name: str = ""
    admin_state_up: bool = True
    external: bool = False
    mtu: int | None = None
    #: The address scopes of its IPv4 and IPv6 subnets. They change only along with a subnet.
    address_scopes: tuple[str | None, str | None] = field(default=(None, None), compare=False)
    #: Events do not carry it, so comparisons ignore it.
    placement: Placement = field(default=Placement(), compare=False)
    #: Why it could not be parsed in a listing. Only its id is then known.
    defect: str = ""
    #: One for each segment, and empty text for a tunnel. An event may lack them.
    physical_networks: tuple[str, ...] = field(default=(), compare=False)
    dns_domain: str = ""
    #: None if the message does not show the segments, as in an event that a tenant has caused.
    vlans: tuple[Vlan, ...] | None = field(default=None, compare=False)
    #: Whether it is external for every project. A member can make its own network `external` for
    #: a few. Events show neither this nor the next.
    is_external_for_all: bool = field(default=False, compare=False)
    #: Whether it is a flat or VLAN network that an administrator has named or shared.
    is_provider: bool = field(default=False, compare=False)


@dataclass(frozen=True, slots=True)
class HostRoute:
    destination: str
    nexthop: str


@dataclass(frozen=True, slots=True)
class Subnet:
    id: str
    network_id: str
    cidr: str
    project_id: str = ""
    name: str = ""
    enable_dhcp: bool = True
    gateway_ip: str | None = None
    allocation_pools: tuple[tuple[str, str], ...] = ()
    dns_nameservers: tuple[str, ...] = ()
    host_routes: tuple[HostRoute, ...] = ()
    ipv6_address_mode: str | None = None
    ipv6_ra_mode: str | None = None
    subnetpool_id: str | None = None
    #: None if the scope is unknown, and empty if the subnet has none.
    address_scope_id: str | None = None
    segment_id: str | None = None
    #: False on a routed network, for a segment that the agent's host does not reach.
    local: bool = True
    created_at: str = ""
    #: Orders subnets that were created within one second.
    standard_attr_id: int = 0
    #: That of its segment, if it has one and the reply names it. Otherwise the network's count.
    physical_networks: tuple[str, ...] = field(default=(), compare=False)
    #: That of its segment. None if it has no segment, or the reply does not say.
    vlans: tuple[Vlan, ...] | None = field(default=None, compare=False)
    #: Whether a member chose its prefix, on a physical or external network. Only our plugin knows.
    is_members: bool = field(default=False, compare=False)

    @property
    def is_ipv4(self) -> bool:
        return ":" not in self.cidr

    @property
    def creation_order(self) -> tuple[str, int, str]:
        return self.created_at, self.standard_attr_id, self.id

    @property
    def needs_dhcp(self) -> bool:
        """Whether guests expect a DHCP server. With SLAAC they configure themselves."""
        return self.enable_dhcp and (self.ipv6_address_mode or self.ipv6_ra_mode) != "slaac"

    @property
    def is_stateless(self) -> bool:
        """Whether DHCPv6 gives its guests only options, and no address."""
        return (self.ipv6_address_mode or self.ipv6_ra_mode) == "dhcpv6-stateless"


@dataclass(frozen=True, slots=True)
class FixedIp:
    subnet_id: str
    ip_address: str


@dataclass(frozen=True, slots=True)
class FloatingIp:
    """What a floating IP's own port does not show."""

    id: str
    network_id: str
    ip_address: str
    project_id: str
    #: Both are empty while it leads nowhere.
    fixed_port_id: str = ""
    fixed_ip_address: str = ""


@dataclass(frozen=True, slots=True)
class DhcpOption:
    """One of a port's `extra_dhcp_opts`. A tenant chooses both texts freely."""

    name: str
    value: str
    ip_version: int = 4

    @property
    def is_for_ovn(self) -> bool:
        """With the value "true" it keeps OVN from answering the port. No guest is sent it."""
        return self.name == "dhcp_disabled"


@dataclass(frozen=True, slots=True)
class Cause:
    """The message that announced a change."""

    name: str
    request_id: str
    #: By the monotonic clock.
    heard_at: float


@dataclass(frozen=True, slots=True)
class Port:
    id: str
    network_id: str
    mac_address: str
    fixed_ips: tuple[FixedIp, ...] = ()
    project_id: str = ""
    device_id: str = ""
    device_owner: str = ""
    #: The names of `dhcp_options`.
    extra_dhcp_options: tuple[str, ...] = ()
    revision: int | None = None
    #: For a DHCP port: the LSN agent that last claimed it, by its description.
    claimed_by: str = ""
    #: None if this version of the port came from a read, and not from an event.
    cause: Cause | None = field(default=None, compare=False, repr=False)
    #: For a DHCP port: its `binding:host_id`, which is the host of the agent that last took it.
    host: str = ""
    #: Whether Neutron shows it as ACTIVE, so that its guest may be running.
    is_active: bool = field(default=False, compare=False)
    #: Why it could not be parsed in a reply. The other fields then hold what could be.
    defect: str = ""
    dhcp_options: tuple[DhcpOption, ...] = ()
    dns_name: str = ""
    #: Whether its `vnic_type` is baremetal.
    is_baremetal: bool = False
    #: Whether it is an instance's, and has no host.
    is_unbound: bool = field(default=False, compare=False)
    #: Whether our plugin has said that this version needs no ready report.
    is_unblocked: bool = field(default=False, compare=False)
    # Only IPAM shows the next three. A change to one of them also changes the revision.
    #: None if the message lacks it.
    name: str | None = field(default=None, compare=False)
    dns_domain: str = field(default="", compare=False)
    #: The domain in its `dns_assignment`, which by default is the cloud's.
    assigned_domain: str = field(default="", compare=False)

    @property
    def is_ovn_metadata(self) -> bool:
        is_distributed = self.device_owner == _DISTRIBUTED_OWNER
        return is_distributed and self.device_id == f"ovnmeta-{self.network_id}"

    @property
    def is_dhcp(self) -> bool:
        return self.device_owner == DHCP_OWNER

    @property
    def is_router_interface(self) -> bool:
        return self.device_owner in _ROUTER_INTERFACE_OWNERS

    @property
    def is_guest(self) -> bool:
        """False for DHCP, router and floating-IP ports, which Neutron configures itself."""
        return is_guests(self.device_owner)

    @property
    def version(self) -> str:
        """What a ready report names. Revisions miss some changes, so it has a digest too."""
        addresses = sorted((fixed.subnet_id, fixed.ip_address) for fixed in self.fixed_ips)
        options = sorted((each.ip_version, each.name, each.value) for each in self.dhcp_options)
        served = self.mac_address, addresses, self.device_id, self.device_owner, options
        return f"{self.revision}:{hashlib.sha256(ascii(served).encode()).hexdigest()[:16]}"

    def addresses_on(self, subnet_id: str) -> list[str]:
        return [fixed.ip_address for fixed in self.fixed_ips if fixed.subnet_id == subnet_id]
