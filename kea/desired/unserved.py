"""What a network asks for that Kea does not give, each with the reason. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ...backend.contract import Desired
from ...model.capabilities import Capabilities
from ...model.lsn import Unserved
from ...model.resources import Subnet
from ...model.rules.eligibility import OVERLAPS
from ...model.rules.unserved import (
    NO_LEASE,
    missing_resolver,
    subnets_by_cidr,
    unusable_name_servers,
)
from ...model.serving import is_all_ovns
from ..encoding.infiniband import twin_of
from ..encoding.records import LONGEST_OPTION, Identifier, Reservation
from .auxiliary import Signpost, Verdicts
from .planner import Plan
from .reservations import PortPlan
from .subnets import options_for

NEEDS_ITS_ID = (
    "it gets no address if it sends another client id or none, as firmware may; "
    'set "ip-reservations-unique": false in the file of each Kea server'
)


class Rejections(NamedTuple):
    """What one server has not taken of a network. Each table goes by subnet id."""

    url: str
    #: Kea's reason, or None if another subnet has the prefix.
    subnets: Mapping[str, str | None]
    #: Each with the reason.
    reservations: Mapping[str, Mapping[Identifier, tuple[Reservation, str]]]
    #: For each reservation, the reasons by the digests of its options.
    options: Mapping[str, Mapping[Identifier, Mapping[str, str]]]


def of_subnets(
    desired: Desired,
    refusals: Mapping[str, str],
    servers: Sequence[Rejections],
    capabilities: Capabilities,
) -> Iterator[Unserved]:
    """`refusals` says, by subnet id, why no server gets the subnet."""
    for subnet in subnets_by_cidr(desired.snapshot):
        if subnet.id in refusals:
            yield Unserved.of_subnet(subnet, f"no DHCP, since {refusals[subnet.id]}")
        elif subnet.needs_dhcp:
            reasons = _reasons(desired, subnet, servers, capabilities)
            yield from (Unserved.of_subnet(subnet, reason) for reason in reasons)


def left_out_of_subnet(
    desired: Desired, subnet: Subnet, capabilities: Capabilities
) -> Iterator[str]:
    """The subnet's name servers and routes that its options cannot carry."""
    yield from unusable_name_servers(subnet)
    told = options_for(desired.snapshot, subnet, desired.settings, capabilities)
    if count := told.packed_routes(LONGEST_OPTION)[1]:
        yield f"the option has no room for {count} of its routes; on-link ones are dropped first"


def option_left_out(port_id: str, name: str, reason: str) -> Unserved:
    return Unserved.of_port(port_id, f"its option {name!r} is left out: {reason}")


def of_ports(
    plan: Plan, servers: Sequence[Rejections], crowded_out: Mapping[str, str]
) -> Iterator[Unserved]:
    """`crowded_out` says, by port id, what ports lack for want of client classes."""
    with_rejected_options = {
        wanted.port_id or ""
        for subnet_id, table in plan.tables.items()
        for server in servers
        for wanted in filter(None, map(table.get, server.options.get(subnet_id, ())))
    }
    for port_id in sorted(plan.lacking | with_rejected_options):
        planned = plan.ports.get(port_id)
        if planned and planned.lacks_lease:
            yield Unserved.of_port(port_id, NO_LEASE)
        elif planned:
            for name, reason in dict.fromkeys(_options_left_out(planned, servers)):
                yield option_left_out(port_id, name, reason)
            if planned.needs_its_id:
                yield Unserved.of_port(port_id, NEEDS_ITS_ID)
    for server in servers:
        for subnet_id in plan.tables:
            for reservation, reason in server.reservations.get(subnet_id, {}).values():
                text = f"{server.url} does not take its reservation: {reason}"
                yield Unserved.of_port(reservation.port_id or "", text, fault="kea")
    yield from (Unserved.of_port(port_id, reason) for port_id, reason in crowded_out.items())


def of_relays(verdicts: Verdicts) -> Iterator[Unserved]:
    for post, why in verdicts.items():
        if why:
            yield Unserved.of_network(without_relay(post, why), routine=not post.is_needed)


def without_relay(post: Signpost, why: str) -> str:
    where = f"at {post.gateway}" if post.is_needed else f"in {post.cidr}"
    return f"a DHCP relay {where} gets no answer, since {why}"


def _reasons(
    desired: Desired, subnet: Subnet, servers: Sequence[Rejections], capabilities: Capabilities
) -> Iterator[str]:
    for server in servers:
        if subnet.id in server.subnets:
            yield f"no DHCP from {server.url}, since {_why_rejected(server, subnet.id)}"
        elif (twin := twin_of(subnet.id)) in server.subnets:
            yield f"no DHCP for InfiniBand from {server.url}, since {_why_rejected(server, twin)}"
    yield from left_out_of_subnet(desired, subnet, capabilities)
    for reason in missing_resolver(desired.snapshot, subnet, desired.settings.dhcp):
        if not is_all_ovns(desired.snapshot, subnet):
            yield reason


def _why_rejected(server: Rejections, subnet_id: str) -> str:
    return f"Kea says: {said}" if (said := server.subnets[subnet_id]) else OVERLAPS


def _options_left_out(
    planned: PortPlan, servers: Sequence[Rejections]
) -> Iterator[tuple[str, str]]:
    yield from planned.left_out
    for subnet_id, reservation in planned.reservations.items():
        for server in servers:
            if reasons := server.options.get(subnet_id, {}).get(reservation.identifier):
                rejected = (each for each in reservation.options if each.digest in reasons)
                yield from ((each.name, reasons[each.digest]) for each in rejected)
