"""Copying what Neutron holds into a driver. The agent, `ipam-sync` and the server share this."""

import contextlib
from collections.abc import Mapping

from ...model.resources import Network, Port, Subnet
from ...model.snapshot import Snapshot
from .. import errors
from ..address_requests import BulkAddressRequest, Owner, SpecificAddressRequest
from ..contract import IPAMSubnet
from ..labels import AddressLabels
from ..subnet_requests import SpecificSubnetRequest

#: Owners by address.
Owners = dict[str, Owner]


def subnet_request(
    subnet: Subnet, network: Network, stored: IPAMSubnet | None = None
) -> SpecificSubnetRequest:
    """Describe a Neutron subnet to a driver. `stored` supplies what only the driver knows."""
    scope_id = subnet.address_scope_id
    if scope_id is None and stored:
        scope_id = stored.details.address_scope_id
    return SpecificSubnetRequest(
        subnet_id=subnet.id,
        network_id=network.id,
        project_id=subnet.project_id,
        subnetpool_id=subnet.subnetpool_id,
        address_scope_id=scope_id or None,
        external=network.is_external_for_all and not subnet.is_members,
        provider=network.is_provider and not subnet.is_members,
        server_allocates=bool(stored and stored.details.server_allocates),
        cidr=subnet.cidr,
        gateway_ip=subnet.gateway_ip,
        allocation_pools=subnet.allocation_pools,
    )


def owner_of(port: Port) -> Owner:
    return Owner(port.id, port.project_id, port.device_id, port.device_owner)


def owners_by_subnet(snapshot: Snapshot) -> dict[str, Owners]:
    """The owners of each subnet's addresses, by subnet id. Malformed ports are left out."""
    holders = snapshot.index.holders
    return {
        subnet_id: {
            address: owner_of(port)
            for address, port in holders[subnet_id].items()
            if not port.defect
        }
        for subnet_id in snapshot.subnets
    }


def held_owners(subnet: IPAMSubnet) -> Owners:
    return {record.ip_address: record.owner for record in subnet.list_addresses()}


def address_requests(
    new: Mapping[str, Owner], labels: Mapping[str, AddressLabels] | None = None
) -> list[SpecificAddressRequest]:
    return [
        SpecificAddressRequest(address, owner=owner, labels=(labels or {}).get(address))
        for address, owner in new.items()
    ]


def record_addresses(
    subnet: IPAMSubnet, new: Mapping[str, Owner], labels: Mapping[str, AddressLabels] | None = None
) -> dict[str, errors.AddressError]:
    """Allocate the addresses, and return the rejected ones. A rejection does not stop the rest."""
    requests = address_requests(new, labels)
    with contextlib.suppress(errors.AddressError):
        if requests:
            subnet.bulk_allocate(BulkAddressRequest(tuple(requests)))
        return {}
    rejected = {}
    for request in requests:
        try:
            subnet.allocate(request)
        except errors.AddressError as error:
            rejected[request.address] = error
    return rejected


def set_owner_if_held(subnet: IPAMSubnet, address: str, owner: Owner) -> bool:
    try:
        subnet.set_owner(address, owner)
    except errors.AddressNotAllocated:
        return False
    return True
