"""Finding what we hold for networks that Neutron no longer has."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from ..ipam_drivers import spelling
from ..ipam_drivers.contract import IPAMDriver
from ..model.deletions import needs_confirmation
from ..model.fields import canonical_id
from ..nsx.errors import NsxError
from ..nsx.manager import Inventory
from ..nsx.persistent import PersistentLsnManager
from ..rpc.neutron import NeutronClient
from .pictures import Pictures
from .repairs import Repairs
from .twins import Twins
from .work_queue import WorkQueue

LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Holdings:
    """Network ids, by what we hold for them."""

    lsns: set[str]
    switches: set[str]
    ipam: set[str]
    #: Ids in upper case, under which an earlier release has made an LSN, a row or a switch.
    twins: set[str] = field(default_factory=set)
    #: The ids of the subnets that it has recorded under such an id.
    misspelt_subnets: set[str] = field(default_factory=set)

    @classmethod
    def survey(
        cls,
        driver: IPAMDriver,
        lsns: PersistentLsnManager | None,
        inventory: Callable[[PersistentLsnManager], Inventory] = PersistentLsnManager.inventory,
    ) -> "Holdings":
        """Call this before listing Neutron's networks, or a new one would seem to be gone."""
        subnets = [subnet.details for subnet in driver.list_subnets()]
        ipam = {details.network_id for details in subnets if not details.server_allocates} - {""}
        in_nsx = inventory(lsns) if lsns else Inventory(set(), set())
        with_lsn = in_nsx.with_lsn | (lsns.network_ids() if lsns else set())
        return cls(
            _canonical(with_lsn),
            _canonical(in_nsx.with_switch),
            _canonical(ipam),
            twins={key for key in with_lsn | in_nsx.with_switch if key != canonical_id(key)},
            misspelt_subnets={details.subnet_id for details in spelling.misspelt(subnets)},
        )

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
    """It deletes no orphan itself: a condemned network's worker asks the server once more."""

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
        self._twins = Twins(pictures, queue, driver, lsns)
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
        self._twins.respell(holdings.misspelt_subnets)
        self._twins.remove(holdings.twins, gone - self._held_back)
        for network_id in gone - self._held_back:
            if network_id in unannounced:
                self._repairs.begin_audit(network_id)
            self._pictures.condemn(network_id)
            self._queue.add(network_id, background=True)


def _canonical(network_ids: set[str]) -> set[str]:
    return set(map(canonical_id, network_ids))


def _inventory_if_reachable(lsns: PersistentLsnManager) -> Inventory:
    try:
        return lsns.inventory()
    except NsxError as error:
        LOG.warning("Orphans in NSX wait for the next resync: %s", error)
        return Inventory(set(), set())
