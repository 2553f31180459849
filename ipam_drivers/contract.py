"""What an IPAM driver implements.

Every call is synchronous and may come from many threads, processes and machines at once.
A call that raises has changed nothing. Beside the errors named below, any call may raise
IPAMUnreachable or IPAMRefused; an outage must never read as "not found" or "exhausted".
"""

import abc
import contextlib
from dataclasses import dataclass, field
from typing import ClassVar, Self, cast

from oslo_config import cfg

from ..db.database import Database
from .address_requests import AddressRequest, Allocation, BulkAddressRequest, Owner
from .errors import IPAMError
from .factories import AddressRequestFactory, SubnetRequestFactory
from .subnet_requests import SpecificSubnetRequest, SubnetPool, SubnetRequest


@dataclass(frozen=True)
class DriverContext:
    """What the host process lends to a driver."""

    #: The parsed configuration. A driver registers its own options on it.
    conf: cfg.ConfigOpts
    #: The database of `[database] connection`. Only a driver that stores there needs it.
    database: Database
    instances: dict[tuple[type, str | None], "IPAMDriver"] = field(default_factory=dict, repr=False)


class IPAMSubnet(abc.ABC):
    """One subnet's addresses. Calls raise SubnetNotFound once the subnet is removed."""

    def __init__(self, details: SpecificSubnetRequest, allocated_at: float) -> None:
        #: The subnet as it was last allocated or updated.
        self.details = details
        #: Seconds since the epoch. An audit leaves young subnets alone.
        self.allocated_at = allocated_at

    @abc.abstractmethod
    def allocate(self, request: AddressRequest) -> str:
        """Take an address for `request.owner`, and return it in canonical form.

        `request.fixed_address(self.details)` gives the address, unless the choice is yours.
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
        """Raises MalformedAddress, or AddressNotAllocated (also if the subnet is gone)."""

    @abc.abstractmethod
    def list_addresses(self) -> list[Allocation]:
        """Every address that was allocated through this driver, lowest first, for audits."""

    def count_used(self) -> int:
        """For `ipam-usage`: how many addresses of the allocation pools are not free."""
        return sum(self.details.in_pools(record.ip_address) for record in self.list_addresses())


class IPAMDriver(abc.ABC):
    """Subnets. Only `allocate_subnet` uses the subnet pool; all else goes by id alone."""

    #: True only if all that the driver stores goes through `context.database`. In neutron-server
    #: it then shares the request's transaction; otherwise its calls are undone on a rollback.
    transactional: ClassVar[bool] = False
    #: True if it needs the tables that `db-sync` makes. The host then checks them first.
    needs_schema: ClassVar[bool] = False

    def __init__(self, context: DriverContext, pool: SubnetPool | None = None) -> None:
        """Keep this cheap: neutron-server makes an instance for each request."""
        self.context = context
        self.pool = pool

    @classmethod
    def get_instance(cls, context: DriverContext, pool: SubnetPool | None = None) -> Self:
        """The context's one instance for a subnet pool. It is replaced when the prefixes change."""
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
        """The subnets of one network, or all, for audits."""

    def list_subnet_pools(self) -> list[SubnetPool]:
        """The subnet pools whose prefixes the driver remembers, if it does, for `ipam-usage`."""
        return []

    def list_strays(self) -> dict[str, list[str]]:
        """For `ipam-sync`, if the store can lose a subnet and keep its addresses: those, by id."""
        return {}

    def remove_strays(self, subnet_id: str) -> None:  # noqa: B027 (most stores have none)
        """Remove what `list_strays` showed, unless the subnet is back."""

    def prepare(self) -> list[str]:
        """For `db-sync`: create what the store lacks for this driver, and name each such thing."""
        return []

    def check(self) -> str:
        """For `neutron-nsx-manage check`: change nothing, and say what was reached."""
        self.list_subnets("none")
        return f"{type(self).__name__} answers"

    def ping(self) -> None:
        """For the agent's health, every few seconds. Override it if `check` is costly."""
        self.check()

    def get_address_request_factory(self) -> AddressRequestFactory:
        return AddressRequestFactory()

    def get_subnet_request_factory(self) -> SubnetRequestFactory:
        return SubnetRequestFactory()
