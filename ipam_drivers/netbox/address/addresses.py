"""The address records of one subnet.

The record of an allocated address has a request key. The gateway has a record even while no port
holds it, without a key, so that NetBox's users see the address and do not take it. So has
an address that people have assigned to a machine, after its port has gone.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import netaddr

from ....model.messages.fields import canonical_id
from ...address_requests import AddressRequest, Owner
from ...errors import AddressTaken, IPAMUnreachable
from ...foreign import Bearing
from ...subnet_requests import SpecificSubnetRequest
from .. import lookups, marks, notes
from ..api.client import Kind, Record
from ..api.transport import Rejected
from ..marks import Cloud
from ..prefix.claims import ClaimedPrefix
from ..refusals import Omitted, despite_refusals, logging_a_refusal, rewrite
from . import loans
from .address_drafts import AddressDraft, Holding, Tenants, blank_record
from .address_records import (
    ADDRESS_FIELDS,
    address_of,
    allocation_of,
    is_borrowed,
    is_kept,
    is_ours,
    is_unused_loan,
    key_of,
    name_of,
)

#: What must be known of a record before it is freed.
FIELDS_FOR_REMOVAL = f"{ADDRESS_FIELDS},{notes.fields_of(Kind.ADDRESS)}"


class Addresses:
    def __init__(
        self,
        cloud: Cloud,
        vrf_id: int | None,
        details: SpecificSubnetRequest,
        claimed: ClaimedPrefix | None = None,
    ) -> None:
        """Without `claimed`, new records get no tenant."""
        self._cloud = cloud.stamping_as(claimed.claim.stamp) if claimed else cloud
        self._vrf_id = vrf_id
        self._details = details
        self._claimed = claimed

    @classmethod
    def of(cls, cloud: Cloud, claimed: ClaimedPrefix) -> "Addresses":
        return cls(cloud, claimed.vrf_id, claimed.claim.details, claimed)

    # Reading

    def find(self, fields: str = ADDRESS_FIELDS, /, **filters: object) -> list[Record]:
        """Our own records, and the borrowed ones that ports hold."""
        return [record for record in self._marked(fields, **filters) if not is_unused_loan(record)]

    def at(self, address: str) -> list[Record]:
        found = self.find(FIELDS_FOR_REMOVAL, address=address)
        return [record for record in found if address_of(record) == address]

    def unused(self) -> list[Record]:
        """The adopted and the kept records that no port holds."""
        return [r for r in self._marked(ADDRESS_FIELDS) if is_unused_loan(r) or is_kept(r)]

    def made_by(self, bodies: Sequence[Record]) -> list[Record]:
        """The records that the attempts of a request created, in the order of `bodies`.

        If several attempts took effect, all but the first one's records are deleted.
        """
        keys = list(map(key_of, bodies))
        found = self.find(FIELDS_FOR_REMOVAL, **{f"cf_{marks.REQUEST}": keys})
        found = [record for record in found if key_of(record) in keys]
        oldest = {key_of(record): record for record in reversed(found)}
        self._cloud.client.delete(Kind.ADDRESS, [r for r in found if r is not oldest[key_of(r)]])
        return [oldest[key] for key in keys if key in oldest]

    def recorded_by_anyone(self, **filters: object) -> set[str]:
        """The matching addresses in our VRF, whoever recorded them. It may return extra ones."""
        found = self._cloud.client.find(Kind.ADDRESS, "address,vrf", vrf_id=self._vrf_id, **filters)
        return {address_of(record) for record in found if marks.vrf_id_of(record) == self._vrf_id}

    def tenants_of(self, project_ids: Iterable[str]) -> Tenants:
        if not self._claimed:
            return {}
        inherited = (self._claimed.prefix.get("tenant") or {}).get("id")
        found = lookups.tenants_of(self._cloud, [*project_ids, ""])
        return {project_id: tenant or inherited for project_id, tenant in found.items()}

    # Holding and freeing

    def holdings(self, requests: Sequence[AddressRequest]) -> list[Holding]:
        tenants = self._tenants_if_known(request.owner for request in requests)
        return [Holding(request.owner, request.labels, tenants) for request in requests]

    def body(
        self, holding: Holding, address: str | None = None, omitted: Omitted = frozenset()
    ) -> Record:
        """The body of a new record. Without an address, NetBox fills one in."""
        changes = self._held(AddressDraft(self._cloud, blank_record(), omitted), holding, address)
        body = changes | self._cloud.marked({marks.REQUEST: None} | changes["custom_fields"])
        if address is None:
            return body
        mask = self._details.network.prefixlen
        return body | {"address": f"{address}/{mask}", "vrf": self._vrf_id}

    def hold(self, record: Record, holding: Holding) -> Record:
        """Write the holding to one of our records. Raises AddressTaken if another came first."""

        def plan(present: Record, omitted: Omitted) -> Record:
            # It has the new key already if a reply was lost.
            if key_of(present) not in (key_of(record), holding.key):
                raise self.taken(present)
            draft = AddressDraft(self._cloud, present, omitted)
            return self._held(draft, holding, address_of(present))

        return rewrite(self._cloud.client, Kind.ADDRESS, record["id"], plan)

    def set_owner(self, record: Record, owner: Owner) -> bool:
        """Returns whether the record now names the owner's port."""
        holding = Holding(owner, None, self._tenants_if_known([owner]), key_of(record))
        # AddressTaken means that it was freed, or taken anew, since it was read.
        with contextlib.suppress(AddressTaken), logging_a_refusal(name_of(record)):
            record = self.hold(record, holding)
        return allocation_of(record).owner.port_id == canonical_id(owner.port_id)

    def borrow(self, record: Record, holding: Holding, bearing: Bearing) -> Record:
        """Hold a person's record. Raises AddressTaken unless it still has that `bearing`."""

        def plan(present: Record, omitted: Omitted) -> Record:
            if key_of(present) == holding.key:  # A reply was lost.
                return {}
            is_there = all(present[name] == record[name] for name in ("address", "vrf"))
            if not is_there or loans.bearing_on(holding.owner, [present]) is not bearing:
                raise self.taken(record)
            marks.value_of(present, marks.MEMO)  # Raises if NetBox lacks the field.
            draft = AddressDraft(self._cloud, present, omitted)
            draft.borrow(adopting=bearing is Bearing.ADOPTABLE)
            return self._held(draft, holding, address_of(present))

        with logging_a_refusal(name_of(record)):
            return rewrite(self._cloud.client, Kind.ADDRESS, record["id"], plan)
        raise self.taken(record)

    def taken(self, record: Record) -> AddressTaken:
        return AddressTaken(address_of(record), self._details.subnet_id, name_of(record))

    def free(self, records: Sequence[Record]) -> None:
        others = []
        for record in records:
            if vacancy := self._vacancy_at(record):
                with contextlib.suppress(AddressTaken):  # Another port has it by now.
                    self.hold(record, vacancy)
            else:
                others.append(record)
        self._remove(others)

    def may_take_back(self, record: Record, owner: Owner) -> bool:
        """Whether it is a kept record that this port may have. Its machine may still exist."""
        is_the_subnets = marks.value_of(record, marks.SUBNET) == self._details.subnet_id
        if not (is_the_subnets and is_ours(self._cloud, record) and is_kept(record)):
            return False
        is_same_project = allocation_of(record).owner.project_id == owner.project_id
        # Where NetBox follows, Neutron has already given the address to the port.
        is_open = is_same_project or not self._details.server_allocates
        return is_open and loans.is_open_to(owner, record)

    # The gateway

    @property
    def marked_gateway(self) -> str | None:
        """The gateway address that gets a record, if any.

        None if the gateway is outside the subnet, or is the only address that a port could get.
        """
        details, gateway = self._details, self._details.gateway_ip
        is_inside = gateway and netaddr.IPAddress(gateway) in details.network
        return gateway if gateway and is_inside and not details.in_pools(gateway) else None

    def add_gateway(self) -> None:
        if not (gateway := self.marked_gateway):
            return
        vacancy = self._vacancy(self._details.project_id)

        def create(omitted: Omitted) -> None:
            try:
                self._cloud.client.create(Kind.ADDRESS, [self.body(vacancy, gateway, omitted)])
            except Rejected:  # An existing record of the gateway is enough.
                if omitted or gateway not in self.recorded_by_anyone(address=gateway):
                    raise

        with contextlib.suppress(Rejected):  # No pool holds it, so we can do without its record.
            despite_refusals(create, lambda: [self.body(vacancy, gateway)], gateway)

    def fit_gateway(self) -> None:
        """Ensure that the current gateway, and no other address, is marked as the gateway."""
        gateway = self.marked_gateway
        found = self.find(FIELDS_FOR_REMOVAL, **{f"cf_{marks.GATEWAY}": True})
        marked = list(filter(_is_marked, found))
        for record in marked:
            if address_of(record) != gateway:
                self._refresh(record)
        if gateway and gateway not in map(address_of, marked):
            if held := self.at(gateway):
                self._refresh(held[0])
            else:
                self.add_gateway()

    def delete_vacant_gateway(self) -> None:
        self._remove([record for record in self.find(FIELDS_FOR_REMOVAL) if not key_of(record)])

    def fit_network(self) -> None:
        """Set the network id on every address record to that of the subnet."""
        network_id = self._details.network_id
        for record in self.find():
            if marks.value_of(record, marks.NETWORK) != network_id:
                changes = {"custom_fields": {marks.NETWORK: network_id}}
                self._cloud.client.change(Kind.ADDRESS, record["id"], changes)

    def _marked(self, fields: str, **filters: object) -> Iterator[Record]:
        # NetBox has an index on addresses and none on custom fields, so give it the CIDR too.
        if self._claimed and not self._claimed.claim.may_hold_outside:
            filters["parent"] = self._details.cidr
        return of_subnet(self._cloud, self._details.subnet_id, fields, **filters)

    def _held(self, draft: AddressDraft, holding: Holding, address: str | None) -> Record:
        draft.place(self._details.network_id, self._details.subnet_id)
        draft.hold(holding, is_gateway=address is not None and address == self._details.gateway_ip)
        return draft.changes()

    def _refresh(self, record: Record) -> None:
        if key_of(record):
            self.set_owner(record, allocation_of(record).owner)
        else:
            self.free([record])

    def _remove(self, records: Iterable[Record]) -> None:
        remove(self._cloud, records, self._claimed.prefix["id"] if self._claimed else None)

    def _vacancy_at(self, record: Record) -> Holding | None:
        """What the record says once its port has gone, if it stays ours."""
        if is_borrowed(record):
            return None
        if address_of(record) == self.marked_gateway:
            return self._vacancy(self._details.project_id)
        if record["assigned_object"] and not loans.is_reserved(record):
            return self._vacancy(allocation_of(record).owner.project_id)
        return None

    def _vacancy(self, project_id: str) -> Holding:
        owner = Owner(project_id=project_id)
        return Holding(owner, None, self._tenants_if_known([owner]), key=None)

    def _tenants_if_known(self, owners: Iterable[Owner]) -> Tenants:
        with contextlib.suppress(IPAMUnreachable):
            return self.tenants_of(owner.project_id for owner in owners)
        return {}


def of_subnet(
    cloud: Cloud, subnet_id: str, fields: str = ADDRESS_FIELDS, /, **filters: object
) -> Iterator[Record]:
    """The records that this cloud has made or borrowed for the subnet."""
    filters[f"cf_{marks.SUBNET}"] = subnet_id
    for record in cloud.client.find(Kind.ADDRESS, fields, **filters):
        if marks.value_of(record, marks.SUBNET) == subnet_id and is_ours(cloud, record):
            yield record


def remove(
    cloud: Cloud, records: Iterable[Record], prefix_id: int | None, *, for_good: bool = False
) -> None:
    """Delete our own records, and give back those that people have made, reserved or assigned."""
    theirs: list[Record] = []
    own: list[Record] = []
    for record in records:
        is_theirs = is_borrowed(record) or loans.is_reserved(record) or record["assigned_object"]
        (theirs if is_theirs else own).append(record)
    theirs += notes.save_and_delete(
        cloud, Kind.ADDRESS, own, lambda record: AddressDraft(cloud, record).own_fields(), prefix_id
    )
    for record in theirs:
        loans.give_back(cloud, record, for_good=for_good)


def _is_marked(record: Record) -> bool:
    return bool(marks.value_of(record, marks.GATEWAY))
