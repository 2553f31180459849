"""Why ports and subnets go unserved, for the reasons that are the same with every back end."""

from collections.abc import Iterator

from ..dhcp_options import DhcpSettings
from ..guest.subnet_options import is_name_server_for, name_servers
from ..lsn import Unserved
from ..resources import Subnet
from ..serving import lacks_resolver
from ..snapshot import Snapshot

NO_LEASE = "none of its addresses gets DHCP, so it is not reported ready"
NO_LSN_IF_EXTERNAL = "no DHCP, since an external network gets no LSN"


def subnets_by_cidr(snapshot: Snapshot) -> list[Subnet]:
    """In the order in which reports name them."""
    return sorted(snapshot.subnets.values(), key=lambda subnet: subnet.cidr)


def unusable_name_servers(subnet: Subnet) -> Iterator[str]:
    for server in subnet.dns_nameservers:
        if not is_name_server_for(subnet, server):
            yield f"name server {server!r} is not an IPv{4 if subnet.is_ipv4 else 6} address"


def missing_resolver(snapshot: Snapshot, subnet: Subnet, settings: DhcpSettings) -> Iterator[str]:
    """For a back end that resolves no names, where the stock agent would have named itself."""
    if lacks_resolver(snapshot, subnet) and not name_servers(subnet, settings):
        yield "guests get no resolver: the subnet names none, and an LSN is not one"


def unusable_proxy(why: str) -> str:
    """The proxy is still set up, so that no running guest loses what may work."""
    return f"metadata counts as unserved, since {why}"


def suspect_ports(snapshot: Snapshot) -> list[Unserved]:
    """The ports that are malformed, or that share an address or a MAC."""
    clash = "Neutron shows another port with its address or MAC"
    return [
        Unserved.of_port(key, f"it is not served, since {port.defect or clash}", fault="neutron")
        for key, port in sorted(snapshot.index.suspects.items())
    ]


def on_external_network(snapshot: Snapshot) -> list[Unserved]:
    """What an external network lacks if its back end can give it no LSN."""
    index = snapshot.index
    subnets = [subnet for subnet in subnets_by_cidr(snapshot) if subnet.needs_dhcp]
    guests = {port.id for s in subnets for port in index.holders[s.id].values() if port.is_guest}
    return [Unserved.of_subnet(subnet, NO_LSN_IF_EXTERNAL) for subnet in subnets] + [
        Unserved.of_port(port_id, NO_LEASE) for port_id in sorted(guests - index.suspects.keys())
    ]
