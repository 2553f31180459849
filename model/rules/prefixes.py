"""Comparing prefixes, for a back end that has one address space for all its networks."""

import functools
from collections.abc import Collection

import netaddr

#: What Neutron gives a subnet until a prefix is delegated to it.
UNDELEGATED = "::/64"


def overlap(one: str, other: str) -> bool:
    """Whether the two are equal, or one is inside the other."""
    (version, first, last), (other_version, other_first, other_last) = _span(one), _span(other)
    return version == other_version and first <= other_last and other_first <= last


def is_allowed(cidr: str, allowed_prefixes: Collection[str]) -> bool:
    """With no allowed prefixes, any is."""
    inner = netaddr.IPNetwork(cidr) if allowed_prefixes else None
    return inner is None or any(inner in netaddr.IPNetwork(outer) for outer in allowed_prefixes)


@functools.lru_cache(maxsize=32768)  # Each new subnet is compared with all the others.
def _span(cidr: str) -> tuple[int, int, int]:
    network = netaddr.IPNetwork(cidr)
    return network.version, network.first, network.last
