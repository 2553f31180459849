"""The networks for which IPAM and the back end hold something of ours."""

import contextlib
from dataclasses import dataclass
from typing import Self

from ...backend.contract import Backend
from ...backend.errors import BackendError
from ...backend.optional import Recording, Reporting, Surveying, call
from ...ipam_drivers.contract import IPAMDriver, IPAMSubnet
from ...ipam_drivers.errors import SubnetNotFound
from ...ipam_drivers.sync.recording import held_owners
from ...model.messages.fields import canonical_id
from ...model.resources import is_guests

CONFIRM = "If they are really gone, run neutron-nsx-manage net-sync --confirm-deletions"
UNSTAMPED = (
    "they lack this cloud's stamp, and may be another cloud's. If they are ours and gone, run "
    "neutron-nsx-manage net-sync --confirm-deletions"
)


@dataclass(frozen=True)
class Inventory:
    with_lsn: set[str]
    with_remnants: set[str]
    in_ipam: set[str]
    #: Those for which something may be another cloud's. They are never deleted unasked.
    unstamped: set[str]
    #: As they were listed, with their ids in any case.
    subnets: list[IPAMSubnet]
    backend_ids: set[str]
    #: If there is one, only the back end's own tables are counted.
    backend_error: BackendError | None

    @classmethod
    def take(cls, driver: IPAMDriver, backend: Backend) -> Self:
        """Call this before listing Neutron's networks, or a new one would seem to be gone."""
        stored = list(driver.list_subnets())
        subnets = [subnet.details for subnet in stored]
        in_ipam = {details.network_id for details in subnets if not details.server_allocates} - {""}
        try:
            with_lsn, failure = backend.network_ids(), None
            remnants = call(backend, Surveying.remnant_network_ids)
            unstamped = call(backend, Surveying.unstamped_network_ids)
        except BackendError as error:
            with_lsn, remnants, unstamped, failure = set(), set(), set(), error
        unstamped |= {each.details.network_id for each in stored if not each.is_stamped}
        with_lsn = with_lsn | call(backend, Recording.recorded_network_ids)
        return cls(
            set(map(canonical_id, with_lsn)),
            set(map(canonical_id, remnants)),
            set(map(canonical_id, in_ipam)),
            set(map(canonical_id, unstamped)),
            stored,
            with_lsn | remnants,
            failure,
        )

    @property
    def network_ids(self) -> set[str]:
        return self.with_lsn | self.with_remnants | self.in_ipam

    def guests_of(self, network_id: str, driver: IPAMDriver, backend: Backend) -> set[str]:
        """The addresses that would go with the network. An LSN that cannot tell counts as one."""
        found: set[str] = set()
        for subnet in driver.list_subnets(network_id) if network_id in self.in_ipam else ():
            with contextlib.suppress(SubnetNotFound):
                owners = held_owners(subnet).items()
                found.update(address for address, o in owners if is_guests(o.device_owner))
        served = (
            call(backend.lsn(network_id), Reporting.guests) if network_id in self.with_lsn else ()
        )
        return found.union(served) if served is not None else found or {"unknown"}
