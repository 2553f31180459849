"""The networks for which IPAM and the back end hold something of ours."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from ...backend.contract import Backend
from ...backend.errors import BackendError
from ...ipam_drivers import spelling
from ...ipam_drivers.contract import IPAMDriver
from ...model.deletions import needs_confirmation
from ...model.fields import canonical_id


@dataclass(frozen=True)
class Inventory:
    with_lsn: set[str]
    with_remnants: set[str]
    in_ipam: set[str]
    #: Network ids in upper case, under which the last release has put something into the back end.
    misspelt_networks: set[str]
    #: The subnets that it has recorded in IPAM under such an id.
    misspelt_subnets: set[str]
    #: If there is one, only the back end's own tables are counted.
    backend_error: BackendError | None

    @classmethod
    def take(cls, driver: IPAMDriver, backend: Backend) -> Self:
        """Call this before listing Neutron's networks, or a new one would seem to be gone."""
        subnets = [subnet.details for subnet in driver.list_subnets()]
        in_ipam = {details.network_id for details in subnets if not details.server_allocates} - {""}
        try:
            with_lsn, remnants, failure = backend.network_ids(), backend.remnant_network_ids(), None
        except BackendError as error:
            with_lsn, remnants, failure = set(), set(), error
        with_lsn = with_lsn | backend.recorded_network_ids()
        return cls(
            set(map(canonical_id, with_lsn)),
            set(map(canonical_id, remnants)),
            set(map(canonical_id, in_ipam)),
            {key for key in with_lsn | remnants if key != canonical_id(key)},
            {details.subnet_id for details in spelling.misspelt(subnets)},
            failure,
        )

    @property
    def network_ids(self) -> set[str]:
        return self.with_lsn | self.with_remnants | self.in_ipam

    def objection(self, gone: Collection[str]) -> str | None:
        """Why an operator must confirm before all that we hold for these networks is deleted."""
        for name, held in (("LSNs", self.with_lsn), ("networks in IPAM", self.in_ipam)):
            count = len(held.intersection(gone))
            if needs_confirmation(count, len(held)):
                return (
                    f"{count} of the {len(held)} {name} would be deleted, since neutron-server "
                    "does not know their networks. If they are really gone, run "
                    "neutron-nsx-manage net-sync --confirm-deletions"
                )
        return None
