"""Keeping the IPAM driver's records equal to the addresses that Neutron has given out."""

import contextlib
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from ...backend.contract import Keeps
from ...backend.errors import IncompleteSnapshot
from ...ipam_drivers import errors
from ...ipam_drivers.contract import IPAMDriver, IPAMSubnet
from ...ipam_drivers.labels import labels_by_address
from ...ipam_drivers.sync.comparison import AddressDiff, apply_diff, diff_addresses
from ...ipam_drivers.sync.recording import (
    Owners,
    held_owners,
    owner_of,
    set_owner_if_held,
    subnet_request,
)
from ...model.resources import Port, Subnet
from ...model.sharded_map import differing, without
from ...model.snapshot import Snapshot
from ..cache.state import IpamSubnet, NetworkState, View
from ..cache.unannounced import is_kept
from .status import StatusBoard

LOG = logging.getLogger(__name__)

_Rejected = dict[str, errors.AddressError]


@dataclass(frozen=True)
class IpamFollower:
    driver: IPAMDriver
    status: StatusBoard

    def follow(self, view: View, keeps: Keeps) -> None:
        """Write what has changed since the last pass, and note in the state what is rejected."""
        snapshot, state = view.snapshot, view.state
        # The memory is put back only on success: after a failure we cannot know what was written.
        known, state.ipam_subnets = state.ipam_subnets, None
        if known is None or snapshot.malformed_port_ids:
            known, state.labelled = self._read(snapshot), {}
        for subnet_id in known.keys() - snapshot.subnet_ids_in_use():
            self._remove(state, subnet_id, keeps)
            del known[subnet_id]
        rejections: dict[str, str] = {}
        for subnet in snapshot.subnets.values():
            holders = snapshot.index.holders[subnet.id]
            held = known.get(subnet.id, IpamSubnet())
            if rejected := self._follow_subnet(view, subnet, held, keeps):
                rejections |= {holders[address].id: str(e) for address, e in rejected.items()}
                holders = without(holders, rejected)
            known[subnet.id] = IpamSubnet((subnet, snapshot.network.is_external_for_all), holders)
        if not snapshot.malformed_port_ids:  # Only the driver knows what it holds for those.
            state.ipam_subnets = known
        state.ipam_rejections = rejections

    def remove_network(self, state: NetworkState) -> None:
        state.ipam_subnets = None
        for subnet in self.driver.list_subnets(state.network_id):
            self._remove(state, subnet.details.subnet_id)

    def _follow_subnet(
        self, view: View, subnet: Subnet, known: IpamSubnet, keeps: Keeps
    ) -> _Rejected:
        snapshot, holders = view.snapshot, view.snapshot.index.holders[subnet.id]
        if (held := known.read) is None:  # Compare only the addresses whose port has changed.
            changed = differing(known.holders, holders)
            diff = diff_addresses(
                held := _owners(known.holders, changed), _owners(holders, changed)
            )
        else:
            diff = diff_addresses(held, _owners(holders, holders), snapshot.malformed_port_ids)
        if known.written == (subnet, snapshot.network.is_external_for_all) and not diff:
            return {}
        try:  # It is fetched for every change, since neutron-server may have taken it over.
            stored = self._updated(view, subnet, self.driver.get_subnet(subnet.id))
        except errors.SubnetNotFound:
            stored, diff = self._created(view, subnet), AddressDiff((), _owners(holders, holders))
        if stored.details.server_allocates:  # Only owners change, so a late event undoes nothing.
            for address, owner in (diff.missing | diff.changed).items():
                set_owner_if_held(stored, address, owner)
            return {}
        diff = replace(diff, stale=[a for a in diff.stale if not is_kept(keeps, a, held[a])])
        # A record that we can give a new owner is our own. Someone else's is reported, and left.
        wanted = diff.missing | diff.changed
        labelled = wanted if self.driver.keeps_labels else ()
        labels = labels_by_address(holders, labelled, snapshot.network)
        rejected = {
            address: error
            for address, error in apply_diff(stored, diff, labels).items()
            if not isinstance(error, errors.AddressTaken)
            or not set_owner_if_held(stored, address, wanted[address])
        }
        if written := len(diff) - len(rejected):
            self.status.note_repair(view.state, "ipam", f"{written} addresses of {subnet.cidr}")
        return rejected

    def _read(self, snapshot: Snapshot) -> dict[str, IpamSubnet]:
        known = {}
        for subnet in self.driver.list_subnets(snapshot.network.id):
            subnet.confirm(snapshot.network)
            subnet_id, owners = subnet.details.subnet_id, held_owners(subnet)
            in_use = snapshot.index.holders[subnet_id].keys()
            if snapshot.may_lack_ports and owners.keys() - in_use:
                raise IncompleteSnapshot
            if subnet.details.server_allocates and (missing := in_use - owners.keys()):
                LOG.warning("IPAM lacks %d addresses of subnet %s", len(missing), subnet_id)
            known[subnet_id] = IpamSubnet(read=owners)
        return known

    def _updated(self, view: View, subnet: Subnet, stored: IPAMSubnet) -> IPAMSubnet:
        request = subnet_request(subnet, view.snapshot.network, stored)
        if stored.details.server_allocates or stored.details == request:
            return stored
        stored = self.driver.update_subnet(request)
        self.status.note_repair(view.state, "ipam", f"subnet {subnet.cidr} differed")
        return stored

    def _created(self, view: View, subnet: Subnet) -> IPAMSubnet:
        try:
            stored = self.driver.allocate_subnet(subnet_request(subnet, view.snapshot.network))
        except errors.SubnetExists:  # Every agent follows a network that none hosts yet.
            stored = self.driver.get_subnet(subnet.id)
        self.status.note_repair(view.state, "ipam", f"subnet {subnet.cidr} was missing")
        return stored

    def _remove(self, state: NetworkState, subnet_id: str, keeps: Keeps | None = None) -> None:
        with contextlib.suppress(errors.SubnetNotFound):
            if (stored := self.driver.get_subnet(subnet_id)).details.server_allocates:
                return
            # Not `any`, since the guard must hear of every guest.
            if not (keeps and sum(is_kept(keeps, *each) for each in held_owners(stored).items())):
                self.driver.remove_subnet(subnet_id)
                self.status.note_repair(state, "ipam", f"subnet {subnet_id} was left over")


def _owners(holders: Mapping[str, Port], addresses: Iterable[str]) -> Owners:
    ports = ((address, holders.get(address)) for address in addresses)
    return {address: owner_of(port) for address, port in ports if port and not port.defect}
