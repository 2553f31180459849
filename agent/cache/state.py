"""All that the agent remembers of its own work on one network.

The cache holds this with the network, and drops the two together. Add any new per-network memory
here. Only the worker that has taken the network writes to it, except where a field says otherwise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...backend.contract import Lsn
from ...backend.optional import Caching, call
from ...ipam_drivers.labels import SubnetLabels
from ...ipam_drivers.sync.recording import Owners
from ...model.lsn import Unserved
from ...model.resources import Cause, FloatingIp, Port, Subnet
from ...model.sharded_map import TrackedMap
from ...model.snapshot import Snapshot
from .unannounced import Unannounced


@dataclass(frozen=True)
class IpamSubnet:
    """What the IPAM driver holds for a subnet, as far as we know."""

    #: The subnet as we last wrote it, and whether its network was external for all.
    written: tuple[Subnet, bool] | None = None
    #: The ports whose addresses we have recorded, by address.
    holders: Mapping[str, Port] = field(default_factory=dict)
    #: In place of `holders`, if the driver has just been read.
    read: Owners | None = None


@dataclass(frozen=True)
class LabelledSubnet:
    """What we have last given the IPAM driver to label a subnet and its addresses by."""

    labels: SubnetLabels
    dns_domain: str
    #: Ports by address.
    holders: Mapping[str, Port]


@dataclass
class HeardFloatingIp:
    floating_ip: FloatingIp
    #: By the monotonic clock. None until IPAM has answered an attempt to record it.
    first_tried_at: float | None = None


@dataclass
class NetworkState:
    network_id: str
    lsn: Lsn

    #: Whether we have removed the LSN, and have not read or written it since.
    lsn_removed: bool = False
    #: Whether the last pass found the network ours.
    was_ours: bool = False
    asked_to_be_scheduled: bool = False
    warned_of_ovn: bool = False

    #: By subnet id. None makes the next pass read the driver.
    ipam_subnets: dict[str, IpamSubnet] | None = None
    #: Why IPAM rejected a port's address when it last answered, by port id.
    ipam_rejections: Mapping[str, str] = field(default_factory=dict)
    #: The ports that got their first lease while IPAM did not answer.
    served_without_ipam: set[str] = field(default_factory=set)
    #: By subnet id. Only the labeller fills it. A pass replaces it, to have all compared anew.
    labelled: dict[str, LabelledSubnet] = field(default_factory=dict)
    #: By id, until they are recorded. The cache adds to it, and the labeller removes.
    floating_ips: dict[str, HeardFloatingIp] = field(default_factory=dict)

    #: The version of each port that was found served, and the subnets at that time.
    served: TrackedMap[str, Port] = field(default_factory=TrackedMap)
    served_subnets: Mapping[str, Subnet] = field(default_factory=dict)
    #: The served ports that are yet to be reported ready. The reporting threads remove them.
    unreported: dict[str, Port] = field(default_factory=dict)
    #: The ports to be queued for a report once more, though they have not changed.
    to_report: set[str] = field(default_factory=set)
    #: The reported ports that are to be served anew, each with the event that was timed for it.
    timed: dict[str, Cause] = field(default_factory=dict)
    #: Whether the last pass served no port, as while the agent is disabled.
    was_interrupted: bool = False

    unannounced: Unannounced = field(default_factory=Unannounced)
    #: Whether a pass that reads IPAM and the back end is running.
    is_being_audited: bool = False

    #: Why the last pass failed, and whether that was an outage of the back end.
    waiting: str | None = None
    waits_for_backend: bool = False
    #: When the last pass that has ended began, by the cache's counter.
    last_pass_began: int = 0
    unserved: Sequence[Unserved] = ()
    #: Whether what this pass writes is a repair, since no event asked for it. The search for
    #: orphans sets this too.
    auditing: bool = False

    def has_reported(self, port: Port) -> bool:
        return self.served.get(port.id) == port and port.id not in self.unreported

    def invalidate_lsn(self) -> None:
        self.lsn_removed = False
        call(self.lsn, Caching.invalidate)


@dataclass(frozen=True)
class View:
    """A cached network at one moment. `CachedNetwork` explains the flags."""

    snapshot: Snapshot
    state: NetworkState
    scheduled: bool
    schedule_confirmed: bool
    stale: bool
    #: Whether our heartbeats have lapsed since the last read, so that it may be a peer's by now.
    may_be_lost: bool
