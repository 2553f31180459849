"""Which prefixes a member may have on servers that keep one address space for all networks.

Such a server knows a link only by its relay's address. With another link's prefix, a member would
answer that link's guests. With a wide one, it would keep everyone else out.
"""

from collections.abc import Collection, Iterator

from ...db.neutron.sharing import Prefix
from ...model.capabilities import Capabilities
from ...model.resources import Port, Subnet
from ...model.rules.prefixes import UNDELEGATED, overlap
from ..exceptions import PrefixNotForMembers
from ..placement.cloud import NetworkReader, records
from ..placement.picture import UNKNOWN_AGENT, Agent
from ..server import providers, snapshots
from ..server.snapshots import Body

_Overlap = tuple[Subnet, Prefix]

_OWN_CHOICE = (
    "a member's subnet with DHCP must come from a shared subnet pool, or lie inside the "
    "operator's allowed_prefixes"
)
_OVERLAP = "overlaps a subnet or a gateway that another project uses on the same physical networks"


def check_subnet(network: NetworkReader, subnet: Subnet, project_id: str) -> None:
    """For a subnet that gains DHCP at the request of a member of `project_id`."""
    if subnet.cidr == UNDELEGATED or not (abilities := _abilities(network)):
        return
    # With `allowed_prefixes`, nobody gets a subnet outside them.
    if not abilities.allowed_prefixes and not (
        subnet.subnetpool_id
        and network.cloud.sharing.is_everyones_pool(subnet.subnetpool_id, project_id)
    ):
        raise PrefixNotForMembers(network=network.id, what=subnet.cidr, rule=_OWN_CHOICE)
    if _rivals(network, abilities, [subnet]):
        raise PrefixNotForMembers(network=network.id, what=subnet.cidr, rule=f"it {_OVERLAP}")


def check_port(
    network: NetworkReader,
    body: Body,
    before: Body | None,
) -> None:
    """An overlap that is there already must not let a member name a guest of the other link."""
    may_choose_mac = body["project_id"] == network.body["project_id"]
    is_physical = snapshots.physical_networks_of(network.body)
    if not (is_physical and (may_choose_mac or body.get("extra_dhcp_opts"))):
        return
    port = snapshots.port(body)
    if before and _names(snapshots.port(before)) == _names(port):
        return
    if not (abilities := _abilities(network)):
        return
    subnets = records(network.context).dhcp_subnets([network.id])
    rivals = _rivals(network, abilities, [s for s in subnets if port.addresses_on(s.id)])
    if _may_name_anothers_guest(network, port, rivals):
        what = "a port with this MAC address or client-id"
        rule = f"it may name a guest of another link, since its subnet {_OVERLAP}"
        raise PrefixNotForMembers(network=network.id, what=what, rule=rule)


def warnings(network: NetworkReader, agent: Agent) -> Iterator[str]:
    for subnet, rival in _rivals_with_a_relay(network, agent):
        yield (
            f"subnet {subnet.cidr} overlaps {rival.cidr} of another project's network "
            f"{rival.network_id}; if both have a relay, the LSN cannot tell their guests apart"
        )


def losses(network: NetworkReader, agent: Agent) -> Iterator[str]:
    """What a migration would take from the guests of other networks."""
    rivals = _rivals_with_a_relay(network, agent)
    for port in network.snapshot.ports.values() if rivals else ():
        if _may_name_anothers_guest(network, port, rivals):
            yield (
                f"port {port.id}: another project's guest may get its answer, since their subnets "
                "overlap, and it has that guest's MAC address or a client-id"
            )


def _may_name_anothers_guest(
    network: NetworkReader, port: Port, rivals: Collection[_Overlap]
) -> bool:
    ids = {rival.network_id for subnet, rival in rivals if port.addresses_on(subnet.id)}
    return bool(ids and (_client_ids(port) or network.cloud.sharing.has_mac(ids, port.mac_address)))


def _rivals_with_a_relay(network: NetworkReader, agent: Agent) -> list[_Overlap]:
    """A VLAN that Neutron picked for a member has none, so it is not worth a report."""
    abilities = agent.capabilities
    if abilities.overlapping_subnets:
        return []
    subnets = [each for each in network.subnets if each.needs_dhcp]
    rivals = _rivals(network, abilities, subnets)
    with_relay = (
        providers.among(network.context, {r.network_id for _, r in rivals}) if rivals else ()
    )
    return [(subnet, rival) for subnet, rival in rivals if rival.network_id in with_relay]


def _abilities(network: NetworkReader) -> Capabilities | None:
    """Those of the network's back end, if that has, or may yet have, one address space."""
    if network.side.is_on_agents:
        return None
    if (agent := network.agent) is not UNKNOWN_AGENT:
        return None if agent.capabilities.overlapping_subnets else agent.capabilities
    if network.record and network.record.is_provider:
        return Capabilities(physical_networks=snapshots.physical_networks_of(network.body))
    return None


def _rivals(
    network: NetworkReader, abilities: Capabilities, subnets: Collection[Subnet]
) -> list[_Overlap]:
    """Each of these subnets, with each prefix that overlaps it and that another project uses."""
    names = abilities.physical_networks or snapshots.physical_networks_of(network.body)
    return [
        (subnet, other)
        for other in (network.cloud.prefixes_on(names) if subnets else ())
        if other.network_id != network.id
        if other.is_shared or other.project_id != network.body["project_id"]
        for subnet in subnets
        if overlap(subnet.cidr, other.cidr) and UNDELEGATED not in (subnet.cidr, other.cidr)
    ]


def _names(port: Port) -> tuple[object, ...]:
    """By what, and on which subnets, a DHCP server recognises the port's guest."""
    return port.mac_address, _client_ids(port), {fixed.subnet_id for fixed in port.fixed_ips}


def _client_ids(port: Port) -> set[str]:
    """In any of dnsmasq's spellings, which put tags and a prefix before the name or the number."""
    spellings = "client-id", "61"
    return {o.value for o in port.dhcp_options if o.name.strip().lower().endswith(spellings)}
