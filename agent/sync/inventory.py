"""The networks for which IPAM and the back end hold something of ours."""

import contextlib

from ...backend.contract import Backend
from ...backend.errors import BackendError
from ...backend.optional import Recording, Reporting, Surveying, call
from ...ipam_drivers.contract import IPAMDriver
from ...ipam_drivers.errors import SubnetNotFound
from ...ipam_drivers.sync.recording import held_owners
from ...model.messages.fields import canonical_id
from ...model.resources import is_guests

CONFIRM = "If they are really gone, run neutron-nsx-manage net-sync --confirm-deletions"
UNSTAMPED = (
    "they lack this cloud's stamp, and may be another cloud's. If they are ours and gone, run "
    "neutron-nsx-manage net-sync --confirm-deletions"
)


class Inventory:
    """Take it before listing Neutron's networks, or a new one would seem to be gone."""

    def __init__(self, driver: IPAMDriver, backend: Backend) -> None:
        self._driver = driver
        self._backend = backend
        #: If there is one, only the back end's own tables are counted.
        self.backend_error: BackendError | None = None
        #: As they were listed, with their ids in any case. So are `backend_ids`.
        self.subnets = list(driver.list_subnets())
        try:
            with_lsn = backend.network_ids()
            remnants = call(backend, Surveying.remnant_network_ids)
            unstamped = call(backend, Surveying.unstamped_network_ids)
        except BackendError as error:
            with_lsn, remnants, unstamped = set(), set(), set()
            self.backend_error = error
        with_lsn = with_lsn | call(backend, Recording.recorded_network_ids)
        unstamped |= {each.details.network_id for each in self.subnets if not each.is_stamped}
        in_ipam = {s.details.network_id for s in self.subnets if not s.details.server_allocates}
        self.backend_ids = with_lsn | remnants
        self._with_lsn = set(map(canonical_id, with_lsn))
        self._in_ipam = set(map(canonical_id, in_ipam - {""}))
        self.network_ids = self._in_ipam.union(map(canonical_id, self.backend_ids))
        #: Those for which something may be another cloud's. They are never deleted unasked.
        self.unstamped = set(map(canonical_id, unstamped))

    def guests_of(self, network_id: str) -> set[str]:
        """The addresses that would go with the network. An LSN that cannot tell counts as one."""
        found = self._guests_in_ipam(network_id) if network_id in self._in_ipam else set()
        if network_id not in self._with_lsn:
            return found
        served = call(self._backend.lsn(network_id), Reporting.guests)
        return found.union(served) if served is not None else found or {"unknown"}

    def _guests_in_ipam(self, network_id: str) -> set[str]:
        found: set[str] = set()
        for subnet in self._driver.list_subnets(network_id):
            with contextlib.suppress(SubnetNotFound):
                owners = held_owners(subnet).items()
                found.update(address for address, o in owners if is_guests(o.device_owner))
        return found
