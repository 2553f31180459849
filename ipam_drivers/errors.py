"""IPAM driver exceptions. "Not found", "unreachable" and "refused" are always kept distinct."""


class IPAMError(Exception):
    pass


class UnknownDriver(IPAMError):
    """`ipam_driver` names nothing that can be loaded."""


class BrokenDriver(UnknownDriver):
    """The driver is installed, but fails to load."""


class IPAMUnreachable(IPAMError):
    """The store did not answer. The request may be made again."""


class IPAMRefused(IPAMError):
    """The store refuses us regardless of the request: a wrong account, permission or schema."""


class RecordRefused(IPAMRefused):
    """The store refuses one record. `ipam-sync` then goes on with the next network."""


class DriverMisconfigured(IPAMRefused):
    """A driver option is wrong. The message starts with that option's name."""


class SubnetNotFound(IPAMError):
    def __init__(self, subnet_id: str) -> None:
        super().__init__(f"subnet {subnet_id} is not in IPAM")
        self.subnet_id = subnet_id


class SubnetExists(IPAMError):
    def __init__(self, subnet_id: str) -> None:
        super().__init__(f"subnet {subnet_id} is already in IPAM")
        self.subnet_id = subnet_id


class InvalidSubnetRequest(IPAMError):
    def __init__(self, subnet_id: str, problem: str) -> None:
        super().__init__(f"subnet {subnet_id}: {problem}")
        self.subnet_id = subnet_id


class PoolsOverlap(InvalidSubnetRequest):
    """Two allocation pools share an address."""


class PoolOutOfRange(InvalidSubnetRequest):
    """An allocation pool reaches outside its subnet."""


class SubnetClash(InvalidSubnetRequest):
    """The subnet overlaps another one, where the store forbids overlaps."""


class PrefixUnavailable(IPAMError):
    """The subnet pool has no free prefix with the requested CIDR or length."""

    def __init__(self, subnet_id: str, wanted: str, pool_id: str) -> None:
        super().__init__(f"subnet {subnet_id}: subnet pool {pool_id} has no free {wanted}")
        self.subnet_id = subnet_id


class PoolExhausted(IPAMError):
    def __init__(self, subnet_id: str, cidr: str, wanted: int = 1) -> None:
        shortage = "no free address" if wanted == 1 else f"fewer than {wanted} free addresses"
        super().__init__(f"the allocation pools of subnet {subnet_id} ({cidr}) have {shortage}")
        self.subnet_id = subnet_id


class PoolContended(PoolExhausted):
    """Concurrent callers took every address that looked free.

    A retry in a new transaction may find an address that they have freed.
    """


class AddressError(IPAMError):
    _problem = ""

    def __init__(self, address: object, subnet_id: str) -> None:
        super().__init__(f"{address!r} {self._problem} subnet {subnet_id}")
        self.address = address
        self.subnet_id = subnet_id


class MalformedAddress(AddressError):
    _problem = "is not a well-formed address for"


class AddressOutsideSubnet(AddressError):
    _problem = "is not a host address of"


class AddressTaken(AddressError):
    _problem = "is already allocated in"

    def __init__(self, address: object, subnet_id: str, holder: str = "") -> None:
        """`holder` names the record that is in the way. Operators see it, and API users do not."""
        super().__init__(address, subnet_id)
        self.holder = holder

    def __str__(self) -> str:
        return f"{super().__str__()}, by {self.holder}" if self.holder else super().__str__()


class AddressNotAllocated(AddressError):
    _problem = "is not allocated in"
