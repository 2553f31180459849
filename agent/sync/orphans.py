"""Finding what we hold for networks that Neutron no longer has."""

import logging
from dataclasses import dataclass, field

from ...backend.contract import Backend
from ...backend.errors import BackendError, RetryLater
from ...backend.optional import DhcpPortOwners, call
from ...ipam_drivers.contract import IPAMDriver
from ...rpc.neutron import NeutronClient
from ..cache.store import NetworkCache
from ..ownership.cloud import Cloud
from ..ownership.fence import WriteFence
from ..runtime.triggers import Trigger
from ..runtime.work_queue import Backoff
from .guard import DeletionGuard
from .inventory import UNSTAMPED, Inventory
from .resync import Resync

LOG = logging.getLogger(__name__)

#: A search lists the whole cloud, so during a long outage it is repeated seldom.
_BACKOFF = Backoff(first=1, longest=300)


@dataclass
class OrphanCollector:
    """It only marks an orphan as deleted. The network's pass asks the server once more."""

    neutron: NeutronClient
    cloud: Cloud
    cache: NetworkCache
    driver: IPAMDriver
    backend: Backend
    guard: DeletionGuard
    resync: Resync
    fence: WriteFence
    #: The one that starts `run`.
    trigger: Trigger
    _failures: int = field(default=0, init=False)
    _judged_resyncs: int = field(default=0, init=False)
    _unstamped: set[str] = field(default_factory=set, init=False)

    @property
    def held_back(self) -> set[str]:
        """The networks in which a deletion waits for an operator."""
        waiting = self.guard.held_back | self._unstamped
        return {key for key in waiting if not self.cache.is_marked_deleted(key)}

    def run(self) -> None:
        self.fence.begin_pass()
        self.cloud.id()
        self.cloud.record()
        call(self.backend, DhcpPortOwners.register_agent)
        resyncs = self.resync.completed
        self.guard.await_audits()
        inventory = Inventory(self.driver, self.backend)
        gone = (inventory.network_ids | self.cache.all().keys()) - self.neutron.network_ids()
        announced = set(filter(self.cache.is_marked_deleted, gone))
        orphans = gone - announced
        self._note_unstamped(inventory, orphans)
        try:
            may_go = self._judge(inventory, orphans - self._unstamped, gone, resyncs)
            self._failures = 0
        except (BackendError, RetryLater) as error:  # Their identities must not wait.
            may_go = set()
            self._repeat_later(error)
        for network_id in announced | may_go:
            self.cache.mark_deleted(network_id, is_orphan=True)
        for network_id in orphans - may_go:
            cached = self.cache.get(network_id)
            is_ours = not (inventory.backend_error or network_id in self._unstamped)
            if is_ours or (cached and cached.may_have_lsn):
                self.cache.abandon(network_id)

    def _repeat_later(self, error: Exception) -> None:
        LOG.warning("The search for orphans deletes none for now: %s", error)
        self._failures += 1
        self.trigger.fire(_BACKOFF.delay(self._failures))

    def _note_unstamped(self, inventory: Inventory, orphans: set[str]) -> None:
        last_known = self._unstamped if inventory.backend_error else set()
        unstamped = orphans & (inventory.unstamped | last_known)
        if unstamped - self._unstamped:
            count = len(unstamped)
            LOG.warning("Not deleting %d networks that Neutron lacks: %s", count, UNSTAMPED)
        self._unstamped = unstamped

    def _judge(
        self, inventory: Inventory, orphans: set[str], gone: set[str], resyncs: int
    ) -> set[str]:
        """Returns the orphans that may be deleted, and lets passes delete the guests they kept."""
        if inventory.backend_error:  # Nothing shows whose they are, or how many guests they have.
            raise inventory.backend_error
        kept = {key: each for key, each in self.guard.kept_guests().items() if key not in gone}
        doomed = {key: self._guests_of(key, inventory) for key in orphans}
        self.fence.require()  # A lapse fails the audits, so the count would be too low.
        if not self.guard.permits(kept | doomed, gone) or self.cloud.is_another:
            return set()
        # Between resyncs, these may be only the first of many that Neutron lacks.
        if resyncs > self._judged_resyncs:
            self._judged_resyncs = resyncs
            for network_id, addresses in kept.items():
                self.cache.permit_deletions(network_id, addresses)
        return orphans

    def _guests_of(self, network_id: str, inventory: Inventory) -> set[str]:
        """A pass that is under way may have yet to write those that it knows."""
        view = self.cache.view(network_id)
        known = view.snapshot.guest_addresses() if view else ()
        return inventory.guests_of(network_id).union(known)
