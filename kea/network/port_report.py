"""What the Kea servers hold for one port, and what their leases say of the guest. No I/O."""

import datetime
import ipaddress
from collections.abc import Iterable, Iterator, Mapping

from ...model.findings import Finding, Link, State
from ...model.guest import option_codes as codes
from ...model.resources import Port
from ...model.snapshot import Snapshot
from ..api.transport import Json
from ..desired import unserved
from ..desired.auxiliary import Verdicts
from ..desired.reservations import PortPlan
from ..encoding.fixed_classes import FIRMWARE
from ..encoding.infiniband import twin_of
from ..encoding.records import KeaSubnet, Option, Reservation, options_of
from ..replicas.attempt import Attempt
from ..replicas.hosts import Hosts
from ..replicas.leases import was_taken
from ..replicas.replica import Replica
from . import readiness

_ADDRESS_LISTS = {
    4: {codes.ROUTER: "router", codes.DNS_SERVER: "name servers"},
    6: {codes.DNS_SERVER_6: "name servers"},
}
#: These follow from the others.
_NOT_SHOWN = (codes.BROADCAST, codes.MICROSOFT_ROUTES)


def findings(
    snapshot: Snapshot,
    port: Port,
    planned: PortPlan | None,
    subnets: Mapping[str, KeaSubnet],
    refusals: Mapping[str, str],
    attempt: Attempt,
) -> Iterator[Finding]:
    """`refusals` says, by subnet id, why no server gets a subnet."""
    reservations = planned.reservations if planned else {}
    on_port = dict.fromkeys(fixed.subnet_id for fixed in port.fixed_ips)
    refused = ((snapshot.subnets[key], refusals[key]) for key in on_port if key in refusals)
    for unanswered, why in (*refused, *readiness.misrouted(snapshot, refusals)):
        if readiness.is_on(snapshot, port, unanswered):
            detail = f"{unanswered.cidr} gets no DHCP, since {why}"
            remedy = "Remove that cause, or roll the network back."
            yield Finding(Link.DHCP, State.BROKEN, detail, remedy)
    if not reservations and on_port.keys().isdisjoint(refusals):
        yield Finding(Link.DHCP, State.BROKEN, "no reservation can be made for the port")
    if planned:
        yield from _of_options_and_ids(planned, subnets, attempt)
    for subnet_id, wanted in reservations.items():
        subnet = subnets[subnet_id]
        for replica, error in attempt.failures.items():
            if replica.server.version == subnet.version:
                yield Finding(Link.DHCP, State.UNKNOWN, str(error))
        replicas = attempt.of_version(subnet.version)
        for replica in replicas:
            yield from _on_server(replica, subnet_id, subnet, wanted)
        keys = subnet_id, twin_of(subnet_id)
        servers = list(filter(None, (replica.hosts(key) for replica in replicas for key in keys)))
        if wanted.addresses and servers:
            yield _of_the_guest(subnet.cidr, wanted, servers)


def _of_options_and_ids(
    planned: PortPlan, subnets: Mapping[str, KeaSubnet], attempt: Attempt
) -> Iterator[Finding]:
    yield from (_left_out(*each) for each in planned.left_out)
    if planned.needs_its_id:
        yield Finding(
            Link.DHCP, State.BROKEN, unserved.NEEDS_ITS_ID, "Put that right on the Kea server."
        )
    for key, alias in planned.aliases:
        for replica in attempt.of_version(subnets[key].version):
            url, hosts = replica.server.url, replica.hosts(key)
            if hosts:
                yield _entry(url, hosts, alias, hosts.ours.get(alias.identifier))
            elif key not in planned.reservations:
                yield Finding(Link.DHCP, State.BROKEN, f"{url} lacks the subnet for InfiniBand")


def of_relays(port: Port, relays: Verdicts, attempt: Attempt) -> Iterator[Finding]:
    """Neutron does not know where the relay is, unless it is a gateway outside its subnet."""
    for post, why in relays.items():
        if not port.addresses_on(post.to):
            continue
        state = State.BROKEN if post.is_needed else State.NOTE
        if why:
            remedy = "Give the relay an address in a subnet of the link that has DHCP."
            yield Finding(Link.DHCP, state, unserved.without_relay(post, why), remedy)
            continue
        for replica in (each for each in attempt.replicas if each.hosts(post.to)):
            if not replica.hosts(post.key):
                why = f"{replica.server.url} lacks that prefix"
                yield Finding(Link.DHCP, state, unserved.without_relay(post, why))


def _on_server(
    replica: Replica, subnet_id: str, subnet: KeaSubnet, wanted: Reservation
) -> Iterator[Finding]:
    url, hosts = replica.server.url, replica.hosts(subnet_id)
    if hosts is None:
        yield Finding(Link.DHCP, State.BROKEN, f"{url} lacks subnet {subnet.cidr}")
        return
    if replica.subnets[subnet_id].entry.link != subnet.link:
        detail = f"{url} has subnet {subnet.cidr} in the wrong shared network"
        yield Finding(Link.DHCP, State.BROKEN, detail)
    if why := replica.server.why_idle():
        yield Finding(Link.DHCP, State.BROKEN, why, "Put that right on the Kea server.")
    held = hosts.ours.get(wanted.identifier)
    yield _entry(url, hosts, wanted, held)
    yield _options(url, subnet, replica.subnets[subnet_id].body, hosts, wanted, held)


def _of_the_guest(cidr: str, wanted: Reservation, servers: Iterable[Hosts]) -> Finding:
    """A guest takes its lease from one server, so the latest on any of them counts."""
    taken = [lease for hosts in servers for lease in (hosts.leases or {}).values()]
    taken = sorted(filter(was_taken, taken), key=lambda lease: lease["cltt"])
    own = [lease for lease in taken if lease["ip-address"] in wanted.addresses]
    if not taken:
        detail = f"it has not asked Kea within a lease time, and nor has any guest of {cidr}"
        remedy = "If it has sent a request since the network came to Kea, check the DHCP relay."
        return Finding(Link.GUEST, State.NOTE, detail, remedy)
    latest = f"the last request from any guest of {cidr} was at {_time_of(taken[-1])}"
    if own:
        return Finding(Link.GUEST, State.OK, f"it last asked at {_time_of(own[-1])}; {latest}")
    freed = ", or its lease was freed for another DUID" if ":" in cidr else ""
    detail = f"it has not asked Kea within a lease time{freed}; {latest}"
    remedy = "If it runs, renew its lease in the guest, and check that it uses the port's MAC."
    return Finding(Link.GUEST, State.NOTE, detail, remedy)


def _entry(url: str, hosts: Hosts, wanted: Reservation, held: Reservation | None) -> Finding:
    client = wanted.identifier.value
    if held is None and hosts.is_taken_by_the_operator(wanted):
        detail = f"{url} has a reservation that is not ours, with the port's MAC or address"
        remedy = "Delete that reservation, and run: neutron-nsx-manage net-sync"
        return Finding(Link.DHCP, State.BROKEN, detail, remedy)
    if held is None:
        return Finding(Link.DHCP, State.BROKEN, f"{url} has no reservation for {client}")
    reserves = f"{url} reserves {', '.join(held.addresses) or 'options'} for {client}"
    if held.addresses != wanted.addresses:
        return Finding(Link.DHCP, State.BROKEN, f"{reserves}, which is not what Neutron says")
    if hosts.is_blocked(held):
        detail = f"{reserves}, but the lease of that address is declined, or another client's"
        return Finding(Link.DHCP, State.BROKEN, detail)
    return Finding(Link.DHCP, State.OK, reserves)


def _options(
    url: str,
    subnet: KeaSubnet,
    body: Json,
    hosts: Hosts,
    wanted: Reservation,
    held: Reservation | None,
) -> Finding:
    options = sorted(options_of(body))
    shown = [_shown(each, subnet.version) for each in options if each.code not in _NOT_SHOWN]
    shown.append(f"lease time {body.get('valid-lifetime')} s")
    is_right = subnet.is_held_as(body)
    if held:
        refusals = hosts.refused_options.get(held.identifier, {})
        is_right &= wanted._replace(addresses=held.addresses).is_held_as(held, refusals)
        named = {"host name": held.hostname, "boot file": held.boot_file}
        shown += [f"{name} {value}" for name, value in named.items() if value]
        shown += [f"boot file {each.boot_file}" for each in held.classes if each.boot_file]
        own = (each for each in sorted(held.sent_options({})) if each.client_class != FIRMWARE)
        shown += [_shown(each, subnet.version) for each in own]
        for option in wanted.options:
            if reason := refusals.get(option.digest):
                return _left_out(option.name, reason)
    gives = f"{url} gives {', '.join(shown)}"
    if is_right:
        return Finding(Link.OPTIONS, State.OK, gives)
    return Finding(Link.OPTIONS, State.BROKEN, f"{gives}, which is not what Neutron says")


def _left_out(name: str, reason: str) -> Finding:
    detail = f"the port's option {name!r} is left out: {reason}"
    return Finding(Link.OPTIONS, State.BROKEN, detail, "Correct or remove it in extra_dhcp_opts.")


def _shown(option: Option, version: int) -> str:
    code, data = (None if option.space else option.code), option.data
    width = 4 if version == 4 else 16
    if code in _ADDRESS_LISTS[version] and data and not len(data) % width:
        packed = (data[start : start + width] for start in range(0, len(data), width))
        addresses = " ".join(str(ipaddress.ip_address(each)) for each in packed)
        return f"{_ADDRESS_LISTS[version][option.code]} {addresses}"
    if (version, code) == (4, codes.MTU):
        return f"MTU {int.from_bytes(data)}"
    if (version, code) == (4, codes.ROUTES):
        return f"routes {' and '.join(_routes(data))}"
    name = "domain" if (version, code) == (4, codes.DOMAIN_NAME) else f"option {option.code}"
    text = data.decode("latin-1")
    return f"{name} {text if text.isascii() and text.isprintable() else data.hex(':')}"


def _routes(data: bytes) -> Iterator[str]:
    """RFC 3442: a prefix length, the octets that it covers, and the next hop."""
    while data:
        hop = 1 + (data[0] + 7) // 8
        octets = data[1:hop].ljust(4, b"\0"), data[hop : hop + 4]
        destination, via = (".".join(map(str, each)) for each in octets)
        yield f"{destination}/{data[0]} via {via}"
        data = data[hop + 4 :]


def _time_of(lease: Json) -> str:
    return f"{datetime.datetime.fromtimestamp(lease['cltt'], datetime.UTC):%Y-%m-%d %H:%M:%S} UTC"
