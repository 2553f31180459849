"""Keeping the IPAM driver's records equal to the addresses that Neutron has given out."""

import contextlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass

from ..ipam_drivers import errors
from ..ipam_drivers.address_requests import Owner
from ..ipam_drivers.contract import IPAMDriver, IPAMSubnet
from ..ipam_drivers.recording import (
    Owners,
    held_owners,
    owners_by_subnet,
    record_addresses,
    set_owner_if_held,
    subnet_request,
)
from ..model.resources import Network, Snapshot, Subnet

LOG = logging.getLogger(__name__)

#: Why IPAM did not accept a port's address, by port id.
Rejections = dict[str, str]


@dataclass
class _Recorded:
    """A subnet as we last left it."""

    source: tuple[Subnet, bool] | None
    owners: Owners


class IpamFollower:
    """Where neutron-server itself allocates, only owners change: a late event undoes nothing."""

    def __init__(self, driver: IPAMDriver) -> None:
        self._driver = driver
        self._recorded: dict[str, dict[str, _Recorded]] = {}

    def network_ids(self) -> set[str]:
        return {subnet.details.network_id for subnet in self._driver.list_subnets()} - {""}

    def distrust(self, network_id: str) -> None:
        """The next pass reads the driver's records instead of remembering them."""
        self._recorded.pop(network_id, None)

    def remove_network(self, network_id: str) -> None:
        self.distrust(network_id)
        for subnet in self._driver.list_subnets(network_id):
            self._remove(subnet.details.subnet_id)

    def follow(self, snapshot: Snapshot) -> Rejections:
        network = snapshot.network
        # Put back only on success: after a failure we cannot know what was written.
        recorded = self._recorded.pop(network.id, None)
        if recorded is None:
            recorded = self._read(snapshot)
        unlisted = recorded.keys() - snapshot.subnets.keys()
        for subnet_id in unlisted and unlisted - snapshot.subnet_ids_in_use():
            self._remove(subnet_id)
            del recorded[subnet_id]
        rejections: Rejections = {}
        for subnet_id, wanted in owners_by_subnet(snapshot).items():
            subnet = snapshot.subnets[subnet_id]
            known = recorded.setdefault(subnet_id, _Recorded(None, {}))
            if known.source != (subnet, network.external) or known.owners != wanted:
                stored = self._stored(subnet, network, known)
                rejections |= _bring_in_line(stored, known.owners, wanted)
                known.source = (subnet, network.external)
        self._recorded[network.id] = recorded
        return rejections

    def _read(self, snapshot: Snapshot) -> dict[str, _Recorded]:
        recorded = {}
        wanted = owners_by_subnet(snapshot)
        for subnet in self._driver.list_subnets(snapshot.network.id):
            subnet_id, owners = subnet.details.subnet_id, held_owners(subnet)
            recorded[subnet_id] = _Recorded(None, owners)
            missing = wanted.get(subnet_id, {}).keys() - owners.keys()
            if missing and subnet.details.server_allocates:
                LOG.warning("IPAM lacks %d addresses of subnet %s", len(missing), subnet_id)
        return recorded

    def _stored(self, subnet: Subnet, network: Network, known: _Recorded) -> IPAMSubnet:
        # Fetched for every change, since neutron-server may have taken the subnet over.
        try:
            stored = self._driver.get_subnet(subnet.id)
        except errors.SubnetNotFound:
            known.owners.clear()
            return self._driver.allocate_subnet(subnet_request(subnet, network))
        request = subnet_request(subnet, network, stored)
        if stored.details.server_allocates or stored.details == request:
            return stored
        return self._driver.update_subnet(request)

    def _remove(self, subnet_id: str) -> None:
        with contextlib.suppress(errors.SubnetNotFound):
            if not self._driver.get_subnet(subnet_id).details.server_allocates:
                self._driver.remove_subnet(subnet_id)


def _bring_in_line(subnet: IPAMSubnet, held: Owners, wanted: Mapping[str, Owner]) -> Rejections:
    """Write the differences to the driver, and to `held`."""
    follows = not subnet.details.server_allocates
    for address in held.keys() - wanted.keys():
        if follows:
            subnet.deallocate(address)
        del held[address]
    new: Owners = {}
    for address, owner in wanted.items() - held.items():
        if (follows and address not in held) or not set_owner_if_held(subnet, address, owner):
            new[address] = owner
    rejected = _record(subnet, new) if follows else {}
    held.update((address, owner) for address, owner in wanted.items() if address not in rejected)
    return {wanted[address].port_id: str(error) for address, error in rejected.items()}


def _record(subnet: IPAMSubnet, new: Owners) -> dict[str, errors.AddressError]:
    # A record that we can re-own is our own. Someone else's is reported, and left.
    return {
        address: error
        for address, error in record_addresses(subnet, new).items()
        if not (
            isinstance(error, errors.AddressTaken)
            and set_owner_if_held(subnet, address, new[address])
        )
    }
