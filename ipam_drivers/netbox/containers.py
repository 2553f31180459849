"""Container prefixes that show a subnet pool to NetBox's users. Allocation does not need them."""

import netaddr

from ..subnet_requests import SubnetPool
from . import claims, marks
from .claims import PREFIX_FIELDS
from .client import BATCH, Kind, Record
from .marks import Cloud
from .races import until_settled


def ensure(cloud: Cloud, vrf_id: int | None, pool: SubnetPool) -> None:
    cidrs = [cidr for cidr in pool.prefixes if not cidr.endswith("/0")]  # NetBox refuses a /0.
    for start in range(0, len(cidrs), BATCH):  # One query for all would be too long.
        _ensure(cloud, vrf_id, pool.id, cidrs[start : start + BATCH])
    current = set(map(netaddr.IPNetwork, cidrs))

    def delete_former() -> None:
        found = cloud.find_own(Kind.PREFIX, marks.SUBNET_POOL, pool.id, "prefix")
        former = [prefix for prefix in found if netaddr.IPNetwork(prefix["prefix"]) not in current]
        cloud.client.delete(Kind.PREFIX, [p for p in former if _is_only_our_container(cloud, p)])

    until_settled(delete_former)


def pool_of(cloud: Cloud, prefix: Record) -> str | None:
    """The subnet pool for which we have made the prefix, if any."""
    return marks.value_of(prefix, marks.SUBNET_POOL) if cloud.owns(prefix) else None


def description_of(pool_id: str) -> str:
    return f"Neutron subnet pool {pool_id}"


def _ensure(cloud: Cloud, vrf_id: int | None, pool_id: str, cidrs: list[str]) -> None:
    def read() -> list[Record]:
        found = cloud.client.find(Kind.PREFIX, PREFIX_FIELDS, vrf_id=vrf_id, prefix=cidrs)
        return [prefix for prefix in found if marks.vrf_id_of(prefix) == vrf_id]

    def step() -> None:
        present = read()
        known = {netaddr.IPNetwork(prefix["prefix"]) for prefix in present}
        body = cloud.marked(
            {marks.SUBNET_POOL: pool_id},
            vrf=vrf_id,
            status="container",
            description=description_of(pool_id),
        )
        if missing := [cidr for cidr in cidrs if netaddr.IPNetwork(cidr) not in known]:
            cloud.client.create(Kind.PREFIX, [body | {"prefix": cidr} for cidr in missing])
            present = read()
        oldest = {prefix["prefix"]: prefix for prefix in reversed(present)}
        doubles = [prefix for prefix in present if prefix is not oldest[prefix["prefix"]]]
        cloud.client.delete(Kind.PREFIX, [p for p in doubles if _is_only_our_container(cloud, p)])

    until_settled(step)


def delete_if_unused(cloud: Cloud, pool_id: str) -> None:
    """Delete the containers with the pool's last subnet: no driver is told of pool deletions."""

    def step() -> None:
        found = cloud.find_own(Kind.PREFIX, marks.SUBNET_POOL, pool_id)
        containers = [prefix for prefix in found if _is_only_our_container(cloud, prefix)]
        if containers and not claims.mentioning(cloud, pool_id):
            cloud.client.delete(Kind.PREFIX, containers)

    until_settled(step)


def _is_only_our_container(cloud: Cloud, prefix: Record) -> bool:
    return bool(pool_of(cloud, prefix)) and not claims.claimants(prefix)
