"""All-or-nothing address allocation. An ordinary allocation costs one NetBox request."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from .. import errors
from ..address_requests import AddressRequest, LowestFreeAddressRequest, Owner
from . import marks, ranges
from .addresses import Addresses, address_of, key_of
from .claims import ClaimedPrefix
from .client import BATCH, Kind, Record
from .marks import Cloud
from .races import LostRace, until_settled
from .transport import Rejected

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
        self._addresses = Addresses(cloud, claimed.vrf_id, self._details)
        self._taken: list[Record] = []

    def take_all(self, requests: Sequence[AddressRequest]) -> list[str]:
        fixed = [request.fixed_address(self._details) for request in requests]
        if twice := [address for address, n in Counter(filter(None, fixed)).items() if n > 1]:
            raise errors.AddressTaken(twice[0], self._id)
        named = {address: r.owner for address, r in zip(fixed, requests, strict=True) if address}
        try:
            self._take_named(named)
            self._take_any([r for address, r in zip(fixed, requests, strict=True) if not address])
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
                    self._cloud.client.delete(Kind.ADDRESS, [record])
        else:
            self._addresses.free(self._taken)

    def _take_named(self, named: dict[str, Owner]) -> None:
        bodies = {address: self._addresses.new(owner, address) for address, owner in named.items()}
        gateway = self._addresses.marked_gateway
        if gateway in bodies and until_settled(lambda: self._take_gateway(bodies[gateway])):
            del bodies[gateway]
        self._refuse_reserved(list(bodies))
        pending = list(bodies.values())
        while pending:
            until_settled(lambda: self._create(pending[:BATCH]))
            del pending[:BATCH]

    def _take_gateway(self, body: Record) -> bool:
        """Take over our vacant gateway record. Returns False if there is none."""
        gateway = address_of(body)

        def occupy(record: Record) -> Record:
            if key_of(record) not in (None, key_of(body)):  # Our key, if a reply was lost.
                raise errors.AddressTaken(gateway, self._id)
            return {name: value for name, value in body.items() if name != "tags"}

        for record in self._addresses.at(gateway):
            self._cloud.client.amend(Kind.ADDRESS, record["id"], occupy)
            self._taken.append(record)
            return True
        return False

    def _refuse_reserved(self, addresses: list[str]) -> None:
        """Raise AddressTaken for an address in a reserved range, which NetBox would accept.

        Ranges cannot overlap, so addresses inside our ranges need no check.
        """
        layout = self._claimed.claim.layout
        if layout and not layout.has_gaps:
            addresses = [address for address in addresses if not self._details.in_pools(address)]
        if reserved := ranges.covered(
            self._cloud, self._claimed.vrf_id, addresses, status="reserved"
        ):
            raise errors.AddressTaken(reserved[0], self._id)

    def _create(self, bodies: Sequence[Record]) -> None:
        try:
            self._taken += self._cloud.client.create(Kind.ADDRESS, bodies)
        except Rejected as rejection:
            if made := self._made_earlier(bodies, rejection):
                self._taken += made
                return
            wanted, vrf_id = list(map(address_of, bodies)), self._claimed.vrf_id
            recorded = self._addresses.recorded_by_anyone(address=wanted)
            taken = [address for address in wanted if address in recorded]
            if taken := taken or ranges.covered(self._cloud, vrf_id, wanted, mark_populated=True):
                raise errors.AddressTaken(taken[0], self._id) from None
            self._subnets.read(self._id)
            raise

    def _take_any(self, requests: Sequence[AddressRequest]) -> None:
        pending = [self._addresses.new(request.owner) for request in requests]
        in_order = any(isinstance(request, LowestFreeAddressRequest) for request in requests)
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
                raise trouble or errors.PoolExhausted(self._id, self._details.cidr, len(requests))
        raise LostRace(f"the ranges of {self._details.cidr}")

    def _take_from(self, range_id: int, pending: list[Record]) -> None:
        """Allocate as many of `pending` as fit in the range, and remove them from `pending`."""
        size = BATCH
        while bodies := pending[:size]:
            try:
                made = self._cloud.client.create_in_range(range_id, bodies)
            except Rejected as rejection:
                made = self._made_earlier(bodies, rejection)
                if not made and rejection.status != 409:
                    raise
            if not made:
                size = len(bodies) // 2
            elif all(map(self._belongs, made)):
                self._taken += made
                del pending[: len(made)]
                _seen_full.discard(range_id)
            else:  # Someone has edited the range.
                self._cloud.client.delete(Kind.ADDRESS, made)
                raise LostRace(f"the ranges of {self._details.cidr}")
        if not size:
            _seen_full.add(range_id)

    def _belongs(self, record: Record) -> bool:
        is_in_pools = self._claimed.claim.details.in_pools(address_of(record))
        return is_in_pools and marks.vrf_id_of(record) == self._claimed.vrf_id

    def _made_earlier(self, bodies: Sequence[Record], rejection: Rejected) -> list[Record]:
        return self._addresses.made_by(bodies) if rejection.was_resent else []
