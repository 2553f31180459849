"""Requests for subnets. They check themselves, so a driver sees only valid ones."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

import netaddr

from ..model.messages.fields import as_address, as_cidr
from . import errors


class AllocationPool(NamedTuple):
    """An inclusive range of addresses."""

    first: str
    last: str

    def __str__(self) -> str:
        return f"{self.first}-{self.last}"


@dataclass(frozen=True)
class SubnetPool:
    """The prefixes that subnets are carved from."""

    id: str
    prefixes: tuple[str, ...]

    def free_prefixes(self, taken: Iterable[str]) -> netaddr.IPSet:
        return netaddr.IPSet(self.prefixes) - netaddr.IPSet(taken)


@dataclass(frozen=True, kw_only=True)
class SubnetRequest:
    subnet_id: str
    network_id: str = ""
    project_id: str = ""
    subnetpool_id: str | None = None
    address_scope_id: str | None = None
    #: Whether the network is external for every project, which only an administrator can make it.
    external: bool = False
    #: Whether it is an administrator's flat or VLAN network. A driver need not store this.
    provider: bool = field(default=False, compare=False)
    #: Whether neutron-server allocates the addresses. If so, the agent only updates owners.
    server_allocates: bool = False


@dataclass(frozen=True, kw_only=True)
class SpecificSubnetRequest(SubnetRequest):
    """A subnet with a given CIDR. Drivers also describe their subnets with it."""

    cidr: str
    gateway_ip: str | None = None
    #: None asks for every host address but the gateway. Read it back through `pools`.
    allocation_pools: Sequence[tuple[str, str]] | None = None

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "cidr", as_cidr(self.cidr))
        except ValueError:
            raise self._invalid(f"{self.cidr!r} is not a CIDR") from None
        if self.gateway_ip is not None:
            object.__setattr__(self, "gateway_ip", self._checked_gateway())
        object.__setattr__(self, "allocation_pools", self._checked_pools())

    @functools.cached_property
    def network(self) -> netaddr.IPNetwork:
        return netaddr.IPNetwork(self.cidr)

    @property
    def pools(self) -> list[AllocationPool]:
        """The allocation pools, in order."""
        return [AllocationPool(*pool) for pool in self.allocation_pools or ()]

    @functools.cached_property
    def pool_ranges(self) -> list[tuple[int, int]]:
        """The pools as inclusive ranges of integers, without the gateway."""
        return self._without_gateway((_number(a), _number(b)) for a, b in self.pools)

    def in_pools(self, address: str) -> bool:
        """Whether an AnyAddressRequest could be given this address."""
        number = _number(address)
        return any(first <= number <= last for first, last in self.pool_ranges)

    def address(self, number: int) -> str:
        return str(netaddr.IPAddress(number, 6 if ":" in self.cidr else 4))

    def as_set(self, ranges: Iterable[tuple[int, int]]) -> netaddr.IPSet:
        spans = (netaddr.IPRange(self.address(a), self.address(b)) for a, b in ranges)
        return netaddr.IPSet(cidr for span in spans for cidr in span.cidrs())

    def canonical(self, address: object) -> str:
        """The canonical form of an address. Raises MalformedAddress."""
        try:
            return as_address(str(address) if isinstance(address, netaddr.IPAddress) else address)
        except ValueError:
            raise errors.MalformedAddress(address, self.subnet_id) from None

    def host_address(self, address: object) -> str:
        """As `canonical`, and raises AddressOutsideSubnet unless a port may hold it.

        The address need not be in a pool. An IPv6 subnet's first address is valid: routers use it.
        """
        text = self.canonical(address)
        number, network = _number(text), self.network
        is_inside = (":" in text) == (":" in self.cidr) and network.first <= number <= network.last
        if not is_inside or number in _reserved(network):
            raise errors.AddressOutsideSubnet(text, self.subnet_id)
        return text

    def _checked_gateway(self) -> str:
        # Neutron allows a gateway outside the subnet.
        gateway = self.canonical(self.gateway_ip)
        if (":" in gateway) != (":" in self.cidr):
            raise self._invalid(f"gateway {gateway} is not of the IP version of {self.cidr}")
        return gateway

    def _checked_pools(self) -> tuple[AllocationPool, ...]:
        if self.allocation_pools is None:
            ranges = self._without_gateway([_default_range(self.network)])
            return tuple(AllocationPool(self.address(a), self.address(b)) for a, b in ranges)
        pools = sorted(map(self._checked_pool, self.allocation_pools), key=lambda p: _number(p[0]))
        for earlier, later in itertools.pairwise(pools):
            if _number(later.first) <= _number(earlier.last):
                raise errors.PoolsOverlap(self.subnet_id, f"pools {earlier} and {later} overlap")
        return tuple(pools)

    def _checked_pool(self, bounds: tuple[str, str]) -> AllocationPool:
        pool = AllocationPool(*map(self.canonical, bounds))
        try:
            first, last = map(self.host_address, pool)
        except errors.AddressOutsideSubnet:
            problem = f"pool {pool} is not within the host addresses of {self.cidr}"
            raise errors.PoolOutOfRange(self.subnet_id, problem) from None
        if _number(first) > _number(last):
            raise self._invalid(f"pool {pool} ends before it starts")
        return pool

    def _without_gateway(self, ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        # Like Neutron, give out the only address of a /32 or /128 even if it is the gateway.
        gateway = _number(self.gateway_ip) if self.gateway_ip and self.network.size > 1 else -1
        pieces = []
        for first, last in ranges:
            split = [(first, gateway - 1), (gateway + 1, last)]
            pieces += split if first <= gateway <= last else [(first, last)]
        return [(first, last) for first, last in pieces if first <= last]

    def _invalid(self, problem: str) -> errors.InvalidSubnetRequest:
        return errors.InvalidSubnetRequest(self.subnet_id, problem)


@dataclass(frozen=True, kw_only=True)
class AnySubnetRequest(SubnetRequest):
    """Any free prefix of a given length, from the driver's subnet pool."""

    prefix_length: int
    #: Whether the first host address becomes the gateway.
    with_gateway: bool = True
    #: CIDRs that the caller knows to be in use, whether or not the driver does.
    taken: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.prefix_length, int) or not 0 <= self.prefix_length <= 128:
            problem = f"{self.prefix_length!r} is not a prefix length"
            raise errors.InvalidSubnetRequest(self.subnet_id, problem)

    def at(self, cidr: str) -> SpecificSubnetRequest:
        """The specific request that results when the driver chooses `cidr`."""
        common = {each.name: getattr(self, each.name) for each in fields(SubnetRequest)}
        gateway = str(netaddr.IPNetwork(cidr).network + 1) if self.with_gateway else None
        return SpecificSubnetRequest(**common, cidr=cidr, gateway_ip=gateway)


def place_in_pool(
    request: SubnetRequest, pool: SubnetPool | None, taken: Iterable[str]
) -> SpecificSubnetRequest:
    """Choose or validate the request's CIDR in a subnet pool, where the CIDRs `taken` are in use.

    Like Neutron, it carves from the smallest free block that fits, to keep large ones whole.
    """
    if pool:
        request = replace(request, subnetpool_id=pool.id)
    if isinstance(request, SpecificSubnetRequest):
        if pool and request.network not in pool.free_prefixes(taken):
            raise errors.PrefixUnavailable(request.subnet_id, request.cidr, pool.id)
        return request
    if not isinstance(request, AnySubnetRequest) or pool is None:
        problem = "without a subnet pool, a request must name its CIDR"
        raise errors.InvalidSubnetRequest(request.subnet_id, problem)
    length = request.prefix_length
    blocks = pool.free_prefixes([*taken, *request.taken]).iter_cidrs()
    fitting = [b for b in blocks if b.prefixlen <= length <= (32 if b.version == 4 else 128)]
    if not fitting:
        raise errors.PrefixUnavailable(request.subnet_id, f"/{length}", pool.id)
    return request.at(f"{max(fitting, key=lambda block: block.prefixlen).network}/{length}")


@functools.lru_cache(maxsize=4096)  # Each allocation checks its subnet's pools anew.
def _number(address: str) -> int:
    return int(netaddr.IPAddress(address))


def _reserved(network: netaddr.IPNetwork) -> tuple[int, ...]:
    """IPv4's network and broadcast addresses. A /31 or a /32 has neither (RFC 3021)."""
    return (network.first, network.last) if network.version == 4 and network.size > 2 else ()


def _default_range(network: netaddr.IPNetwork) -> tuple[int, int]:
    if _reserved(network):
        return network.first + 1, network.last - 1
    if network.version == 6 and network.size > 1:
        return network.first + 1, network.last
    return network.first, network.last
