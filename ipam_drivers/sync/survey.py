"""What becomes of missing subnets and addresses, given what others have in the driver's store.

A dry run and a real run share this, so that the one foretells the other.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from ..address_requests import Owner
from ..contract import IPAMDriver
from ..foreign import Bearing, ForeignRecord, PlannedSubnets
from .differences import Action, Difference, Subject

_ACTIONS = {
    Bearing.SHARED: Action.ADOPT,
    Bearing.REDEEMABLE: Action.REDEEM,
    Bearing.ADOPTABLE: Action.ADOPT,
    Bearing.BLOCKING: Action.LEAVE,
    Bearing.UNRELATED: Action.LEAVE,
}


@dataclass
class Survey:
    driver: IPAMDriver
    may_adopt: bool
    _planned: PlannedSubnets = field(default_factory=PlannedSubnets, init=False)

    def of(self, differences: Collection[Difference]) -> dict[Subject, Difference]:
        """The differences that meet a foreign record, restated, and the unrelated records."""
        missing: dict[str, dict[str | None, Difference]] = defaultdict(dict)
        for difference in differences:
            if difference.subnet:
                missing[difference.subnet_id][difference.ip_address] = difference
            elif difference.action is Action.REMOVE and difference.ip_address is None:
                self._planned.removed_ids.add(difference.subnet_id)
        return {each.subject: each for of_one in missing.values() for each in self._subnet(of_one)}

    def _subnet(self, missing: dict[str | None, Difference]) -> Iterator[Difference]:
        if (subnet := next(iter(missing.values())).subnet) is None:
            return
        wanted = {a: d.wanted for a, d in missing.items() if a and isinstance(d.wanted, Owner)}
        records = self.driver.list_foreign_records(subnet, wanted, self._planned)
        for record in records:
            if record.ip_address is None and record.bearing is Bearing.BLOCKING:
                yield from (self._restated(each, record) for each in missing.values())
                return
        if None in missing:
            self._planned.added.append(subnet)
        for record in records:
            if difference := missing.get(record.ip_address):
                yield self._restated(difference, record)
            else:
                place = subnet.subnet_id, record.ip_address
                yield Difference("foreign", *place, record.name, instead=Action.LEAVE)

    def _restated(self, difference: Difference, record: ForeignRecord) -> Difference:
        action = _ACTIONS[record.bearing]
        if record.bearing is Bearing.ADOPTABLE and not self.may_adopt:
            action = Action.LEAVE_UNLESS_ADOPTING
        wanted = difference.wanted if difference.ip_address else difference.detail
        detail = f"IPAM has {record.name}; Neutron has {wanted}"
        restated = replace(difference, detail=detail, instead=action)
        return replace(restated, kind="conflicting") if restated.is_blocked else restated
