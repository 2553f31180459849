"""Factories through which a driver can customise the requests that neutron-server sends it.

Only these factories see Neutron's port or subnet dictionary. To pass more of its fields to the
driver, a factory may return an instance of a driver-specific request class.
"""

from collections.abc import Mapping
from typing import Any

from .address_requests import (
    AddressRequest,
    AnyAddressRequest,
    Eui64AddressRequest,
    LowestFreeAddressRequest,
    Owner,
    SpecificAddressRequest,
)
from .subnet_requests import SubnetRequest

_LOWEST_FREE_OWNERS = ("network:dhcp", "network:distributed")


class AddressRequestFactory:
    def get_request(self, port: Mapping[str, Any], fixed_ip: Mapping[str, Any]) -> AddressRequest:
        """`fixed_ip` has `subnet_id`, and may have `ip_address`, or `eui64_address` and `mac`.

        `port` always has id, network_id, project_id, mac_address, device_id and device_owner.
        It has the rest of the API request only when the port is being created.
        """
        owner = Owner(
            port_id=port.get("id") or "",
            project_id=port.get("project_id") or "",
            device_id=port.get("device_id") or "",
            device_owner=port.get("device_owner") or "",
        )
        if fixed_ip.get("ip_address"):
            return SpecificAddressRequest(str(fixed_ip["ip_address"]), owner=owner)
        if fixed_ip.get("eui64_address"):
            return Eui64AddressRequest(str(fixed_ip["mac"]), owner=owner)
        if owner.device_owner in _LOWEST_FREE_OWNERS:
            return LowestFreeAddressRequest(owner=owner)
        return AnyAddressRequest(owner=owner)


class SubnetRequestFactory:
    def get_request(self, subnet: Mapping[str, Any], default: SubnetRequest) -> SubnetRequest:
        """`default` has passed Neutron's checks, and names the network and the address scope."""
        return default
