"""All that the author of a back end needs, with `errors` and `model.capabilities`.

The agent decides who may write, obtains DHCP ports, reports ports ready, and retries. A back end
makes its servers match what it is given, and touches only what carries the cloud's marks.
Only the abstract methods must be written. Every method must be safe to call twice.
"""

import abc
import enum
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from oslo_config import cfg

from ..db.database import Database
from ..model.capabilities import DEFAULT_CAPABILITIES, Capabilities
from ..model.cloud_id import CloudId
from ..model.findings import IN_THE_BACK_END, Finding, Link, State
from ..model.lsn import Unserved
from ..model.resources import Port, Subnet
from ..model.serving import ServiceSettings
from ..model.snapshot import Snapshot
from .errors import RetryLater


class Mode(enum.Enum):
    #: Answer guests.
    ACTIVE = enum.auto()
    #: Build and check all that can be built without answering: DHCP agents still serve.
    STANDBY = enum.auto()
    #: Stop answering. An LSN that does not exist is not created.
    DISABLED = enum.auto()
    #: Keep the metadata identities of an existing LSN right, and change nothing else.
    IDENTITIES_ONLY = enum.auto()


#: Gives the Neutron DHCP port for a subnet, preferably one that has one of the given MACs. None
#: means that there is none to be had, and an LSN that has a MAC already should serve on with it.
DhcpPortSource = Callable[[Subnet, Collection[str]], Port | None]
#: Takes a guest's address, and its port's id or empty text.
Keeps = Callable[[str, str], bool]


@dataclass(frozen=True)
class Desired:
    """What one network's LSN should serve."""

    snapshot: Snapshot
    mode: Mode
    settings: ServiceSettings
    #: Ports that must get neither a lease nor an identity, since IPAM rejects their address.
    left_out: Sequence[Port] = ()
    #: Only for a back end that `needs_dhcp_port`. The agent releases a port that is not asked for.
    dhcp_port: DhcpPortSource = lambda subnet, macs: None
    #: Ask this before deleting a lease that the snapshot lacks. If it is true, the deletion awaits
    #: confirmation: leave the lease, unless a port has its MAC, and delete only its identity.
    keeps: Keeps = lambda address, port_id: False


@dataclass(frozen=True)
class Result:
    """What `Lsn.apply` has achieved."""

    #: Whether a port is answered now, or needs no answer. None means that the LSN has not been
    #: brought up to date: no port is reported ready, and its DHCP port is kept.
    is_served: Callable[[Port], bool] | None = None
    #: What Neutron asks for and guests do not get, each with its reason.
    unserved: Sequence[Unserved] = ()
    #: What was found wrong on reading the servers, and has been put right.
    corrected: Sequence[str] = ()
    #: Why the pass must be repeated after a back-off, though its ports may be reported ready.
    retry: RetryLater | None = None


@dataclass(frozen=True)
class Drift:
    """One difference from Neutron, as `net-sync` lists it."""

    #: Where it is: the back end's name, "tables", "ipam" or "neutron".
    store: str
    detail: str


@dataclass(frozen=True)
class Report:
    """An LSN's ids, as `/v2.0/lsns` shows them. The default stands for no LSN."""

    lsn_id: str | None = None
    port_ids: Sequence[str] = ()
    #: The MACs that it has taken from DHCP ports.
    mac_addresses: Collection[str] = ()


@dataclass(frozen=True)
class Checked:
    """What `Backend.check` has found, if the back end can serve."""

    summary: str
    #: For the agent's log at start, and for the command `check`.
    warnings: Sequence[str] = ()
    #: Why only some of its servers work. `/health` shows this.
    degraded: str | None = None


class Authority(enum.Enum):
    """Which identities `Lsn.withdraw_identities` may remove."""

    #: The network is ours, and the snapshot is current: any that the snapshot lacks.
    OWNER = enum.auto()
    #: The network is ours, but the snapshot may lack ports: those that we read or wrote earlier.
    STALE_OWNER = enum.auto()
    #: Another agent may know more, and may write too: exactly those that we have seen go stale.
    BYSTANDER = enum.auto()


class AgentLink(Protocol):
    """What a back end may ask of its agent. None of it does I/O."""

    def require_write_access(self) -> None:
        """Call this before each attempt to write. Raises RetryLater after missed heartbeats."""

    def latest(self, network_id: str) -> Snapshot:
        """The network as it is known by now. Raises RetryLater if the agent has dropped it."""

    def authority(self, network_id: str) -> Authority | None:
        """Which of the network's identities may be withdrawn now. None: touch nothing."""

    def is_confirmed(self, network_id: str) -> bool:
        """Whether Neutron has shown the network to this agent."""

    def has_caught_up(self) -> bool:
        """Whether each of its networks has had a pass. Never while it only stands by for a peer."""

    def resync_at_once(self) -> None:
        """Have every network read from Neutron, invalidated and applied again."""

    def audit(self, network_id: str) -> None:
        """Have one network invalidated and applied again, or removed if it is gone."""

    def audit_all(self) -> None:
        """The same for every network, as after a server's restart. Events and `audit` go first."""


class Lsn(abc.ABC):
    """One network's LSN, which need not exist yet.

    The agent keeps this object while it follows the network, so remember here whatever spares a
    read. Calls never overlap, except that `withdraw_identities` and `invalidate_identities` come
    from other threads.
    """

    @abc.abstractmethod
    def apply(self, desired: Desired) -> Result:
        """Return once guests get the new answers. A port that is refused must hold up no other.

        If `snapshot.may_lack_ports`, raise IncompleteSnapshot rather than delete a port's lease.
        """

    @abc.abstractmethod
    def diff(self, desired: Desired | None) -> Iterable[Drift]:
        """Read the servers, and name what `apply` would change; for None, what `remove` would."""

    @abc.abstractmethod
    def remove(self) -> bool:
        """Delete all that is held for the network. Returns whether there was an LSN."""

    def inspect_port(self, desired: Desired, port: Port) -> Iterable[Finding]:
        """For `port-report`: read the port's DHCP entry, options and identity from the servers.

        Write nothing. The agent adds a remedy where a finding has none. This default can judge only
        the network as a whole.
        """
        if drift := "; ".join(each.detail for each in self.diff(desired)):
            return [Finding(Link.DHCP, State.BROKEN, f"the network's LSN differs: {drift}")]
        detail = "the network's LSN holds all that it should"
        return [Finding(link, State.OK, detail) for link in IN_THE_BACK_END]

    def losses(self, desired: Desired) -> Iterable[Unserved]:
        """Before a migration: what guests would lack if this were applied. Change nothing.

        The agent adds what follows from the back end's `capabilities`. A `routine` loss stops no
        move. Raise BackendRefused if even a forced move must not go ahead.
        """
        return ()

    def guests(self) -> Collection[str] | None:
        """Read the addresses that it serves, for the guard on deletions. None means unknown."""
        return None

    def invalidate(self) -> None:
        """Forget, without I/O, what the servers hold and have refused. The next `apply` reads."""

    def exists(self) -> bool:
        return any(self.diff(None))

    def may_exist(self) -> bool:
        """Without asking the servers. If not, an outage does not keep a deleted network queued."""
        return True

    def prefetch(self, *, create: bool) -> None:
        """Read the LSN now, and have the next `apply` compare with this reading.

        The agent calls this where another agent may write too, and then reads the network. So no
        entry is deleted for being newer than the snapshot. With `create`, a missing LSN is made.
        """

    def may_be_running(self, ports: Iterable[Port]) -> Iterable[Port]:
        """Those whose guest may hold its lease already. IPAM's rejection does not take it away."""
        return (port for port in ports if port.is_active)

    def withdraw_identities(self) -> None:
        """Remove the identities that `AgentLink.latest` lacks, as far as its `authority` allows.

        A stale identity gives one tenant another's secrets, so this must not wait for a database.
        An `apply` that runs meanwhile must check `latest` before it writes an identity.
        """

    def invalidate_identities(self) -> None:
        """Forget which identities the servers hold, without I/O: others may have changed them.

        Until the next `apply`, write nothing back from what an earlier one was given.
        """


class Backend(abc.ABC):
    """Loaded from the entry-point group `neutron_lsn.backends`. Many threads share the instance."""

    #: That of the entry point. It labels metrics, `/health` and the output of commands.
    name: str
    capabilities: Capabilities = DEFAULT_CAPABILITIES
    #: Set by the agent before any pass. Stamp it on what you create, and on what a pass adopts.
    cloud_id: CloudId = CloudId()
    #: Set by `attach`. `diff` must work without it.
    agent: AgentLink

    @classmethod
    @abc.abstractmethod
    def from_config(cls, conf: cfg.ConfigOpts, database: Database) -> Self:
        """This must not touch the network. Raises ConfigError for a wrong option."""

    @abc.abstractmethod
    def check(self) -> Checked:
        """Ask the servers, and change nothing. Raises BackendError if they cannot serve."""

    @abc.abstractmethod
    def lsn(self, network_id: str) -> Lsn:
        """A new object for the network. The agent holds a lock meanwhile, so do no I/O."""

    @abc.abstractmethod
    def network_ids(self) -> set[str]:
        """Ask the servers which networks have an LSN of ours, for the search for orphans."""

    @classmethod
    def list_opts(cls) -> Sequence[tuple[str | None, Sequence[Any]]]:
        """Its oslo.config options, by group. They are registered and checked for `from_config`."""
        return ()

    @classmethod
    def config_warnings(cls, conf: cfg.ConfigOpts) -> Iterable[str]:
        """About values that are valid, but probably not meant."""
        return ()

    @classmethod
    def config_faults(cls, conf: cfg.ConfigOpts) -> Iterable[str]:
        """About values that harm guests. `check` fails on them, and the agent logs them."""
        return ()

    def attach(self, agent: AgentLink) -> None:
        """Called once, before any write. It must start nothing: commands call it too."""
        self.agent = agent

    def start(self) -> None:
        """Start any threads of its own, such as one that notices a server's restart."""

    def stop(self) -> None:
        """Called after the last pass."""

    def take_over(self) -> None:
        """This agent has become its `writer_group`'s writer, maybe after another. Do no I/O."""

    def report(self, network_id: str) -> Report:
        """Without asking the servers, so that it works while they are down."""
        return Report()

    def request_counts(self) -> Mapping[tuple[str, str], int]:
        """By method and by outcome, for the metric `neutron_lsn_<name>_requests_total`."""
        return {}

    def recorded_network_ids(self) -> set[str]:
        """The networks that have an LSN according to the back end's own tables, if it has any."""
        return set()

    def remnant_network_ids(self) -> set[str]:
        """The networks for which the servers hold something of ours that can outlive an LSN."""
        return set()

    def unstamped_network_ids(self) -> set[str]:
        """Of those just listed, the ones that may be another cloud's, by `CloudId.is_unsure`."""
        return set()

    def register_agent(self) -> None:
        """Record this agent's host where the other agents of the back end can see it."""

    def agent_hosts(self) -> set[str]:
        """The registered hosts. Without our plugin, they tell our DHCP ports from DHCP agents'."""
        return set()
