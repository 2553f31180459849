"""One attempt to bring a network's servers up to date. A server that fails drops out of it."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from ...backend.errors import BackendError
from ...backend.kit.services import summary
from ...backend.kit.threads import side_by_side
from ..api.catalogue import Entry
from ..api.traits import traits_of
from ..desired.unserved import Rejections
from . import writer
from .changes import Change
from .replica import Replica


@dataclass
class Attempt:
    replicas: list[Replica]
    failures: dict[Replica, BackendError] = field(default_factory=dict)
    #: The changes that were made, by server.
    made: dict[Replica, list[Change]] = field(default_factory=dict)
    #: Each server's epoch before it was read.
    epochs: dict[Replica, int] = field(default_factory=dict)
    #: Whether a recent listing of subnets will do, as for a report, which adds no subnet.
    reuses_listings: bool = False

    @classmethod
    def begin(cls, replicas: Iterable[Replica], *, fresh_listing: bool) -> Self:
        """Reads each server that is up, unless what was last read of it still holds."""
        attempt = cls(list(replicas))

        def read(replica: Replica) -> None:
            replica.server.require_up()
            attempt.epochs[replica] = replica.server.epoch
            replica.begin_pass(fresh_listing=fresh_listing)

        if any(
            replica.needs_reading and not replica.server.failure for replica in attempt.replicas
        ):
            attempt._drop(side_by_side(read, attempt.replicas))
        else:
            attempt.on_each(read)
        return attempt

    @property
    def is_fresh(self) -> bool:
        """Whether it has read any server."""
        return any(replica.is_fresh for replica in self.replicas)

    def on_each(self, step: Callable[[Replica], object]) -> None:
        """One server after another, for a step that seldom sends anything."""
        for replica in list(self.replicas):
            try:
                step(replica)
            except BackendError as error:
                self._drop({replica: error})

    def write(self, plan: Callable[[Replica], Iterator[Change]]) -> None:
        """Each server that needs changes gets a writer, so that none waits for another."""
        pending: dict[Replica, Iterator[Change]] = {}

        def look(replica: Replica) -> None:
            changes = plan(replica)
            if replica.is_fresh:  # Its plan may read more of the server, so its writer does that.
                pending[replica] = changes
            elif first := next(changes, None):
                pending[replica] = itertools.chain([first], changes)

        def write(replica: Replica) -> None:
            for change in pending[replica]:
                if writer.make(replica, change):
                    self.made.setdefault(replica, []).append(change)

        self.on_each(look)
        self._drop(side_by_side(write, list(pending)))

    def reserves_twice(self, version: int) -> bool:
        """Whether all servers take two reservations of an address: by client id, and by MAC."""
        found: list[bool] = []

        def ask(replica: Replica) -> None:
            if replica.server.version == version:
                found.append(traits_of(replica.server).reserves_twice)

        self.on_each(ask)
        return all(found)

    def has_subnet(self, subnet_id: str) -> bool:
        return any(replica.hosts(subnet_id) for replica in self.replicas)

    def overlapping(self, subnet_id: str, cidr: str, *, auxiliary: bool = False) -> list[Entry]:
        """The subnets that any server has at the prefix. The operator may just have added one."""
        found: list[Entry] = []

        def look(replica: Replica) -> None:
            if replica.server.version == (6 if ":" in cidr else 4):
                is_fresh = not (self.reuses_listings or self.has_subnet(subnet_id))
                listing = replica.catalogue.listing(fresh=is_fresh)
                found.extend(listing.overlapping(cidr, auxiliary=auxiliary))

        self.on_each(look)
        return found

    @property
    def rejections(self) -> list[Rejections]:
        return [replica.rejections for replica in self.replicas]

    @property
    def crowded_out(self) -> dict[str, str]:
        """Only DHCPv4 needs classes for ports, and all servers choose the same ones."""
        return next((replica.classes.crowded_out() for replica in self.of_version(4)), {})

    def of_version(self, version: int) -> list[Replica]:
        return [replica for replica in self.replicas if replica.server.version == version]

    def failure_for(self, versions: Iterable[int]) -> BackendError | None:
        """Why no server is left for one of these IP versions."""
        lost = {version for version in versions if not self.of_version(version)}
        return next((e for r, e in self.failures.items() if r.server.version in lost), None)

    def corrections(self) -> list[str]:
        return [
            summary(replica.server.url, self.made[replica])
            for replica in (*self.replicas, *self.failures)
            if replica.is_fresh and replica in self.made
        ]

    def _drop(self, failures: dict[Replica, BackendError]) -> None:
        for replica in failures:
            replica.forget()
            self.replicas.remove(replica)
        self.failures |= failures
