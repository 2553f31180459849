"""One attempt to bring a network's servers up to date. A server that fails drops out of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Self

from ...backend.errors import BackendError
from ..api.catalogue import Entry
from ..desired.reservations import Tables
from ..desired.unserved import Rejections
from .hosts import Change
from .replica import Replica


@dataclass
class Attempt:
    replicas: list[Replica]
    failures: dict[Replica, BackendError] = field(default_factory=dict)
    #: The changes that were made, by server.
    made: dict[Replica, list[str]] = field(default_factory=dict)
    #: Each server's epoch before it was read.
    epochs: dict[Replica, int] = field(default_factory=dict)
    #: For a report of many networks, which adds no subnet and so can do with a recent listing.
    reuses_listings: bool = False

    @classmethod
    def begin(cls, replicas: Iterable[Replica], *, fresh_listing: bool) -> Self:
        """Reads each server that is up, unless what was last read of it still holds."""
        attempt = cls(list(replicas))

        def read(replica: Replica) -> None:
            replica.server.require_up()
            attempt.epochs[replica] = replica.server.epoch
            replica.begin_pass(fresh_listing=fresh_listing)

        attempt.on_each(read)
        return attempt

    def on_each(self, step: Callable[[Replica], object]) -> None:
        for replica in list(self.replicas):
            try:
                step(replica)
            except BackendError as error:
                replica.forget()
                self.replicas.remove(replica)
                self.failures[replica] = error

    def make(self, changes: Callable[[Replica], Iterable[Change]]) -> None:
        def make_all(replica: Replica) -> None:
            for change in changes(replica):
                if change.make() is not False:
                    self.made.setdefault(replica, []).append(change.description)

        self.on_each(make_all)

    def holds(self, subnet_id: str) -> bool:
        return any(replica.hosts(subnet_id) for replica in self.replicas)

    def overlapping(self, subnet_id: str, cidr: str, *, auxiliary: bool = False) -> list[Entry]:
        """The subnets that any server has at the prefix. The operator may just have added one."""
        found: list[Entry] = []

        def look(replica: Replica) -> None:
            if replica.server.version == (6 if ":" in cidr else 4):
                is_fresh = not (self.reuses_listings or self.holds(subnet_id))
                listing = replica.catalogue.listing(fresh=is_fresh)
                found.extend(listing.overlapping(cidr, auxiliary=auxiliary))

        self.on_each(look)
        return found

    @property
    def rejections(self) -> list[Rejections]:
        return [replica.rejections for replica in self.replicas]

    def crowded_out(self, tables: Tables) -> dict[str, str]:
        return self.replicas[0].crowded_out(tables) if self.replicas else {}

    def of_version(self, version: int) -> list[Replica]:
        return [replica for replica in self.replicas if replica.server.version == version]

    def failure_for(self, versions: Iterable[int]) -> BackendError | None:
        """Why no server is left for one of these IP versions."""
        lost = {version for version in versions if not self.of_version(version)}
        return next((e for r, e in self.failures.items() if r.server.version in lost), None)

    def corrections(self) -> list[str]:
        return [
            f"{replica.server.url}: {made[0]}" + f", and {len(made) - 1} more" * (len(made) > 1)
            for replica, made in self.made.items()
            if replica.is_fresh
        ]
