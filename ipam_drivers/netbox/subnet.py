"""Allocating in one subnet. An ordinary allocation is one request."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Protocol

import netaddr

from .. import errors
from ..address_requests import (
    AddressRequest,
    Allocation,
    BulkAddressRequest,
    LowestFreeAddressRequest,
    Owner,
)
from ..contract import IPAMSubnet
from . import ranges
from .addresses import Addresses, address_of, allocation_of, key_of
from .claims import ClaimedPrefix
from .client import BATCH, Kind, Record
from .marks import Cloud
from .races import until_settled
from .transport import Rejected

#: The ranges that this process last found full. They are tried last, which saves a request.
_seen_full: set[int] = set()


class Subnets(Protocol):
    """Each call raises SubnetNotFound once the subnet is gone."""

    def read(self, subnet_id: str) -> ClaimedPrefix: ...

    def refit(self, subnet_id: str) -> ClaimedPrefix:
        """Read it, and mend its ranges and gateway."""

    def confirm(self, subnet_id: str) -> None:
        """Unless there is cause for doubt, this costs no request."""


class NetBoxSubnet(IPAMSubnet):
    def __init__(self, cloud: Cloud, subnets: Subnets, claimed: ClaimedPrefix) -> None:
        super().__init__(claimed.claim.details, claimed.claim.allocated_at)
        self._cloud = cloud
        self._subnets = subnets
        self._claimed = claimed
        self._id = self.details.subnet_id
        self._addresses = Addresses(cloud, claimed.vrf_id, self.details)

    def allocate(self, request: AddressRequest) -> str:
        return self.bulk_allocate(BulkAddressRequest((request,)))[0]

    def bulk_allocate(self, request: BulkAddressRequest) -> list[str]:
        fixed = [single.fixed_address(self.details) for single in request.requests]
        named = [(a, r.owner) for a, r in zip(fixed, request.requests, strict=True) if a]
        unnamed = [r for a, r in zip(fixed, request.requests, strict=True) if not a]
        taken: list[str] = []
        try:
            self._take_named(named, taken)
            self._take_any(unnamed, taken)
            self._subnets.confirm(self._id)  # Its removal may have swept before we wrote.
        except errors.SubnetNotFound:
            self._undo(taken, functools.partial(self._cloud.client.delete, Kind.ADDRESS))
            raise
        except errors.IPAMError:
            self._undo(taken, self._addresses.free)
            raise
        chosen = iter(taken[len(named) :])
        return [address or next(chosen) for address in fixed]

    def deallocate(self, address: str) -> None:
        address = self.details.canonical(address)
        until_settled(lambda: self._addresses.free(self._held(address)))

    def set_owner(self, address: str, owner: Owner) -> None:
        def step() -> None:
            records = self._held(canonical)
            if not records:
                raise errors.AddressNotAllocated(address, self._id)
            changes = self._addresses.held_by(owner, canonical, key=None)
            del changes["custom_fields"][REQUEST]
            self._cloud.client.change(Kind.ADDRESS, records[0]["id"], changes)

        canonical = self.details.canonical(address)
        until_settled(step)

    def list_addresses(self) -> list[Allocation]:
        held = [allocation_of(record) for record in self._addresses.find() if key_of(record)]
        if not held:
            self._subnets.read(self._id)
        return sorted(held, key=lambda allocation: netaddr.IPAddress(allocation.ip_address))
