"""Keeping the IPAM driver's records equal to the addresses that Neutron has given out."""

import contextlib
import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from ..ipam_drivers import errors
from ..ipam_drivers.contract import IPAMDriver, IPAMSubnet
from ..ipam_drivers.recording import (
    Owners,
    held_owners,
    owner_of,
    record_addresses,
    set_owner_if_held,
    subnet_request,
)
from ..model.port_index import differing
from ..model.resources import Network, Port, Snapshot, Subnet
from .repairs import Repairs
from .status import MustRead

LOG = logging.getLogger(__name__)

#: Why IPAM did not accept a port's address, by port id.
Rejections = dict[str, str]
_Rejected = dict[str, errors.AddressError]


@dataclass
class _Recorded:
    """A subnet as we last left it."""

    source: tuple[Subnet, bool] | None = None
    #: The ports whose addresses the driver holds.
    holders: Mapping[str, Port] = field(default_factory=dict)
    #: Instead, after the driver was read: what it holds.
    read: Owners | None = None

    def differences(self, holders: Mapping[str, Port]) -> tuple[Owners, Owners]:
        """What is held and what is wanted, for at least every address where the two differ."""
        if self.read is not None:
            return self.read, _owners(holders, holders)
        changed = differing(self.holders, holders)
        return _owners(self.holders, changed), _owners(holders, changed)


class IpamFollower:
    """Where neutron-server itself allocates, only owners change: a late event undoes nothing."""

    def __init__(self, driver: IPAMDriver, repairs: Repairs) -> None:
        self._driver = driver
        self._repairs = repairs
        self._recorded: dict[str, dict[str, _Recorded]] = {}
        self._rejections: dict[str, Rejections] = {}

    def last_rejections(self, network_id: str) -> Rejections:
        return self._rejections.get(network_id, {})

    def forget(self, network_id: str) -> None:
        self.distrust(network_id)
        self._rejections.pop(network_id, None)

    def distrust(self, network_id: str) -> None:
        """The next pass reads the driver's records instead of remembering them."""
        self._recorded.pop(network_id, None)

    def remove_network(self, network_id: str) -> None:
        self.distrust(network_id)
        for subnet in self._driver.list_subnets(network_id):
            self._remove(network_id, subnet.details.subnet_id)

    def follow(self, snapshot: Snapshot) -> Rejections:
        network = snapshot.network
        # Put back only on success: after a failure we cannot know what was written.
        recorded = self._recorded.pop(network.id, None)
        malformed = snapshot.malformed_port_ids
        if recorded is None or malformed:
            recorded = self._read(snapshot)
        for subnet_id in recorded.keys() - snapshot.subnet_ids_in_use():
            self._remove(network.id, subnet_id)
            del recorded[subnet_id]
        rejections: Rejections = {}
        for subnet in snapshot.subnets.values():
            known, holders = recorded.get(subnet.id, _Recorded()), snapshot.index.holders[subnet.id]
            if rejected := self._follow_subnet(subnet, network, known, holders, malformed):
                rejections |= {holders[address].id: str(e) for address, e in rejected.items()}
                holders = {key: port for key, port in holders.items() if key not in rejected}
            recorded[subnet.id] = _Recorded((subnet, network.external), holders)
        if not malformed:  # Only the driver knows what it holds for those.
            self._recorded[network.id] = recorded
        self._rejections[network.id] = rejections
        return rejections

    def _follow_subnet(
        self,
        subnet: Subnet,
        network: Network,
        known: _Recorded,
        holders: Mapping[str, Port],
        malformed: Collection[str],
    ) -> _Rejected:
        held, wanted = known.differences(holders)
        if malformed:  # Their records stay as they are.
            held = {key: owner for key, owner in held.items() if owner.port_id not in malformed}
        if known.source == (subnet, network.external) and held == wanted:
            return {}
        stored = self._stored(subnet, network)
        if stored is None:
            try:
                stored = self._driver.allocate_subnet(subnet_request(subnet, network))
            except errors.SubnetExists:  # Every agent follows a network that none hosts yet.
                stored = self._driver.get_subnet(subnet.id)
            self._repairs.note_write(network.id, "ipam", f"subnet {subnet.cidr} was missing")
            held, wanted = {}, _owners(holders, holders)
        rejected = _bring_in_line(stored, held, wanted)
        mended = len(differing(held, wanted)) - len(rejected)
        if mended and not stored.details.server_allocates:
            self._repairs.note_write(network.id, "ipam", f"{mended} addresses of {subnet.cidr}")
        return rejected

    def _read(self, snapshot: Snapshot) -> dict[str, _Recorded]:
        recorded = {}
        for subnet in self._driver.list_subnets(snapshot.network.id):
            subnet_id, owners = subnet.details.subnet_id, held_owners(subnet)
            if snapshot.may_lack_ports and owners.keys() - snapshot.index.holders[subnet_id].keys():
                raise MustRead
            recorded[subnet_id] = _Recorded(read=owners)
            missing = snapshot.index.holders[subnet_id].keys() - owners.keys()
            if missing and subnet.details.server_allocates:
                LOG.warning("IPAM lacks %d addresses of subnet %s", len(missing), subnet_id)
        return recorded

    def _stored(self, subnet: Subnet, network: Network) -> IPAMSubnet | None:
        # Fetched for every change, since neutron-server may have taken the subnet over.
        try:
            stored = self._driver.get_subnet(subnet.id)
        except errors.SubnetNotFound:
            return None
        request = subnet_request(subnet, network, stored)
        if stored.details.server_allocates or stored.details == request:
            return stored
        updated = self._driver.update_subnet(request)
        self._repairs.note_write(network.id, "ipam", f"subnet {subnet.cidr} differed")
        return updated

    def _remove(self, network_id: str, subnet_id: str) -> None:
        with contextlib.suppress(errors.SubnetNotFound):
            if not self._driver.get_subnet(subnet_id).details.server_allocates:
                self._driver.remove_subnet(subnet_id)
                self._repairs.note_write(network_id, "ipam", f"subnet {subnet_id} was left over")


def _owners(holders: Mapping[str, Port], addresses: Iterable[str]) -> Owners:
    ports = ((address, holders.get(address)) for address in addresses)
    return {address: owner_of(port) for address, port in ports if port and not port.defect}


def _bring_in_line(subnet: IPAMSubnet, held: Owners, wanted: Owners) -> _Rejected:
    follows = not subnet.details.server_allocates
    for address in held.keys() - wanted.keys() if follows else ():
        subnet.deallocate(address)
    new: Owners = {}
    for address, owner in wanted.items() - held.items():
        if (follows and address not in held) or not set_owner_if_held(subnet, address, owner):
            new[address] = owner
    return _record(subnet, new) if follows else {}


def _record(subnet: IPAMSubnet, new: Owners) -> _Rejected:
    # A record that we can re-own is our own. Someone else's is reported, and left.
    return {
        address: error
        for address, error in record_addresses(subnet, new).items()
        if not (
            isinstance(error, errors.AddressTaken)
            and set_owner_if_held(subnet, address, new[address])
        )
    }
