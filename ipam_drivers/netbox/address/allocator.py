"""All-or-nothing address allocation. An ordinary allocation costs one NetBox request."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Protocol

from ... import errors
from ...address_requests import AddressRequest, LowestFreeAddressRequest, SpecificAddressRequest
from ...foreign import Bearing
from .. import marks
from ..api.client import BATCH, Kind, Record
from ..api.races import LostRace, until_settled
from ..api.transport import Rejected
from ..marks import Cloud
from ..prefix import ranges
from ..prefix.claims import ClaimedPrefix
from ..refusals import Omitted, despite_refusals
from . import loans
from .address_drafts import Holding
from .address_records import address_of, key_of
from .addresses import Addresses, remove

_Create = Callable[[Sequence[Record], Callable[[], None]], list[Record]]

#: The ranges that this process last found full. They are tried last, which saves a request.
_seen_full: set[int] = set()


class Subnets(Protocol):
    """Each call raises SubnetNotFound once the subnet is gone."""

    def read(self, subnet_id: str) -> ClaimedPrefix: ...

    def refit(self, subnet_id: str) -> ClaimedPrefix:
        """Read the subnet, and repair its IP ranges and its gateway record."""

    def confirm(self, subnet_id: str) -> None:
        """Check that the subnet exists. Asks NetBox only if our database cannot confirm it."""


class Allocator:
    """Single use: create an Allocator for each call of `take_all`."""

    def __init__(self, cloud: Cloud, subnets: Subnets, claimed: ClaimedPrefix) -> None:
        self._cloud = cloud
        self._subnets = subnets
        self._claimed = claimed
        self._details = claimed.claim.details
        self._id = self._details.subnet_id
        self._addresses = Addresses.of(cloud, claimed)
        #: Only these may be reservations. A tenant can steer a SLAAC address through the MAC.
        self._spelt_out: set[str | None] = set()
        self._taken: list[Record] = []

    def take_all(self, requests: Sequence[AddressRequest]) -> list[str]:
        fixed = [request.fixed_address(self._details) for request in requests]
        if twice := [address for address, n in Counter(filter(None, fixed)).items() if n > 1]:
            raise errors.AddressTaken(twice[0], self._id)
        wanted = list(zip(fixed, requests, self._addresses.holdings(requests), strict=True))
        self._spelt_out = {a for a, r, _ in wanted if isinstance(r, SpecificAddressRequest)}
        named = {address: holding for address, _, holding in wanted if address}
        in_order = any(isinstance(request, LowestFreeAddressRequest) for request in requests)
        try:
            self._take_named(dict(named))
            self._take_any([holding for address, _, holding in wanted if not address], in_order)
            self._subnets.confirm(self._id)  # A concurrent removal may have missed our records.
        except errors.IPAMError as error:
            with contextlib.suppress(errors.IPAMError):  # The caller needs the first error.
                self._undo(subnet_is_gone=isinstance(error, errors.SubnetNotFound))
            raise
        chosen = map(address_of, self._taken[len(named) :])
        return [address or next(chosen) for address in fixed]

    def _undo(self, *, subnet_is_gone: bool) -> None:
        if subnet_is_gone:
            for record in self._taken:
                with contextlib.suppress(Rejected):  # The subnet's removal has already deleted it.
                    remove(self._cloud, [record], None, for_good=True)
        else:
            self._addresses.free(self._taken)

    def _take_named(self, pending: dict[str, Holding]) -> None:
        """Each step below removes what it has taken from `pending`."""
        if (gateway := self._addresses.marked_gateway) and gateway in pending:
            until_settled(lambda: self._take_gateway(gateway, pending))
        self._redeem_in_ranges(self._reserved_ranges(list(pending)), pending)
        while pending:
            until_settled(lambda: self._create(pending))

    def _take_gateway(self, gateway: str, pending: dict[str, Holding]) -> None:
        """Take over our vacant gateway record, if there is one."""
        for record in self._addresses.at(gateway)[:1]:
            is_free = key_of(record) in (None, pending[gateway].key)  # Ours, if a reply was lost.
            if not (is_free and loans.is_open_to(pending[gateway].owner, record)):
                raise self._addresses.taken(record)
            self._taken.append(self._addresses.hold(record, pending[gateway]))
            del pending[gateway]

    def _reserved_ranges(self, addresses: list[str]) -> dict[str, Record]:
        """NetBox would accept an address in such a range. Ours cannot overlap one."""
        layout = self._claimed.claim.layout
        if layout and not layout.has_gaps:
            addresses = [address for address in addresses if not self._details.in_pools(address)]
        return ranges.covering(self._cloud, self._claimed.vrf_id, addresses, status="reserved")

    def _redeem_in_ranges(self, closed: dict[str, Record], pending: dict[str, Holding]) -> None:
        """Inside a closed range, only an address with a reservation of its own can be had."""
        self._redeem(list(closed), pending)
        for address in closed.keys() & pending.keys():
            raise errors.AddressTaken(address, self._id, ranges.name_of(closed[address]))

    def _redeem(self, addresses: list[str], pending: dict[str, Holding]) -> bool:
        """Returns whether any had a record. Raises AddressTaken unless its port may have each."""
        found = loans.records_at(self._cloud, self._claimed.vrf_id, addresses)
        kept = {
            address
            for address, (record, *more) in found.items()
            if not more and self._addresses.may_take_back(record, pending[address].owner)
        }
        for address, records in found.items():
            bearing = loans.bearing_on(pending[address].owner, records)
            is_redeemed = bearing is Bearing.REDEEMABLE and address in self._spelt_out
            if not (is_redeemed or address in kept):
                raise self._addresses.taken(records[0])
        for address, [record] in found.items():
            self._taken.append(
                self._addresses.hold(record, pending[address])
                if address in kept
                else self._addresses.borrow(record, pending[address], Bearing.REDEEMABLE)
            )
            del pending[address]
        return bool(found)

    def _create(self, pending: dict[str, Holding]) -> None:
        batch = list(pending)[:BATCH]
        holdings = {address: pending[address] for address in batch}  # Redeeming shrinks `pending`.

        def bodies(omitted: Omitted = frozenset()) -> list[Record]:
            return [self._addresses.body(holdings[address], address, omitted) for address in batch]

        def write(omitted: Omitted) -> list[Record]:
            try:
                create = functools.partial(self._cloud.client.create, Kind.ADDRESS)
                return self._create_once(create, bodies(omitted))
            except Rejected:
                if omitted:  # The other causes have been ruled out.
                    raise
                if self._redeem(batch, pending):
                    return []
                full = ranges.covering(
                    self._cloud, self._claimed.vrf_id, batch, mark_populated=True
                )
                self._redeem_in_ranges(full, pending)
                self._subnets.read(self._id)
                raise

        for record in despite_refusals(write, bodies, f"An address of {self._details.cidr}"):
            self._taken.append(record)
            del pending[address_of(record)]

    def _take_any(self, pending: list[Holding], in_order: bool) -> None:
        wanted = len(pending)
        for _ in range(4):
            layout, trouble = self._claimed.claim.layout, None
            ids = layout.range_ids if layout else ()
            try:
                for range_id in ids if in_order else sorted(ids, key=_seen_full.__contains__):
                    self._take_from(range_id, pending)
            except (Rejected, LostRace) as error:
                trouble = error
            if not pending:
                return
            # The ranges may have changed, so reread them before reporting the pool as exhausted.
            self._claimed = self._subnets.refit(self._id)
            if self._claimed.claim.layout == layout:
                raise trouble or errors.PoolExhausted(self._id, self._details.cidr, wanted)
        raise LostRace(f"the ranges of {self._details.cidr}")

    def _take_from(self, range_id: int, pending: list[Holding]) -> None:
        """Allocate as many of `pending` as fit in the range, and remove them from `pending`."""
        size = BATCH
        while batch := pending[:size]:
            if not (made := self._create_in_range(range_id, batch)):
                size = len(batch) // 2
            elif all(map(self._belongs, made)):
                self._taken += made
                del pending[: len(made)]
                _seen_full.discard(range_id)
            else:  # Someone has edited the range.
                self._cloud.client.delete(Kind.ADDRESS, made)
                raise LostRace(f"the ranges of {self._details.cidr}")
        if not size:
            _seen_full.add(range_id)

    def _create_in_range(self, range_id: int, batch: Sequence[Holding]) -> list[Record]:
        """Returns nothing if too few addresses are free."""
        create = functools.partial(self._cloud.client.create_in_range, range_id)

        def bodies(omitted: Omitted = frozenset()) -> list[Record]:
            return [self._addresses.body(holding, None, omitted) for holding in batch]

        try:
            return despite_refusals(
                lambda omitted: self._create_once(create, bodies(omitted)),
                bodies,
                f"An address of {self._details.cidr}",
            )
        except Rejected as rejection:
            if rejection.status != 409:
                raise
            return []

    def _belongs(self, record: Record) -> bool:
        is_in_pools = self._claimed.claim.details.in_pools(address_of(record))
        return is_in_pools and marks.vrf_id_of(record) == self._claimed.vrf_id

    def _create_once(self, create: _Create, bodies: Sequence[Record]) -> list[Record]:
        """If the request had to be resent, any number of its copies may have taken effect."""
        resends: list[None] = []
        try:
            made = create(bodies, lambda: resends.append(None))
        except Rejected:
            if resends and (made := self._addresses.made_by(bodies)):
                return made
            raise
        return (self._addresses.made_by(bodies) or made) if resends else made
