"""Why ports and subnets go unserved, for the reasons that are the same with every back end."""

from collections.abc import Iterator

from ..lsn import Unserved, fits_a_header
from ..resources import Port, Subnet
from ..snapshot import Snapshot

NO_LEASE = "none of its addresses gets DHCP, so it is not reported ready"
NO_LSN_IF_EXTERNAL = "no DHCP, since an external network gets no LSN"


def subnets_by_cidr(snapshot: Snapshot) -> list[Subnet]:
    """In the order in which reports name them."""
    return sorted(snapshot.subnets.values(), key=lambda subnet: subnet.cidr)


def why_unidentified(snapshot: Snapshot, port: Port) -> Iterator[str]:
    """Why a port of an instance gets no identity."""
    if port.id in snapshot.index.unidentified:
        project_id = port.project_id or snapshot.network.project_id
        for name, text in (("device_id", port.device_id), ("project_id", project_id)):
            if not fits_a_header(text):
                yield f"no metadata, since {name} {text!r} cannot stand in an HTTP header"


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
