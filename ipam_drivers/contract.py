"""What an IPAM driver implements.

Every call is synchronous and may come from many threads, processes and machines at once.
A call that raises has changed nothing. Beside the errors named below, any call may raise
IPAMUnreachable or IPAMRefused; an outage must never read as "not found" or "exhausted".
"""

import abc
import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self, cast

from oslo_config import cfg

from ..db.cloud_records import CloudRecords
from ..db.database import Database
from ..model.cloud_id import CloudId
from ..model.resources import Network
from .address_requests import (
    AddressRequest,
    Allocation,
    BulkAddressRequest,
    Owner,
    SpecificAddressRequest,
)
from .errors import IPAMError
from .factories import AddressRequestFactory, SubnetRequestFactory
from .foreign import ForeignRecord, PlannedSubnets
from .labels import AddressLabels, SubnetLabels
from .subnet_requests import SpecificSubnetRequest, SubnetPool, SubnetRequest


def _from_the_database() -> CloudId:
    """Stands for the default, which needs another field of the context."""
    raise NotImplementedError


@dataclass(frozen=True)
class DriverContext:
    """The resources that the host process provides to a driver."""

    #: The parsed configuration. A driver registers its own options on it.
    conf: cfg.ConfigOpts
    #: The database of `[database] connection`. Only drivers that store data there need it.
    database: Database
    instances: dict[tuple[type, str | None], "IPAMDriver"] = field(default_factory=dict, repr=False)
    #: Returns the cloud's current id, for a store that several clouds may share. By default, it is
    #: read from `database` at the first call.
    cloud_id: Callable[[], CloudId] = field(default=_from_the_database, repr=False)

    def __post_init__(self) -> None:
        if self.cloud_id is _from_the_database:
            object.__setattr__(self, "cloud_id", functools.cache(CloudRecords(self.database).get))


class IPAMSubnet(abc.ABC):
    """One subnet's addresses. Calls raise SubnetNotFound once the subnet is removed."""

    #: False if the subnet lacks our cloud's id, and so may be another cloud's. It is then removed
    #: only after an event, at an operator's word, or once `confirm` has been called.
    is_stamped: bool = True

    def __init__(self, details: SpecificSubnetRequest, allocated_at: float) -> None:
        #: The subnet as it was last allocated or updated.
        self.details = details
        #: Seconds since the epoch. Audits skip recently created subnets.
        self.allocated_at = allocated_at

    @abc.abstractmethod
    def allocate(self, request: AddressRequest) -> str:
        """Take an address for `request.owner`, and return it in canonical form.

        `request.fixed_address(self.details)` gives the address, or None if the driver chooses.
        Raises MalformedAddress, AddressOutsideSubnet, AddressTaken or PoolExhausted.
        """

    def bulk_allocate(self, request: BulkAddressRequest) -> list[str]:
        """Take an address for each request, or none at all. Returns them in the same order."""
        taken: dict[int, str] = {}
        try:
            for position, single in request.in_safe_order(self.details):
                taken[position] = self.allocate(single)
        except IPAMError:
            for address in taken.values():
                with contextlib.suppress(IPAMError):  # The caller needs the first error.
                    self.deallocate(address)
            raise
        return [taken[position] for position in sorted(taken)]

    @abc.abstractmethod
    def deallocate(self, address: str) -> None:
        """Free an address. Freeing one that is not held is harmless, even if the subnet is gone.

        Raises MalformedAddress.
        """

    @abc.abstractmethod
    def set_owner(self, address: str, owner: Owner) -> None:
        """Change the owner of an allocated address.

        Raises MalformedAddress, or AddressNotAllocated (also if the subnet is gone).
        """

    @abc.abstractmethod
    def list_addresses(self) -> list[Allocation]:
        """Every address that was allocated through this driver, lowest first, for audits."""

    def confirm(self, network: Network) -> None:  # noqa: B027 (most stores serve one cloud)
        """Our Neutron has the subnet's network, so stamp what lacks our cloud's id.

        Every audit calls this. It should cost nothing if there is nothing to stamp.
        """

    def find_misplacement(self, wanted: SpecificSubnetRequest) -> str | None:
        """For `ipam-sync`: where the subnet is, if that is kept for an administrator's subnets."""
        return None

    def find_address(self, address: str) -> Allocation | None:
        """For `port-report`: the record of one address, which is in canonical form."""
        return next((each for each in self.list_addresses() if each.ip_address == address), None)

    def count_used(self) -> int:
        """For `ipam-usage`: how many addresses of the allocation pools are not free."""
        return sum(self.details.in_pools(record.ip_address) for record in self.list_addresses())

    def set_subnet_labels(self, labels: SubnetLabels) -> bool:
        """For a driver that `keeps_labels`. Returns whether anything changed.

        A label that the store refuses is left out, and is no error.
        """
        return False

    def set_address_labels(self, labels: Mapping[str, AddressLabels]) -> int:
        """Likewise, by address. Skip one that its port does not hold. Returns how many changed."""
        return 0

    def adopt_addresses(self, requests: Sequence[SpecificAddressRequest]) -> list[str]:
        """For `ipam-sync --adopt`: hold addresses through others' records. Lists those now held."""
        return []

    def list_unused_adopted(self) -> list[str]:
        """For `ipam-usage`: the addresses that no port holds any more, but that people keep."""
        return []


class IPAMDriver(abc.ABC):
    """Manages subnets. Only `allocate_subnet` uses the subnet pool; other calls need only ids."""

    #: True only if the driver stores everything through `context.database`. In neutron-server, such
    #: a driver shares the request's transaction. For other drivers, compensating calls undo the
    #: changes on a rollback.
    transactional: ClassVar[bool] = False
    #: True if the driver needs the tables from `db-sync`. The host process checks them first.
    needs_schema: ClassVar[bool] = False
    #: True if people read the store. Only then are labels collected, and passed to the driver.
    keeps_labels: ClassVar[bool] = False

    def __init__(self, context: DriverContext, pool: SubnetPool | None = None) -> None:
        """Keep this cheap: neutron-server makes an instance for each request."""
        self.context = context
        self.pool = pool

    @classmethod
    def get_instance(cls, context: DriverContext, pool: SubnetPool | None = None) -> Self:
        """Return the context's cached driver for the pool, or a new one if its prefixes changed."""
        key = (cls, pool.id if pool else None)
        instance = context.instances.get(key)
        if instance is None or instance.pool != pool:
            instance = context.instances[key] = cls(context, pool)
        return cast(Self, instance)

    @abc.abstractmethod
    def allocate_subnet(self, request: SubnetRequest) -> IPAMSubnet:
        """Add a subnet. CIDRs of private networks may overlap, except within one subnet pool.

        Raises SubnetExists, InvalidSubnetRequest, SubnetClash or PrefixUnavailable.
        """

    @abc.abstractmethod
    def get_subnet(self, subnet_id: str) -> IPAMSubnet:
        """Raises SubnetNotFound."""

    @abc.abstractmethod
    def update_subnet(self, request: SpecificSubnetRequest) -> IPAMSubnet:
        """Replace the details. Held addresses stay held, even outside the new pools or CIDR.

        Raises SubnetNotFound.
        """

    @abc.abstractmethod
    def remove_subnet(self, subnet_id: str) -> None:
        """Remove the subnet with its addresses. Raises SubnetNotFound."""

    @abc.abstractmethod
    def list_subnets(self, network_id: str | None = None) -> list[IPAMSubnet]:
        """The subnets of one network, or all, for audits. "All" has no other cloud's."""

    def list_subnet_pools(self) -> list[SubnetPool]:
        """For `ipam-usage`: the subnet pools whose prefixes the driver stores, if any."""
        return []

    def list_strays(self) -> dict[str, list[str]]:
        """For `ipam-sync`: addresses whose subnet is missing from the store, by subnet id.

        Override this only if the store can lose a subnet and keep its addresses.
        """
        return {}

    def list_unstamped_strays(self) -> dict[str, list[str]]:
        """Likewise, those without our cloud's id. Only an operator's word removes them."""
        return {}

    def remove_strays(self, subnet_id: str) -> None:  # noqa: B027 (most stores have none)
        """Remove the addresses that either list reported, unless the subnet exists again."""

    def list_foreign_records(
        self, subnet: SpecificSubnetRequest, wanted: Mapping[str, Owner], planned: PlannedSubnets
    ) -> list[ForeignRecord]:
        """For `ipam-sync`, before it adds the subnet or the addresses `wanted`. Write nothing."""
        return []

    def list_leftovers(self) -> list[SpecificSubnetRequest]:
        """For `ipam-sync`: copies of subnets in a store that the driver no longer uses for them."""
        return []

    def remove_leftover(self, subnet_id: str) -> None:  # noqa: B027 (most drivers have one store)
        """Remove a copy that `list_leftovers` reported."""

    def prepare(self) -> list[str]:
        """For `db-sync`: create what the driver needs in its store, and list what was created."""
        return []

    def check(self) -> str:
        """For `neutron-nsx-manage check`: test the store without changing it, and describe it."""
        self.list_subnets("none")
        return f"{type(self).__name__} answers"

    def ping(self) -> None:
        """The agent's health check, run every few seconds. Override it if `check` is costly."""
        self.check()

    def get_address_request_factory(self) -> AddressRequestFactory:
        return AddressRequestFactory()

    def get_subnet_request_factory(self) -> SubnetRequestFactory:
        return SubnetRequestFactory()
