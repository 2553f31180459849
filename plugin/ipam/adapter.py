"""Neutron's IPAM interface, on top of the driver that `ipam_driver` names."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterator
from typing import Any

from neutron.ipam import driver as native_driver
from neutron.ipam import exceptions as ipam_exceptions
from neutron.ipam import requests as native
from neutron.ipam import subnet_alloc
from neutron_lib.db import api as db_api
from oslo_config import cfg

from ...conf import releases
from ...conf.neutron_logger import log_where_neutron_does
from ...db import schema
from ...db.neutron.tables import NeutronTables
from ...ipam_drivers import errors
from ...ipam_drivers.address_requests import BulkAddressRequest
from ...ipam_drivers.contract import DriverContext, IPAMDriver, IPAMSubnet
from ...ipam_drivers.loader import load_driver_class
from ...ipam_drivers.subnet_requests import (
    AnySubnetRequest,
    SpecificSubnetRequest,
    SubnetPool,
    SubnetRequest,
)
from ...ipam_drivers.sync import recording
from ...model.messages.fields import canonical_id
from ...model.resources import Network
from ..guards import member_subnets
from ..server import providers
from ..server.database import ReadingDatabase, RequestDatabase, is_reading, own_pool
from . import requests
from .errors import as_neutron_errors
from .labels import Labels
from .stores import OutsideStore, Store

LOG = logging.getLogger(__name__)

_ready: dict[str, type[IPAMDriver]] = {}


def _driver_class(name: str, context: Any) -> type[IPAMDriver]:
    """Load the driver and check its schema once, since Neutron creates a Pool for every call.

    Failures are not cached, so neutron-server needs no restart after db-sync.
    """
    if name not in _ready:
        log_where_neutron_does()  # The driver may run without the service plugin.
        driver_class = load_driver_class(name)
        if driver_class.needs_schema:
            schema.require_current(ReadingDatabase(context))
        _ready[name] = driver_class
    return _ready[name]


@contextlib.contextmanager
def _in_request(context: Any) -> Iterator[None]:
    with as_neutron_errors(is_admin=context.is_admin), db_api.CONTEXT_WRITER.using(context):
        yield


class Subnet(native_driver.Subnet):
    def __init__(self, context: Any, store: Store, subnet: IPAMSubnet) -> None:
        self._context = context
        self._store = store
        self._subnet = subnet

    def allocate(self, address_request: Any) -> str:
        request = requests.address_request(address_request)
        with _in_request(self._context):
            try:
                return self._store.allocate(self._subnet, request)
            except errors.AddressTaken as error:
                if error.holder:  # The API's user may not learn whose it is.
                    port_id, project_id = request.owner.port_id, request.owner.project_id
                    LOG.warning("Port %s of project %r is refused: %s", port_id, project_id, error)
                raise

    def bulk_allocate(self, address_request: Any) -> list[str]:
        if not isinstance(address_request, native.BulkAddressRequest):
            return [self.allocate(address_request)]
        with _in_request(self._context):
            bulk = BulkAddressRequest.of_any(address_request.num_addresses)
            return self._store.bulk_allocate(self._subnet, bulk)

    def deallocate(self, address: object) -> None:
        with _in_request(self._context):
            self._store.deallocate(self._subnet, str(address))

    def get_details(self) -> Any:
        return requests.native_details(self._subnet.details)


class _SubnetInReader(native_driver.Subnet):
    """A subnet obtained in a read-only transaction.

    Such a transaction cannot import a subnet into the driver, so that waits for the first write.
    """

    def __init__(self, pool: "Pool", details: SpecificSubnetRequest) -> None:
        self._details = details
        self._open = functools.partial(pool.open_subnet, details.subnet_id)

    def allocate(self, address_request: Any) -> str:
        return self._open().allocate(address_request)

    def bulk_allocate(self, address_request: Any) -> list[str]:
        return self._open().bulk_allocate(address_request)

    def deallocate(self, address: object) -> None:
        self._open().deallocate(address)

    def get_details(self) -> Any:
        return requests.native_details(self._details)


class Pool(subnet_alloc.SubnetAllocator):
    """Neutron's IPAM driver. The base class handles a subnet pool's limits, quota and lock."""

    def __init__(self, subnetpool: Any, context: Any) -> None:
        super().__init__(subnetpool, context)
        database = RequestDatabase(context)
        among = None
        with as_neutron_errors():
            driver_class = _driver_class(cfg.CONF.ipam_driver, context)
            if driver_class.transactional:
                # Such a driver knows only Neutron's prefixes, so Neutron's choice of CIDR is final.
                self._store = Store(driver_class.get_instance(DriverContext(cfg.CONF, database)))
            else:
                driver_context = DriverContext(cfg.CONF, own_pool())
                driver = driver_class.get_instance(driver_context, _subnet_pool(subnetpool))
                if driver.needs_schema:  # The records of named networks are among our tables.
                    among = functools.partial(providers.among, context)
                self._store = OutsideStore(driver, lambda: context.session, among)
        self._tables = NeutronTables(database, among)
        self._labels = Labels(database) if driver_class.keeps_labels else None

    def allocate_subnet(self, request: Any) -> Subnet:
        order = _as_order(request)
        with _in_request(self._context):
            factory = self._store.driver.get_subnet_request_factory()
            ours = factory.get_request(order.body, self._checked_request(order))
            subnet = self._store.allocate_subnet(ours)
            if self._labels:
                self._labels.set_on_new_subnet(subnet, order.body)
            return self._wrap(subnet)

    def get_subnet(self, subnet_id: str) -> Subnet | _SubnetInReader:
        if is_reading(self._context):
            with as_neutron_errors():
                tables = NeutronTables(ReadingDatabase(self._context))
                return _SubnetInReader(self, _details_in_neutron(tables, subnet_id))
        return self.open_subnet(subnet_id)

    def open_subnet(self, subnet_id: str) -> Subnet:
        """Get the subnet in a write transaction, importing it into the driver if necessary."""
        with _in_request(self._context):
            return self._wrap(self._store.get_subnet(canonical_id(subnet_id)))

    def update_subnet(self, request: Any) -> Subnet:
        # The request has only the fields that changed. Neutron's tables already have them all.
        subnet_id = canonical_id(_as_order(request).request.subnet_id)
        with _in_request(self._context):
            stored = self._store.get_subnet(subnet_id)
            details = _details_in_neutron(self._tables, subnet_id)
            if details != stored.details:
                stored = self._store.update_subnet(stored, details)
            return self._wrap(stored)

    def remove_subnet(self, subnet_id: str) -> None:
        with _in_request(self._context):
            self._store.remove_subnet(canonical_id(subnet_id))

    def get_subnet_request_factory(self) -> requests.SubnetRequestFactory:
        return requests.SubnetRequestFactory()

    def get_address_request_factory(self) -> requests.AddressRequestFactory:
        return requests.AddressRequestFactory(self._store.driver, self._labels)

    def needs_rollback(self) -> bool:
        """False: the transaction or the Journal undoes more than Neutron's IPAM rollback would."""
        return False

    def _checked_request(self, order: requests.SubnetOrder) -> SubnetRequest:
        request, pool = order.request, self._subnetpool
        network_id = order.body.get("network_id", "")
        network = self._tables.network(network_id)
        scope_id = pool["address_scope_id"] if pool else None
        if network and not self._may_choose_prefixes(network):
            network = None
        common: dict[str, Any] = {
            "subnet_id": request.subnet_id,
            "network_id": network_id,
            "project_id": releases.project_of(request),
            "subnetpool_id": pool["id"] if pool else None,
            "address_scope_id": scope_id and canonical_id(scope_id),
            "external": bool(network and network.is_external_for_all),
            "provider": bool(network and network.is_provider),
            "server_allocates": True,
        }
        settled = super().allocate_subnet(request).get_details() if pool else request
        if not isinstance(settled, native.SpecificSubnetRequest):
            raise ipam_exceptions.InvalidSubnetRequestType(subnet_type=type(request))
        if isinstance(request, native.AnySubnetRequest) and self._store.driver.pool:
            return AnySubnetRequest(
                **common,
                prefix_length=int(request.prefixlen),
                with_gateway=releases.wants_gateway(request),
                taken=self._tables.cidrs_in_pool(pool["id"]),
            )
        return SpecificSubnetRequest(**common, **requests.layout(settled))

    def _may_choose_prefixes(self, network: Network) -> bool:
        """Whether the caller's subnet may lie among the company's, if the network's subnets do."""
        return member_subnets.is_trusted(
            self._context,
            network.project_id,
            self._subnetpool["id"] if self._subnetpool else None,
            is_external=network.is_external_for_all,
            is_physical=network.is_provider,
        )

    def _wrap(self, subnet: IPAMSubnet) -> Subnet:
        return Subnet(self._context, self._store, subnet)


def _details_in_neutron(tables: NeutronTables, subnet_id: str) -> SpecificSubnetRequest:
    subnet = tables.subnet(subnet_id)
    network = tables.network(subnet.network_id) if subnet else None
    if subnet is None or network is None:
        raise errors.SubnetNotFound(subnet_id)
    return dataclasses.replace(recording.subnet_request(subnet, network), server_allocates=True)


def _as_order(request: Any) -> requests.SubnetOrder:
    return (
        request if isinstance(request, requests.SubnetOrder) else requests.SubnetOrder(request, {})
    )


def _subnet_pool(subnetpool: Any) -> SubnetPool | None:
    if not subnetpool:
        return None
    prefixes = (str(getattr(prefix, "cidr", prefix)) for prefix in subnetpool.prefixes)
    return SubnetPool(subnetpool["id"], tuple(prefixes))
