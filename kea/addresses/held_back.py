"""The ports that must wait while a server may answer from a former reservation. No I/O."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from ipaddress import ip_address

from ...model.capabilities import Capabilities
from ...model.findings import Finding, Link, State
from ...model.lsn import Unserved
from ...model.metadata import why_no_identities
from ...model.resources import FixedIp, Port
from ...model.snapshot import Snapshot
from ..api.server import Server
from ..desired.planner import Plan
from ..desired.reservations import client_ids
from .former_records import Former
from .formers import Formers


@dataclass
class Hold:
    port: Port
    server: Server
    #: Why that server's saves fail.
    why_unsaved: str | None
    #: Those that another guest could get. With none, its own guest could get another address.
    contested: set[str] = field(default_factory=set)

    def is_contested(self, fixed: FixedIp) -> bool:
        return fixed.ip_address in self.contested

    @property
    def reason(self) -> str:
        risk = "its address to another guest" if self.contested else "its guest an old address"
        if self.server.failure:
            return f"{self.server.url} cannot be reached, and may still give {risk}"
        return f"{self.server.url} has yet to save, and after a restart would give {risk}"

    def as_finding(self) -> Finding:
        remedy = self.why_unsaved or "Wait a few seconds for the next save."
        if self.server.failure:
            remedy = "Bring that server back. If it is gone for good, take it out of [kea]."
        return Finding(Link.DHCP, State.BROKEN, self.reason, remedy)

    def as_unserved(self) -> Unserved:
        text = f"it is not reported ready, since {self.reason}"
        if self.server.failure or self.why_unsaved:
            return Unserved.of_port(self.port.id, text, fault="kea")
        return Unserved.of_port(self.port.id, text, routine=True)


def holds(
    snapshot: Snapshot, plan: Plan, formers: Formers, capabilities: Capabilities
) -> dict[str, Hold]:
    """By port id."""
    network_id, subnets = snapshot.network.id, snapshot.subnets.values()
    if not (nearby := formers.around(network_id, [subnet.cidr for subnet in subnets])):
        return {}
    identified = [
        subnet.id
        for subnet in subnets
        if subnet.is_ipv4 and not why_no_identities(snapshot, subnet, capabilities)
    ]
    ports, found = _by_client(snapshot, {each.client for each in nearby}), dict[str, Hold]()
    for former in sorted(nearby):
        client = ports.get(former.client)
        for port, is_contested in _at_risk(snapshot, plan, former, client, identified):
            for server in formers.wait_for(former, network_id):
                hold = found.setdefault(port.id, Hold(port, server, formers.why_unsaved(server)))
                hold.contested |= {former.address} if is_contested else set()
                if server.failure:  # That is the one to name.
                    hold.server = server
    return found


def contested(held: Mapping[str, Hold]) -> list[Port]:
    """Each port with only those of its addresses that another guest could get."""
    return [
        replace(hold.port, fixed_ips=tuple(filter(hold.is_contested, hold.port.fixed_ips)))
        for hold in held.values()
    ]


def _at_risk(
    snapshot: Snapshot, plan: Plan, former: Former, client: Port | None, identified: list[str]
) -> Iterator[tuple[Port, bool]]:
    """`client` is the port that has the former reservation's MAC or client id now."""
    if not client and former.kind != "hw-address":
        client = snapshot.ports.get(former.port_id)  # Its guest may send the dropped id still.
    if client and any(fixed.ip_address == former.address for fixed in client.fixed_ips):
        # If its guest gets another of its addresses now, the other servers would refuse this one.
        if _offers(plan, client, former.version) - {former.address}:
            yield client, False
        return
    if client:
        yield client, False
    # The guest of a deleted port may use its old lease anyway. It only must get no identity.
    index = snapshot.index
    for key in index.holders:
        holder = index.holders[key].get(former.address)
        has_identity = key in identified and former.address in index.identities[key]
        if holder and holder.is_guest and (client or has_identity):
            yield holder, True


def _offers(plan: Plan, port: Port, version: int) -> set[str]:
    """What a server that is up to date offers the port's guest."""
    entries = planned.entries if (planned := plan.ports.get(port.id)) else ()
    firsts = ((each.order or each.addresses)[0] for _, each in entries if each.addresses)
    return {address for address in firsts if ip_address(address).version == version}


def _by_client(snapshot: Snapshot, clients: set[str]) -> dict[str, Port]:
    """All ports are walked only if one of these MACs is still in use."""
    index = snapshot.index
    found = {key.value: port for port in index.unusual.values() for key in client_ids(port)}
    if any(client in index.macs for client in clients):
        found |= {port.mac_address: port for port in snapshot.ports.values() if port.is_guest}
    return found
