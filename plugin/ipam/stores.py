"""Wrappers through which an API request uses a driver, inside its transaction or outside it."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Callable

from sqlalchemy import orm

from ...db.neutron.tables import NeutronTables, Providers
from ...ipam_drivers import errors
from ...ipam_drivers.address_requests import AddressRequest, BulkAddressRequest
from ...ipam_drivers.contract import IPAMDriver, IPAMSubnet
from ...ipam_drivers.subnet_requests import SpecificSubnetRequest, SubnetRequest
from ...ipam_drivers.sync import recording
from ...ipam_drivers.sync.comparison import diff_addresses
from ...model.snapshot import Snapshot
from .journal import Journal

LOG = logging.getLogger(__name__)


class Store:
    """Wraps a transactional driver, whose writes roll back with the request's transaction."""

    def __init__(self, driver: IPAMDriver, providers: Providers | None = None) -> None:
        self.driver = driver
        self._tables = NeutronTables(driver.context.database, providers)

    def get_subnet(self, subnet_id: str) -> IPAMSubnet:
        """Get the subnet. On the server's first use of it, import it from Neutron's tables."""
        try:
            stored = self.driver.get_subnet(subnet_id)
        except errors.SubnetNotFound:
            stored = None
        if stored and stored.details.server_allocates:
            return stored
        return self._take_over(subnet_id, stored)

    def allocate_subnet(self, request: SubnetRequest) -> IPAMSubnet:
        return self.driver.allocate_subnet(request)

    def update_subnet(self, stored: IPAMSubnet, request: SpecificSubnetRequest) -> IPAMSubnet:
        return self.driver.update_subnet(request)

    def remove_subnet(self, subnet_id: str) -> None:
        _remove_if_present(self.driver, subnet_id)

    def allocate(self, subnet: IPAMSubnet, request: AddressRequest) -> str:
        address, subnet_id = subnet.allocate(request), subnet.details.subnet_id
        if self._tables.port_holding(subnet_id, address) in (None, request.owner.port_id):
            return address
        # Neutron gave out this address while another driver was configured. Without a repair,
        # Neutron would retry the address for minutes.
        LOG.warning(
            "IPAM lacked addresses of subnet %s; run neutron-nsx-manage ipam-sync", subnet_id
        )
        subnet.deallocate(address)
        _add_missing(subnet, recording.owners_by_subnet(self._snapshot(subnet_id))[subnet_id])
        return subnet.allocate(request)

    def bulk_allocate(self, subnet: IPAMSubnet, request: BulkAddressRequest) -> list[str]:
        return subnet.bulk_allocate(request)

    def deallocate(self, subnet: IPAMSubnet, address: str) -> None:
        subnet.deallocate(address)

    def _take_over(self, subnet_id: str, stored: IPAMSubnet | None) -> IPAMSubnet:
        snapshot = self._snapshot(subnet_id)
        request = recording.subnet_request(snapshot.subnets[subnet_id], snapshot.network)
        stored = stored or self.driver.allocate_subnet(request)
        wanted = recording.owners_by_subnet(snapshot)[subnet_id]
        self._drop_stale(stored, wanted)
        _add_missing(stored, wanted)
        # Set server_allocates last, so that an interrupted import starts again.
        stored = self.driver.update_subnet(dataclasses.replace(request, server_allocates=True))
        if not stored.details.server_allocates:
            # Another worker imported it first. Our UPDATE changed nothing, so our transaction's
            # snapshot still shows the old row.
            raise errors.SubnetExists(subnet_id)
        return stored

    def _drop_stale(self, stored: IPAMSubnet, wanted: recording.Owners) -> None:
        for address in diff_addresses(recording.held_owners(stored), wanted).stale:
            stored.deallocate(address)

    def _snapshot(self, subnet_id: str) -> Snapshot:
        subnet = self._tables.subnet(subnet_id)
        snapshot = self._tables.read_network(subnet.network_id) if subnet else None
        if snapshot is None or subnet_id not in snapshot.subnets:
            raise errors.SubnetNotFound(subnet_id)
        return snapshot


class OutsideStore(Store):
    """Wraps a non-transactional driver, whose writes take effect at once."""

    def __init__(
        self, driver: IPAMDriver, session: Callable[[], orm.Session], providers: Providers | None
    ) -> None:
        super().__init__(driver, providers)
        self._session = session

    @property
    def _journal(self) -> Journal:
        return Journal.of(self._session())

    def allocate_subnet(self, request: SubnetRequest) -> IPAMSubnet:
        subnet = super().allocate_subnet(request)
        undo = functools.partial(_remove_if_present, self.driver, subnet.details.subnet_id)
        self._journal.undo.append(undo)
        return subnet

    def update_subnet(self, stored: IPAMSubnet, request: SpecificSubnetRequest) -> IPAMSubnet:
        self._journal.undo.append(functools.partial(self.driver.update_subnet, stored.details))
        return super().update_subnet(stored, request)

    def remove_subnet(self, subnet_id: str) -> None:
        removal = functools.partial(_remove_if_present, self.driver, subnet_id)
        self._journal.releases[subnet_id, None] = removal

    def allocate(self, subnet: IPAMSubnet, request: AddressRequest) -> str:
        # Some updates release a port's address and take it again. It is then simply kept.
        fixed = request.fixed_address(subnet.details)
        if fixed and self._journal.releases.pop((subnet.details.subnet_id, fixed), None):
            return fixed
        address = super().allocate(subnet, request)
        self._journal.undo.append(functools.partial(subnet.deallocate, address))
        return address

    def bulk_allocate(self, subnet: IPAMSubnet, request: BulkAddressRequest) -> list[str]:
        addresses = super().bulk_allocate(subnet, request)
        self._journal.undo += [functools.partial(subnet.deallocate, a) for a in addresses]
        return addresses

    def deallocate(self, subnet: IPAMSubnet, address: str) -> None:
        key = subnet.details.subnet_id, subnet.details.canonical(address)
        self._journal.releases[key] = functools.partial(subnet.deallocate, address)

    def _drop_stale(self, stored: IPAMSubnet, wanted: recording.Owners) -> None:
        """Drop nothing: without a lock, a surplus record may be another worker's new allocation."""


def _add_missing(subnet: IPAMSubnet, wanted: recording.Owners) -> None:
    # Ignore rejections: such an address is already allocated, or could never be handed out.
    recording.record_addresses(
        subnet, diff_addresses(recording.held_owners(subnet), wanted).missing
    )


def _remove_if_present(driver: IPAMDriver, subnet_id: str) -> None:
    with contextlib.suppress(errors.SubnetNotFound):  # It was never imported.
        driver.remove_subnet(subnet_id)
