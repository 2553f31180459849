"""Which ports Kea serves, so that their instances may boot. No I/O."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...backend.contract import Desired
from ...model.resources import Port, Subnet
from ...model.rules.eligibility import OVERLAPS
from ...model.rules.prefixes import UNDELEGATED
from ...model.serving import is_left_to_us, needs_lease
from ...model.snapshot import Snapshot
from ..desired.planner import Plan
from ..desired.subnets import version_of
from ..replicas.attempt import Attempt
from ..replicas.replica import Replica


def is_served(
    desired: Desired, plan: Plan, replicas: Sequence[Replica], barred: Iterable[Subnet], port: Port
) -> bool:
    """One server is enough for each of the port's reservations. `barred` subnets get no answer."""
    if any(is_on(desired.snapshot, port, subnet) for subnet in barred):
        return False
    planned = plan.ports.get(port.id)
    if planned is None or not planned.reservations:
        return not needs_lease(desired.snapshot, port)
    return all(
        any(
            hosts.ours.get(wanted.identifier) == wanted
            for hosts in filter(None, (replica.hosts(subnet_id) for replica in replicas))
        )
        for subnet_id, wanted in planned.entries
    )


def is_on(snapshot: Snapshot, port: Port, subnet: Subnet) -> bool:
    """Whether its guest would ask us for DHCP there."""
    has_address = port.is_guest and bool(port.addresses_on(subnet.id))
    return has_address and is_left_to_us(snapshot.network, port, subnet)


def overlapping(snapshot: Snapshot, refusals: Mapping[str, str]) -> list[Subnet]:
    return [snapshot.subnets[key] for key, why in refusals.items() if why == OVERLAPS]


def misrouted(snapshot: Snapshot, refusals: Mapping[str, str]) -> Iterator[tuple[Subnet, str]]:
    """The served subnets whose link Kea may not recognise, each with the reason.

    Kea goes by the relay's address, which is most likely in the link's first subnet.
    """
    subnets = (each for each in snapshot.subnets.values() if each.cidr != UNDELEGATED)
    firsts: dict[tuple[str | None, bool], Subnet] = {}
    for subnet in sorted(subnets, key=lambda each: each.creation_order) if refusals else ():
        first = firsts.setdefault((subnet.segment_id, subnet.is_ipv4), subnet)
        if first.id in refusals and subnet.needs_dhcp and subnet.id not in refusals:
            yield subnet, f"the relay may be in {first.cidr}, and {refusals[first.id]}"


def unheard(
    subnets: Iterable[Subnet], attempt: Attempt, deaf: Mapping[Replica, str]
) -> Iterator[tuple[Subnet, str]]:
    """The subnets whose servers are all deaf, each with the reason."""
    for subnet in subnets if deaf else ():
        replicas = attempt.of_version(version_of(subnet))
        if replicas and all(replica in deaf for replica in replicas):
            yield subnet, deaf[replicas[0]]
