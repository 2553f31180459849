"""Finding what we hold for networks that Neutron no longer has."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass

from ..ipam_drivers.contract import IPAMDriver
from ..model.deletions import needs_confirmation
from ..nsx.errors import NsxError
from ..nsx.manager import Inventory
from ..nsx.persistent import PersistentLsnManager
from ..rpc.neutron import NeutronClient
from .pictures import Pictures
from .repairs import Repairs
from .work_queue import WorkQueue

LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Holdings:
    """Network ids, by what we hold for them."""

    lsns: set[str]
    switches: set[str]
    ipam: set[str]

    @classmethod
    def survey(
        cls,
        driver: IPAMDriver,
        lsns: PersistentLsnManager | None,
        inventory: Callable[[PersistentLsnManager], Inventory] = PersistentLsnManager.inventory,
    ) -> "Holdings":
        """Call this before listing Neutron's networks, or a new one would seem to be gone."""
        subnets = (subnet.details for subnet in driver.list_subnets())
        ipam = {details.network_id for details in subnets if not details.server_allocates} - {""}
        if lsns is None:
            return cls(set(), set(), ipam)
        in_nsx = inventory(lsns)
        return cls(in_nsx.with_lsn | lsns.network_ids(), in_nsx.with_switch, ipam)

    @property
    def network_ids(self) -> set[str]:
        return self.lsns | self.switches | self.ipam

    def objection(self, doomed: Collection[str]) -> str | None:
        """Why deleting all that we hold for these networks needs an operator's word."""
        for name, held in (("LSNs", self.lsns), ("networks in IPAM", self.ipam)):
            count = len(held.intersection(doomed))
            if needs_confirmation(count, len(held)):
                return (
                    f"{count} of the {len(held)} {name} would be deleted, since neutron-server "
                    "does not know their networks. If they are really gone, run "
                    "neutron-nsx-manage net-sync --confirm-deletions"
                )
        return None


class Sweep:
    """It deletes nothing itself: a condemned network's worker asks the server once more."""

    def __init__(
        self,
        neutron: NeutronClient,
        pictures: Pictures,
        queue: WorkQueue,
        driver: IPAMDriver,
        lsns: PersistentLsnManager | None,
        repairs: Repairs,
    ) -> None:
        self._neutron = neutron
        self._pictures = pictures
        self._queue = queue
        self._driver = driver
        self._lsns = lsns
        self._repairs = repairs
        self._held_back: set[str] = set()

    @property
    def held_back(self) -> set[str]:
        """The networks whose deletion waits for an operator."""
        return {key for key in self._held_back if not self._pictures.is_condemned(key)}

    def run(self) -> None:
        holdings = Holdings.survey(self._driver, self._lsns, _inventory_if_reachable)
        known = holdings.network_ids | self._pictures.network_ids()
        gone = known - self._neutron.networks().keys()
        unannounced = {key for key in gone if not self._pictures.is_condemned(key)}
        objection = holdings.objection(unannounced)
        self._held_back = unannounced & holdings.network_ids if objection else set()
        if objection:
            LOG.error("Not deleting: %s", objection)
        for network_id in gone - self._held_back:
            if network_id in unannounced:
                self._repairs.begin_audit(network_id)
            self._pictures.condemn(network_id)
            self._queue.add(network_id, background=True)


def _inventory_if_reachable(lsns: PersistentLsnManager) -> Inventory:
    try:
        return lsns.inventory()
    except NsxError as error:
        LOG.warning("Orphans in NSX wait for the next resync: %s", error)
        return Inventory(set(), set())
