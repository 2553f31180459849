"""One subnet in NetBox."""

import netaddr

from .. import errors
from ..address_requests import AddressRequest, Allocation, BulkAddressRequest, Owner
from ..contract import IPAMSubnet
from . import ranges
from .addresses import Addresses, allocation_of, key_of
from .allocator import Allocator, Subnets
from .claims import ClaimedPrefix
from .client import Kind, Record
from .marks import Cloud
from .races import until_settled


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
        return Allocator(self._cloud, self._subnets, self._claimed).take_all(request.requests)

    def deallocate(self, address: str) -> None:
        address = self.details.canonical(address)
        until_settled(lambda: self._addresses.free(self._held(address)))

    def set_owner(self, address: str, owner: Owner) -> None:
        address = self.details.canonical(address)

        def step() -> None:
            records = self._held(address)
            if not records:
                raise errors.AddressNotAllocated(address, self._id)
            if allocation_of(records[0]).owner != owner:  # Each write adds a change log entry.
                changes = self._addresses.held_by(owner, address, key_of(records[0]))
                self._cloud.client.change(Kind.ADDRESS, records[0]["id"], changes)

        until_settled(step)

    def list_addresses(self) -> list[Allocation]:
        held = [allocation_of(record) for record in self._addresses.find() if key_of(record)]
        if not held:
            self._subnets.read(self._id)
        return sorted(held, key=lambda allocation: netaddr.IPAddress(allocation.ip_address))

    def count_used(self) -> int:
        """Count the used pool addresses, including other NetBox users' addresses and ranges."""
        details = self.details
        used = netaddr.IPSet(self._addresses.recorded_by_anyone(parent=details.cidr))
        used |= details.as_set(ranges.avoided(self._cloud, self._claimed.vrf_id, details))
        return (used & details.as_set(details.pool_ranges)).size

    def _held(self, address: str) -> list[Record]:
        return list(filter(key_of, self._addresses.at(address)))
