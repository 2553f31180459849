"""Which ports Kea serves, so that their instances may boot. No I/O."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..backend.contract import Desired
from ..model.resources import Port, Subnet
from ..model.serving import needs_lease
from .attempt import Attempt
from .planner import Plan
from .replica import Replica
from .subnets import version_of


def is_served(desired: Desired, plan: Plan, replicas: Sequence[Replica], port: Port) -> bool:
    """One server is enough for each of the port's reservations."""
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


def unheard(
    subnets: Iterable[Subnet], attempt: Attempt, deaf: Mapping[Replica, str]
) -> Iterator[tuple[str, str]]:
    """The prefixes whose servers are all deaf, each with the reason."""
    for subnet in subnets if deaf else ():
        replicas = attempt.of_version(version_of(subnet))
        if replicas and all(replica in deaf for replica in replicas):
            yield subnet.cidr, deaf[replicas[0]]
