"""Address requests, and the records of allocated addresses."""

from dataclasses import dataclass, field
from typing import Self

import netaddr

from ..model.messages.fields import as_mac
from . import errors
from .labels import AddressLabels
from .subnet_requests import SpecificSubnetRequest


@dataclass(frozen=True, slots=True)
class Owner:
    """The holder of an address. Unknown fields are empty."""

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
    #: Seconds since the epoch. Audits skip recent records.
    allocated_at: float


@dataclass(frozen=True, kw_only=True)
class AddressRequest:
    owner: Owner = Owner()
    #: For a driver that `keeps_labels`, so that it needs no second write.
    labels: AddressLabels | None = field(default=None, compare=False)

    def fixed_address(self, subnet: SpecificSubnetRequest) -> str | None:
        """The validated address that the request demands, or None if the driver may choose."""
        return None


@dataclass(frozen=True)
class AnyAddressRequest(AddressRequest):
    """Any free address of the allocation pools."""


@dataclass(frozen=True)
class LowestFreeAddressRequest(AddressRequest):
    """The lowest free address of the allocation pools. Neutron requests this for DHCP ports."""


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
        """The requests with their positions, ordered with fixed addresses first.

        Otherwise the driver might choose an address that a later request names.
        """
        numbered = enumerate(self.requests)
        return sorted(numbered, key=lambda entry: entry[1].fixed_address(subnet) is None)
