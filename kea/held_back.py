"""The ports that must wait while a server may answer from a former reservation. No I/O."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from ..backend.contract import Desired, Result
from ..db.former_records import Former
from ..model.capabilities import Capabilities
from ..model.findings import Finding, Link, State
from ..model.lsn import Unserved
from ..model.metadata import why_no_identities
from ..model.resources import Port
from ..model.snapshot import Snapshot
from .formers import Formers
from .reservations import client_ids
from .server import Server


class Hold(NamedTuple):
    port: Port
    server: Server
    #: Whether another guest could get its address. Otherwise its guest could get another address.
    is_contested: bool

    @property
    def reason(self) -> str:
        risk = "its address to another guest" if self.is_contested else "its guest an old address"
        if self.server.failure:
            return f"{self.server.url} cannot be reached, and may still give {risk}"
        return f"{self.server.url} has yet to save, and after a restart would give {risk}"

    def as_finding(self) -> Finding:
        remedy = "Bring that server back. If it is gone for good, take it out of [kea]."
        return Finding(Link.DHCP, State.BROKEN, self.reason, remedy)

    def as_unserved(self) -> Unserved:
        subject, text = f"port {self.port.id}", f"it is not reported ready, since {self.reason}"
        if self.server.failure:
            return Unserved(subject, text, fault="kea")
        return Unserved(subject, text, routine=True)


def holds(snapshot: Snapshot, formers: Formers, capabilities: Capabilities) -> dict[str, Hold]:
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
        for port, is_contested in _at_risk(snapshot, former, ports.get(former.client), identified):
            servers = formers.wait_for(former, network_id)
            if servers and (is_contested or port.id not in found):
                server = max(servers, key=lambda each: bool(each.failure))
                found[port.id] = Hold(port, server, is_contested)
    return found


def applied_to(result: Result, held: Mapping[str, Hold]) -> Result:
    if not (held and (is_served := result.is_served)):
        return result
    return replace(
        result,
        is_served=lambda port: port.id not in held and is_served(port),
        unserved=[*result.unserved, *(held[key].as_unserved() for key in sorted(held))],
    )


def without_identities(desired: Desired, held: Mapping[str, Hold]) -> Desired:
    """For the proxies, which know a guest by its address alone."""
    contested = [hold.port for hold in held.values() if hold.is_contested]
    return replace(desired, left_out=[*desired.left_out, *contested])


def _at_risk(
    snapshot: Snapshot, former: Former, client: Port | None, identified: list[str]
) -> Iterator[tuple[Port, bool]]:
    """`client` is the port that has the former reservation's MAC or client id now."""
    if client and any(fixed.ip_address == former.address for fixed in client.fixed_ips):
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


def _by_client(snapshot: Snapshot, clients: set[str]) -> dict[str, Port]:
    """All ports are walked only if one of these MACs is still in use."""
    index = snapshot.index
    found = {key.value: port for port in index.unusual.values() for key in client_ids(port)}
    if any(client in index.macs for client in clients):
        found |= {port.mac_address: port for port in snapshot.ports.values() if port.is_guest}
    return found
