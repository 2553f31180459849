"""One subnet in NetBox."""

import contextlib
from collections.abc import Mapping, Sequence

import netaddr

from ...model.resources import Network
from .. import errors
from ..address_requests import (
    AddressRequest,
    Allocation,
    BulkAddressRequest,
    Owner,
    SpecificAddressRequest,
)
from ..contract import IPAMSubnet
from ..foreign import Bearing
from ..labels import AddressLabels, SubnetLabels
from ..subnet_requests import SpecificSubnetRequest
from . import stamps
from .address import address_labels, loans
from .address.address_records import address_of, allocation_of, key_of
from .address.addresses import Addresses
from .address.allocator import Allocator, Subnets
from .api.client import Record
from .api.races import until_settled
from .mapping import ExistingVrf
from .mapping import Mapping as SubnetMapping
from .marks import Cloud
from .prefix import prefix_labels, ranges, vrfs
from .prefix.claims import ClaimedPrefix


class NetBoxSubnet(IPAMSubnet):
    def __init__(
        self, cloud: Cloud, mapping: SubnetMapping, subnets: Subnets, claimed: ClaimedPrefix
    ) -> None:
        super().__init__(claimed.claim.details, claimed.claim.allocated_at)
        self._cloud = cloud
        self._mapping = mapping
        self._subnets = subnets
        self._claimed = claimed
        self._id = self.details.subnet_id
        self.is_stamped = claimed.claim.is_stamped(cloud)
        #: False if it has another stamp. It is then ours only if our Neutron has its network.
        self.is_listed = claimed.claim.is_listed(cloud)

    @property
    def _addresses(self) -> Addresses:
        return Addresses.of(self._cloud, self._claimed)

    def allocate(self, request: AddressRequest) -> str:
        return self.bulk_allocate(BulkAddressRequest((request,)))[0]

    def bulk_allocate(self, request: BulkAddressRequest) -> list[str]:
        if self.details.server_allocates:  # Without an agent, nothing else would confirm it.
            self._claimed = stamps.on_claim(self._cloud, self._claimed)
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
            if not loans.may_pass_to(owner, records[0]):
                # Where the server allocates, it is `owner` that comes from a late event.
                if not self.details.server_allocates:
                    self._addresses.free(records)
                raise errors.AddressNotAllocated(address, self._id)
            is_current = allocation_of(records[0]).owner == owner
            if not (is_current or self._addresses.set_owner(records[0], owner)):
                raise errors.AddressNotAllocated(address, self._id)

        until_settled(step)

    def list_addresses(self) -> list[Allocation]:
        held = [allocation_of(record) for record in self._addresses.find() if key_of(record)]
        if not held:
            self._subnets.read(self._id)
        return sorted(held, key=lambda allocation: netaddr.IPAddress(allocation.ip_address))

    def confirm(self, network: Network) -> None:
        claimed = stamps.on_claim(self._cloud, self._claimed, is_provider=network.is_provider)
        self._claimed = stamps.on_records(self._cloud, claimed)
        self.is_stamped = self._claimed.claim.is_stamped(self._cloud)

    def find_misplacement(self, wanted: SpecificSubnetRequest) -> str | None:
        vrf = self._claimed.prefix["vrf"]
        if self.details.provider or vrfs.is_generated(vrf):
            return None
        if isinstance(self._mapping.vrf_of(wanted), ExistingVrf):
            return None
        return f"NetBox's VRF {vrf['name']!r}" if vrf else "NetBox's global table"

    def find_address(self, address: str) -> Allocation | None:
        return next(map(allocation_of, self._held(address)), None)

    def count_used(self) -> int:
        """Count the used pool addresses, including other NetBox users' addresses and ranges."""
        details = self.details
        used = netaddr.IPSet(self._addresses.recorded_by_anyone(parent=details.cidr))
        used |= details.as_set(ranges.avoided(self._cloud, self._claimed.vrf_id, details))
        return (used & details.as_set(details.pool_ranges)).size

    def set_subnet_labels(self, labels: SubnetLabels) -> bool:
        before = self._subnets.read(self._id)
        self._claimed = prefix_labels.apply(self._cloud, before, labels)
        if gateway := self._addresses.marked_gateway:  # While it is vacant, no port labels it.
            address_labels.apply(self._cloud, self._addresses, {gateway: None})
        return self._claimed is not before

    def set_address_labels(self, labels: Mapping[str, AddressLabels]) -> int:
        return address_labels.apply(self._cloud, self._addresses, labels)

    def adopt_addresses(self, requests: Sequence[SpecificAddressRequest]) -> list[str]:
        addresses, adopted = self._addresses, []
        named = [self.details.canonical(request.address) for request in requests]
        holdings = dict(zip(named, addresses.holdings(requests), strict=True))
        for address, records in loans.records_at(self._cloud, self._claimed.vrf_id, named).items():
            if loans.bearing_on(holdings[address].owner, records) is Bearing.ADOPTABLE:
                with contextlib.suppress(errors.AddressTaken):
                    addresses.borrow(records[0], holdings[address], Bearing.ADOPTABLE)
                    adopted.append(address)
        return adopted

    def list_unused_adopted(self) -> list[str]:
        return sorted(map(address_of, self._addresses.unused()), key=netaddr.IPAddress)

    def _held(self, address: str) -> list[Record]:
        return list(filter(key_of, self._addresses.at(address)))
