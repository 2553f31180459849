"""Who gives a subnet's guests metadata, where the back end's proxies stand behind the gateway."""

from .capabilities import Capabilities
from .guest.subnet_options import METADATA_CIDR, gateway
from .lsn import MetadataProxy
from .resources import Subnet
from .serving import ServiceSettings, has_router
from .snapshot import Snapshot


def why_no_identities(snapshot: Snapshot, subnet: Subnet, capabilities: Capabilities) -> str | None:
    """Why the proxies may not know the guests of this IPv4 subnet."""
    listed = capabilities.metadata_physical_networks
    if snapshot.network.placement.runs_ovn:
        return "that is left to OVN, which has no metadata port on the subnet"
    if not listed:
        return "the back end has no metadata proxy"
    # A guest on any segment of the subnet could send from another guest's address.
    names = subnet.physical_networks or snapshot.network.physical_networks
    if not names or not set(names) <= set(listed):
        return "its physical network is not listed for metadata"
    # Only subnets with DHCP are kept from overlapping, and a proxy tells guests apart by address.
    return None if subnet.enable_dhcp else "its DHCP is off"


def next_hop(snapshot: Snapshot, subnet: Subnet, capabilities: Capabilities) -> str | None:
    """Where the guests of an IPv4 subnet must send metadata requests, if anyone answers those."""
    if snapshot.network.placement.runs_ovn:
        ports = (port for port in snapshot.index.service_ports.values() if port.is_ovn_metadata)
        return next((address for port in ports for address in port.addresses_on(subnet.id)), None)
    if has_router(snapshot, subnet):
        return subnet.gateway_ip
    if why_no_identities(snapshot, subnet, capabilities):
        return None
    routes = (route for route in subnet.host_routes if route.destination == METADATA_CIDR)
    return next((route.nexthop for route in routes), gateway(subnet) or None)


def why_no_metadata(snapshot: Snapshot, subnet: Subnet, capabilities: Capabilities) -> str | None:
    """None if the proxies, a Neutron router or OVN serve the guests of this IPv4 subnet."""
    if next_hop(snapshot, subnet, capabilities):
        return None
    return why_no_identities(snapshot, subnet, capabilities) or "it has no gateway to a proxy"


def why_secret_fails(proxy: MetadataProxy) -> str | None:
    """Nova refuses such a proxy, or else believes anyone who names an instance."""
    return None if proxy.secret else "[lsn_metadata] metadata_shared_secret is empty"


def dhcp_agents_give_metadata(
    snapshot: Snapshot, subnet: Subnet, settings: ServiceSettings
) -> bool:
    """Whether the subnet's guests may have no other source. DHCP agents do not report it."""
    is_left_to_ovn = snapshot.network.placement.runs_ovn and snapshot.is_on_ovn
    has_another_source = is_left_to_ovn or has_router(snapshot, subnet)
    return settings.dhcp_agents_serve_metadata and subnet.enable_dhcp and not has_another_source
