"""What guests would lack on Kea and HAProxy, judged by the plan that would serve them."""

from collections.abc import Iterator, Mapping

from ..backend.contract import Desired
from ..model.lsn import Unserved
from . import unserved
from .attempt import Attempt
from .haproxy.identities import Fleet
from .planner import Plan


def of(
    desired: Desired, refusals: Mapping[str, str], plan: Plan, attempt: Attempt, fleet: Fleet
) -> Iterator[Unserved]:
    """`refusals` says, by subnet id, why no server would get the subnet."""
    yield from unserved.of_subnets(desired, refusals, attempt.replicas, fleet.capabilities)
    yield from unserved.of_ports(plan, attempt.replicas)
