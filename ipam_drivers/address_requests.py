"""Requests for addresses, and the records that they leave."""

from dataclasses import dataclass
from typing import Self

import netaddr

from ..model.fields import as_mac
from . import errors
from .subnet_requests import SpecificSubnetRequest


@dataclass(frozen=True, slots=True)
class Owner:
    """Who holds an address. What is not known is empty."""

    port_id: str = ""
    project_id: str = ""
    device_id: str = ""
    device_owner: str = ""

    def __str__(self) -> str:
        parts = (self.device_owner, self.device_id, self.port_id and f"(port {self.port_id})")
        return " ".join(filter(None, parts))


@dataclass(frozen=True, slots=True)
class Allocation:
    ip_address: str
    owner: Owner
    #: Seconds since the epoch. An audit leaves young records alone.
    allocated_at: float


@dataclass(frozen=True, kw_only=True)
class AddressRequest:
    owner: Owner = Owner()

    def fixed_address(self, subnet: SpecificSubnetRequest) -> str | None:
        """The one address that satisfies the request, checked; None if the driver chooses."""
        return None


@dataclass(frozen=True)
class AnyAddressRequest(AddressRequest):
    """Any free address of the allocation pools."""


@dataclass(frozen=True)
class LowestFreeAddressRequest(AddressRequest):
    """The lowest free address of the allocation pools. Neutron asks so for DHCP ports."""


@dataclass(frozen=True)
class SpecificAddressRequest(AddressRequest):
    address: str

    def fixed_address(self, subnet: SpecificSubnetRequest) -> str:
        return subnet.host_address(self.address)


@dataclass(frozen=True)
class Eui64AddressRequest(AddressRequest):
    """The address that SLAAC gives to a MAC."""

    mac_address: str

    def fixed_address(self, subnet: SpecificSubnetRequest) -> str:
        try:
            mac = netaddr.EUI(as_mac(self.mac_address))
        except ValueError:
            raise errors.MalformedAddress(self.mac_address, subnet.subnet_id) from None
        number = subnet.network.first | int(mac.modified_eui64())
        return subnet.host_address(netaddr.IPAddress(number, 6))


@dataclass(frozen=True)
class BulkAddressRequest:
    """Several addresses of one subnet: all of them, or none."""

    requests: tuple[AddressRequest, ...]

    @classmethod
    def of_any(cls, count: int, owner: Owner | None = None) -> Self:
        return cls((AnyAddressRequest(owner=owner or Owner()),) * count)

    def in_safe_order(self, subnet: SpecificSubnetRequest) -> list[tuple[int, AddressRequest]]:
        """The requests with their positions. Fixed ones lead, lest a free choice take theirs."""
        numbered = enumerate(self.requests)
        return sorted(numbered, key=lambda entry: entry[1].fixed_address(subnet) is None)
