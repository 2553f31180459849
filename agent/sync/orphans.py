"""Finding what we hold for networks that Neutron no longer has, or under misspelt ids."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...backend.contract import Backend
from ...ipam_drivers import spelling
from ...ipam_drivers.contract import IPAMDriver
from ...model.fields import canonical_id
from ...model.sides import NetworkOwner
from ...rpc.neutron import NeutronClient
from ..cache.store import NetworkCache
from ..ownership.decision import Action, decide
from ..ownership.resolvers import Resolver
from ..runtime.errors import EXPECTED_ERRORS
from .inventory import Inventory

LOG = logging.getLogger(__name__)


@dataclass
class OrphanCollector:
    """It only marks an orphan as deleted. The network's pass asks the server once more."""

    neutron: NeutronClient
    cache: NetworkCache
    resolver: Resolver
    driver: IPAMDriver
    backend: Backend
    _held_back: set[str] = field(default_factory=set, init=False)

    @property
    def held_back(self) -> set[str]:
        """The networks whose deletion waits for an operator."""
        return {key for key in self._held_back if not self.cache.is_marked_deleted(key)}

    def run(self) -> None:
        self.backend.register_agent()
        inventory = Inventory.take(self.driver, self.backend)
        if inventory.backend_error:
            LOG.warning("Orphaned LSNs wait for the next resync: %s", inventory.backend_error)
        known = inventory.network_ids | self.cache.all().keys()
        gone = known - self.neutron.network_ids()
        unannounced = {key for key in gone if not self.cache.is_marked_deleted(key)}
        if inventory.backend_error and not inventory.with_lsn:
            gone = gone - unannounced  # We cannot tell what share of the LSNs would be deleted.
        objection = inventory.objection(unannounced)
        self._held_back = unannounced & inventory.network_ids if objection else set()
        if objection:
            LOG.error("Not deleting: %s", objection)
        self._respell(inventory, gone - self._held_back)
        for network_id in gone - self._held_back:
            self.cache.mark_deleted(network_id, is_orphan=True)

    def _respell(self, inventory: Inventory, gone: set[str]) -> None:
        for subnet_id in inventory.misspelt_subnets:
            with _left_for_next_time(f"The record of subnet {subnet_id}"):
                spelling.respell(self.driver, subnet_id)
        # An LSN cannot be given another id, so it is deleted, and an audit builds the right one.
        for misspelt in inventory.misspelt_networks:
            network_id = canonical_id(misspelt)
            if network_id in gone or self._can_rebuild(network_id):
                with _left_for_next_time(f"The LSN of {misspelt}"):
                    self.backend.lsn(misspelt).remove()
                    LOG.info("Network %s: what was held under %s is deleted", network_id, misspelt)
                self.cache.audit(network_id)

    def _can_rebuild(self, network_id: str) -> bool:
        """On MySQL the misspelt LSN may be the one that serves, so its owner must remove it."""
        if (view := self.cache.view(network_id)) is None:
            return False
        facts = self.resolver.situation(view)
        needs_no_owner = decide(facts).action in (Action.SERVE, Action.REMOVE, Action.IPAM_ONLY)
        return facts.owner is NetworkOwner.OURS or needs_no_owner


@contextlib.contextmanager
def _left_for_next_time(subject: str) -> Iterator[None]:
    try:
        yield
    except EXPECTED_ERRORS as error:
        LOG.warning("%s waits for the next resync: %s", subject, error)
