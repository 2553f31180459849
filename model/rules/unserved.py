"""Why ports and subnets go unserved, for the reasons that are the same with every back end."""

from ..lsn import Unserved
from ..snapshot import Snapshot

NO_LEASE = "none of its addresses gets DHCP, so it is not reported ready"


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
    index, reason = snapshot.index, "no DHCP, since an external network gets no LSN"
    subnets = sorted((s for s in snapshot.subnets.values() if s.needs_dhcp), key=lambda s: s.cidr)
    guests = {port.id for s in subnets for port in index.holders[s.id].values() if port.is_guest}
    return [Unserved.of_subnet(subnet, reason) for subnet in subnets] + [
        Unserved.of_port(port_id, NO_LEASE) for port_id in sorted(guests - index.suspects.keys())
    ]
