"""Converting between Neutron's IPAM requests and those of our driver contract."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import netaddr
from neutron.ipam import requests as native
from neutron.ipam import utils as native_utils

from ...ipam_drivers.address_requests import (
    AddressRequest,
    AnyAddressRequest,
    LowestFreeAddressRequest,
    SpecificAddressRequest,
)
from ...ipam_drivers.contract import IPAMDriver
from ...ipam_drivers.subnet_requests import SpecificSubnetRequest
from ..server.ids import with_canonical_ids
from .errors import as_neutron_errors
from .labels import Labels

_PORT_FIELDS = ("id", "network_id", "project_id", "mac_address", "device_id", "device_owner")


@dataclass(frozen=True)
class SubnetOrder:
    """Neutron's SubnetRequest, together with the API body, which names the network."""

    request: Any
    body: Mapping[str, Any]


class SubnetRequestFactory:
    @staticmethod
    def get_request(context: Any, subnet: Mapping[str, Any], subnetpool: Any) -> SubnetOrder:
        body = with_canonical_ids(subnet)
        return SubnetOrder(native.SubnetRequestFactory.get_request(context, body, subnetpool), body)


class AddressRequestFactory:
    def __init__(self, driver: IPAMDriver, labels: Labels | None = None) -> None:
        self._factory = driver.get_address_request_factory()
        self._labels = labels

    def get_request(self, context: Any, port: Any, ip_dict: Mapping[str, Any]) -> AddressRequest:
        # Depending on the path, Neutron passes an API body, a database row or a versioned object.
        fields = {name: port.get(name) for name in _PORT_FIELDS}
        texts = {name: "" if value is None else str(value) for name, value in fields.items()}
        body = {**port, **texts} if type(port) is dict else texts
        with as_neutron_errors():
            ids = with_canonical_ids(body), with_canonical_ids(ip_dict)
            request = self._factory.get_request(*ids)
            return replace(request, labels=self._labels.of_port(port)) if self._labels else request


def address_request(request: Any) -> AddressRequest:
    """Convert Neutron's native requests, which bypass our factory and so name no owner."""
    if isinstance(request, AddressRequest):
        return request
    if isinstance(request, native.SpecificAddressRequest):
        return SpecificAddressRequest(str(request.address))
    if isinstance(request, native.PreferNextAddressRequest):
        return LowestFreeAddressRequest()
    return AnyAddressRequest()


def layout(request: Any) -> dict[str, Any]:
    """The CIDR, gateway and pools of Neutron's SpecificSubnetRequest, as our fields."""
    # As with Neutron's own driver, a new subnet without pools gets the default ones.
    pools = request.allocation_pools or native_utils.generate_pools(
        request.subnet_cidr, request.gateway_ip
    )
    return {
        "cidr": str(request.subnet_cidr),
        "gateway_ip": None if request.gateway_ip is None else str(request.gateway_ip),
        "allocation_pools": [(str(pool[0]), str(pool[-1])) for pool in pools],
    }


def native_details(details: SpecificSubnetRequest) -> Any:
    pools = [netaddr.IPRange(*pool) for pool in details.pools]
    return native.SpecificSubnetRequest(
        details.project_id, details.subnet_id, details.cidr, details.gateway_ip, pools
    )
