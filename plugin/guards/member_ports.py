"""Keeping a member from sending as another project's guest, whose metadata it would then get.

Only what a request adds is refused, and only on a shared network whose guests get their identities
from us. From any other network, the proxy's replies go to the link that really has the address.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

from neutron_lib.api.definitions import allowedaddresspairs, port_security, portbindings

from ...model.rules.spoofing import TRUSTED_OWNER, AddressPair, Sender, SharedLink
from ..exceptions import WouldAllowSpoofing
from ..placement.cloud import NetworkReader
from ..placement.picture import Agent
from ..server import snapshots
from ..server.settings import runs_ovn
from ..server.snapshots import Body

_NO_DEFAULT = "port security off for new ports"


def check_port(network: NetworkReader, body: Body | None, before: Body | None) -> None:
    """`body` is None for a deletion, and `before` for a creation."""
    new, old = (_sender(each) if each else None for each in (body, before))
    port, tables = new or old, network.cloud.sharing
    assert port is not None
    may_open = new != old and new and (new.is_trusted or new.pairs or not new.has_port_security)
    # Another project may get the address next, while a pair still allows it here.
    frees_address = old and old.addresses - (new.addresses if new else set())
    if not (may_open or (frees_address and tables.has_pairs(network.id))):
        return
    if not _is_guarded(network):
        return
    link = _link(network)
    is_attached = any(sender.is_attached for sender in link.senders if sender.id == port.id)
    new, old = (
        each
        and replace(each, names_a_router=tables.is_router(each.device_id), is_attached=is_attached)
        for each in (new, old)
    )
    others = [sender for sender in link.senders if sender.id != port.id]
    after, already = (
        _of_project(replace(link, senders=[*others, each] if each else others), port.project_id)
        for each in (new, old)
    )
    added = after - already
    gains_trust = new and new.is_trusted and not (old and old.is_trusted)
    # Neutron attaches a router under the member's own name, and its agent binds the port later.
    if new and gains_trust and (new.host or not new.names_a_router):
        added.add((new.id, TRUSTED_OWNER))
    _refuse(network, added, port.id)


def check_subnet(network: NetworkReader, cidr: str) -> None:
    """A pair may be older than the subnet that it covers."""
    if network.cloud.sharing.has_pairs(network.id) and _is_guarded(network):
        link, owner = _link(network), network.body["project_id"]
        before = replace(link, cidrs=[other for other in link.cidrs if other != cidr])
        _refuse(network, _of_project(link, owner) - _of_project(before, owner))


def check_network(network: NetworkReader, before: Body) -> None:
    if _has_security(before) and not _has_security(network.body) and _is_guarded(network):
        raise WouldAllowSpoofing(network=network.id, what=f"it would have {_NO_DEFAULT}")


def check_sharing(network: NetworkReader) -> None:
    """Before the owner lets another project in. Other projects' ports are not the owner's doing."""
    if not network.side.is_on_agents and _gets_identities(network, network.agent):
        if not _has_security(network.body):
            raise WouldAllowSpoofing(network=network.id, what=f"it has {_NO_DEFAULT}")
        _refuse(network, _of_project(_link(network), network.body["project_id"]))


def warnings(network: NetworkReader, agent: Agent, port_id: str = "") -> Iterator[str]:
    """What is already so, on the whole network or on one port."""
    if not (_gets_identities(network, agent) and network.cloud.sharing.is_shared(network.id)):
        return
    risk = "can pose as another project's guest and read its metadata"
    if not _has_security(network.body):
        yield f"a guest {risk}, since the network has {_NO_DEFAULT}"
    link = replace(_link(network), spares_load_balancers=True)
    for sender in link.senders:
        if port_id in ("", sender.id) and (openings := link.openings(sender)):
            yield f"port {sender.id} {risk}, since it has {'; and '.join(sorted(openings))}"


def _is_guarded(network: NetworkReader) -> bool:
    return (
        network.cloud.sharing.is_shared(network.id)
        and not network.side.is_on_agents
        and _gets_identities(network, network.agent)
    )


def _gets_identities(network: NetworkReader, agent: Agent) -> bool:
    """Whatever its subnets are now, since the owner can change those."""
    abilities = agent.capabilities
    listed = abilities.metadata_physical_networks
    is_listed = any(name in listed for _, name in snapshots.segments_of(network.body))
    return not runs_ovn() and (abilities.has_metadata_on_every_link or is_listed)


def _link(network: NetworkReader) -> SharedLink:
    tables, hosts = network.cloud.sharing, {agent.host for agent in network.cloud.agents}
    key = network.id
    return SharedLink(tables.cidrs(key), tables.senders(key), hosts, _has_security(network.body))


def _of_project(link: SharedLink, project_id: str) -> set[tuple[str, str]]:
    """Pairs of a port's id and one of its openings."""
    own = (sender for sender in link.senders if sender.project_id == project_id)
    return {(sender.id, opening) for sender in own for opening in link.openings(sender)}


def _refuse(
    network: NetworkReader, openings: Collection[tuple[str, str]], this_port: str = ""
) -> None:
    if openings:
        port_id, opening = min(openings)
        port = "the port" if port_id == this_port else f"port {port_id}"
        raise WouldAllowSpoofing(network=network.id, what=f"{port} would have {opening}")


def _sender(body: Body) -> Sender:
    mac_address = str(body["mac_address"])
    pairs = (
        AddressPair(str(pair["ip_address"]), str(pair.get("mac_address") or mac_address))
        for pair in body.get(allowedaddresspairs.ADDRESS_PAIRS) or ()
    )
    return Sender(
        *(body["id"], body["project_id"], mac_address, body["device_id"], body["device_owner"]),
        host=body.get(portbindings.HOST_ID) or "",
        addresses=frozenset(str(fixed["ip_address"]) for fixed in body["fixed_ips"]),
        pairs=frozenset(pairs),
        has_port_security=_has_security(body),
    )


def _has_security(body: Body) -> bool:
    """Without Neutron's extension for it, it is always on."""
    return bool(body.get(port_security.PORTSECURITY, True))
