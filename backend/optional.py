"""The methods that an `Lsn` or a `Backend` may add to the contract's core, grouped by purpose.

Each method stands alone, and its body here is what happens without it. A class need not inherit
from a protocol to have one of its methods called.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from ..model.findings import IN_THE_BACK_END, Finding, Link, State
from ..model.lsn import Unserved
from ..model.resources import Port
from .contract import Desired, Drift, Report

P = ParamSpec("P")
R = TypeVar("R")


def call(
    target: object, method: Callable[Concatenate[Any, P], R], *args: P.args, **kwargs: P.kwargs
) -> R:
    """Call the target's own version of a protocol's method, or else the default."""
    own: Callable[P, R] | None = getattr(target, method.__name__, None)
    return own(*args, **kwargs) if own else method(target, *args, **kwargs)


class Caching(Protocol):
    """For an `Lsn` that remembers what its servers hold, so that an event costs no read."""

    def invalidate(self) -> None:
        """Forget, without I/O, what the servers hold and have refused. The next `apply` reads."""

    def may_exist(self) -> bool:
        """Judged without I/O. False lets the agent drop a deleted network during an outage."""
        return True

    def may_be_running(self, ports: Iterable[Port]) -> Iterable[Port]:
        """The ports whose guest may hold a lease already, which IPAM's rejection must not end."""
        return (port for port in ports if port.is_active)


class Metadata(Protocol):
    """For an `Lsn` that serves metadata. These calls may come while another call is running."""

    def withdraw_identities(self) -> None:
        """Remove the identities that `AgentLink.latest` lacks. `kit.identities` says which.

        A stale identity gives one tenant another's secrets, so this must not wait for a database.
        An `apply` that runs meanwhile must check `latest` before it writes an identity.
        """

    def invalidate_identities(self) -> None:
        """Another agent may have written: forget, without I/O, which identities the servers hold.

        Until the next `apply`, write nothing back from what an earlier one was given.
        """


class Reporting(Protocol):
    """For an `Lsn` that can tell an operator more than `diff` does. Nothing is written."""

    def diff(self, desired: Desired | None) -> Iterable[Drift]: ...

    def inspect_port(self, desired: Desired, port: Port) -> Iterable[Finding]:
        """For `port-report`: read the port's DHCP entry, options and identity from the servers.

        The agent adds a remedy where a finding has none.
        """
        if drift := "; ".join(each.detail for each in self.diff(desired)):
            return [Finding(Link.DHCP, State.BROKEN, f"the network's LSN differs: {drift}")]
        detail = "the network's LSN holds all that it should"
        return [Finding(link, State.OK, detail) for link in IN_THE_BACK_END]

    def losses(self, desired: Desired) -> Iterable[Unserved]:
        """Before a migration: what guests would lack if this were applied.

        The agent adds what follows from the back end's `capabilities`. A `routine` loss stops no
        move. Raise BackendRefused if even a forced move must not go ahead.
        """
        return ()

    def guests(self) -> Collection[str] | None:
        """Read the addresses that it serves, for the guard on deletions. None means unknown."""
        return None


class Contested(Protocol):
    """For an `Lsn` whose back end has no `writer_group`, so that two agents may write to it."""

    def diff(self, desired: Desired | None) -> Iterable[Drift]: ...

    def exists(self) -> bool:
        """Whether any agent has created it."""
        return any(self.diff(None))

    def prefetch(self, *, create: bool) -> None:
        """Read the LSN now, and have the next `apply` compare with this reading.

        The agent then reads the network, so no entry is deleted for being newer than the snapshot.
        With `create`, a missing LSN is made.
        """


class Running(Protocol):
    """For a `Backend` with threads, caches or counters that all networks share."""

    def start(self) -> None:
        """Start its threads, such as one that notices a server's restart."""

    def stop(self) -> None:
        """Called after the last pass."""

    def take_over(self) -> None:
        """This agent has become its `writer_group`'s writer, maybe after another. Do no I/O."""

    def request_counts(self) -> Mapping[tuple[str, str], int]:
        """By method and by outcome, for the metric `neutron_lsn_<name>_requests_total`."""
        return {}


class Recording(Protocol):
    """For a `Backend` with tables of its own. These calls work while its servers are down."""

    def report(self, network_id: str) -> Report:
        return Report()

    def recorded_network_ids(self) -> set[str]:
        """The networks that have an LSN according to the tables."""
        return set()


class Surveying(Protocol):
    """For a `Backend` of which the search for orphans must know more than `network_ids`."""

    def remnant_network_ids(self) -> set[str]:
        """The networks for which the servers hold something of ours that can outlive an LSN."""
        return set()

    def unstamped_network_ids(self) -> set[str]:
        """Of those just listed, the ones that may be another cloud's, by `CloudId.is_unsure`."""
        return set()


class DhcpPortOwners(Protocol):
    """For a `Backend` that `needs_dhcp_port`, and runs without our plugin."""

    def register_agent(self) -> None:
        """Record this agent's host where the other agents of the back end can see it."""

    def agent_hosts(self) -> set[str]:
        """The registered hosts, by which we tell our DHCP ports from those of DHCP agents."""
        return set()
