"""The rules by which every metadata service ends an identity: withdrawal, and expiry."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...model.lsn import Identity
from ...model.port_index import BySubnet
from ...model.resources import Port, Subnet
from ...model.sharded_map import not_in
from ..contract import Authority, Backend

#: How far a server's clock may be behind ours.
_CLOCK_SKEW_SECONDS = 5
_LONGEST_RENEWAL_SECONDS = 60


class Coverage(NamedTuple):
    """What a DHCP service tells a metadata service that knows a guest by its address alone."""

    #: The subnets whose prefix no other network has.
    subnets: Sequence[Subnet] = ()
    #: The ids of the subnets that should have DHCP, and get none.
    refused: Collection[str] = ()
    #: Ports, each with only those of its addresses that a server may still give to another guest.
    contested: Sequence[Port] = ()
    #: False until a DHCP server has been read. Any address may then go to an earlier guest.
    is_known: bool = True


@dataclass(frozen=True)
class Verdict:
    """Which of a network's identities may be withdrawn now."""

    #: The agent's cache, at the last withdrawal and now.
    before: BySubnet[Identity]
    latest: BySubnet[Identity]
    #: If so, withdraw all that `latest` lacks. Otherwise withdraw exactly those that have `ended`.
    is_complete: bool

    def ended(self, subnet_id: str) -> dict[str, Identity]:
        """By address, the identities that this agent has seen go stale."""
        old = self.before[subnet_id]
        return {key: old[key] for key in sorted(not_in(old, self.latest[subnet_id]))}


class Withdrawal:
    """One network's withdrawals. It asks only the agent's cache, so no database can delay it."""

    def __init__(self, network_id: str, backend: Backend) -> None:
        self._network_id = network_id
        self._backend = backend
        self._last_seen: BySubnet[Identity] = BySubnet()

    def run(self, withdraw: Callable[[Verdict], None], *, knows_servers: bool) -> None:
        """`knows_servers` says that the servers were read or written before the cache went stale.

        Otherwise they may have ports that a stale cache lacks. If `withdraw` raises, the next
        verdict names its ended identities again.
        """
        agent = self._backend.agent
        if (authority := agent.authority(self._network_id)) is None:
            return
        latest = agent.latest(self._network_id).index.identities
        is_complete = authority is Authority.OWNER or (
            authority is Authority.STALE_OWNER and knows_servers
        )
        withdraw(Verdict(self._last_seen, latest, is_complete))
        self._last_seen = latest


class Expiry(NamedTuple):
    """A server that hears from no agent stops serving identities, since they may have ended."""

    #: In seconds. 0 stands for no limit.
    ttl: int

    @property
    def renewal_seconds(self) -> float:
        """A renewal also compares the server with the cache, so it goes on if nothing expires."""
        return min(self.ttl / 10, _LONGEST_RENEWAL_SECONDS) or _LONGEST_RENEWAL_SECONDS

    @property
    def longest_life(self) -> int:
        """For how many seconds after a renewal the server may serve. 0 stands for no limit."""
        return self.ttl and self.ttl + _CLOCK_SKEW_SECONDS

    def deadline(self) -> int | None:
        """For a renewal now, in seconds since the epoch."""
        return int(time.time()) + self.ttl if self.ttl else None

    def has_passed(self, renewed_at: float) -> bool:
        """`renewed_at` is by the monotonic clock."""
        return bool(self.ttl) and time.monotonic() >= renewed_at + self.longest_life
