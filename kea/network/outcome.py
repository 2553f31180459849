"""What a pass over one network has achieved in Kea. No I/O."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

from ...backend.contract import Desired, Mode, Result
from ...backend.errors import BackendError, BackendRefused, RetryLater
from ...model.capabilities import Capabilities
from ...model.lsn import Unserved
from ...model.resources import Subnet
from ..api.server import CommandRefused
from ..desired import unserved
from ..desired.auxiliary import Verdicts
from ..desired.planner import Plan
from ..desired.subnets import version_of
from ..replicas.attempt import Attempt
from ..replicas.replica import Replica
from . import readiness


@dataclass(frozen=True)
class Outcome:
    desired: Desired
    attempt: Attempt
    #: By id, the subnets that should have DHCP; and why some subnets have none.
    candidates: Mapping[str, Subnet]
    refusals: Mapping[str, str]
    plan: Plan
    relays: Verdicts
    #: Why each of these servers hears no guest.
    deaf: Mapping[Replica, str]

    def error(self) -> BackendError | None:
        """Why the pass has failed as a whole."""
        attempt, mode = self.attempt, self.desired.mode
        failure = self._lost_version()
        if failure and (
            mode is not Mode.ACTIVE or not any(map(attempt.has_subnet, self.candidates))
        ):
            return failure
        if mode is Mode.STANDBY:  # The move is undone, before guests lose their server.
            missing = (
                (subnet, self.refusals.get(key, "no server takes it"))
                for key, subnet in sorted(self.candidates.items())
                if not attempt.has_subnet(key)
            )
            for subnet, reason in (*missing, *self._unheard()):
                return BackendRefused(f"subnet {subnet.cidr} would have no DHCP: {reason}")
        return None

    def result(self, capabilities: Capabilities) -> Result:
        desired, attempt = self.desired, self.attempt
        # The watcher has a server refilled that was down. One that has refused is tried again.
        refused = (e for e in attempt.failures.values() if isinstance(e, CommandRefused))
        problem = self._lost_version() or next(refused, None)
        retry = RetryLater(str(problem)) if problem else None
        if desired.mode is not Mode.ACTIVE:
            return Result(corrected=attempt.corrections(), retry=retry)
        misrouted = list(readiness.misrouted(desired.snapshot, self.refusals))
        lacks = [
            *unserved.of_subnets(desired, self.refusals, attempt.rejections, capabilities),
            *unserved.of_ports(self.plan, attempt.rejections, attempt.crowded_out),
            *unserved.of_relays(self.relays),
            *(Unserved.of_subnet(each, f"no DHCP, since {why}") for each, why in self._unheard()),
            *(
                Unserved.of_subnet(subnet, f"its ports are not reported ready, since {why}")
                for subnet, why in misrouted
            ),
        ]
        barred = readiness.overlapping(desired.snapshot, self.refusals)
        barred += (subnet for subnet, _ in misrouted)
        hearing = [replica for replica in attempt.replicas if replica not in self.deaf]
        is_served = functools.partial(readiness.is_served, desired, self.plan, hearing, barred)
        return Result(is_served, lacks, attempt.corrections(), retry)

    def _lost_version(self) -> BackendError | None:
        return self.attempt.failure_for(set(map(version_of, self.candidates.values())) or [4])

    def _unheard(self) -> list[tuple[Subnet, str]]:
        return list(readiness.unheard(self.candidates.values(), self.attempt, self.deaf))
