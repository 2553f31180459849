"""The core of what a back end implements. `optional` has the methods that it may add.

The agent decides who may write, obtains DHCP ports, reports ports ready, and retries. A back end
makes its servers match what it is given, and touches only what carries the cloud's marks.
Every method must be safe to call twice.
"""

import abc
import enum
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from oslo_config import cfg

from ..db.database import Database
from ..model.capabilities import DEFAULT_CAPABILITIES, Capabilities
from ..model.cloud_id import CloudId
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
    """Which identities `withdraw_identities` may remove."""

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

    def audit(self, network_id: str) -> None:
        """Have one network invalidated and applied again, or removed if it is gone."""

    def audit_all(self) -> None:
        """The same for every network, as after a server's restart. Events and `audit` go first."""


class Lsn(abc.ABC):
    """One network's LSN, which need not exist yet.

    The agent keeps this object while it follows the network, so remember here whatever spares a
    read. Calls never overlap, except for those of `optional.Metadata`.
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
