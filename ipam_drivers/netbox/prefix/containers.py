"""Container prefixes that show a subnet pool to NetBox's users. Allocation does not need them."""

import netaddr

from ...subnet_requests import SubnetPool
from .. import marks, notes
from ..api.client import BATCH, Kind, Record, plain
from ..api.races import until_settled
from ..marks import Cloud
from . import claims
from .claims import PREFIX_FIELDS


def ensure(cloud: Cloud, vrf_id: int | None, pool: SubnetPool) -> None:
    cidrs = [cidr for cidr in pool.prefixes if not cidr.endswith("/0")]  # NetBox refuses a /0.
    for start in range(0, len(cidrs), BATCH):  # One query for all would be too long.
        _ensure(cloud, vrf_id, pool.id, cidrs[start : start + BATCH])
    current = set(map(netaddr.IPNetwork, cidrs))

    def delete_former() -> None:
        found = _unclaimed(cloud, pool.id)
        _delete(cloud, [p for p in found if netaddr.IPNetwork(p["prefix"]) not in current])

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
        cloud.client.delete(Kind.PREFIX, [p for p in doubles if _is_unclaimed(cloud, p, pool_id)])

    until_settled(step)


def delete_if_unused(cloud: Cloud, pool_id: str) -> None:
    """Delete the containers with the pool's last subnet: no driver is told of pool deletions."""

    def step() -> None:
        if (containers := _unclaimed(cloud, pool_id)) and not claims.mentioning(cloud, pool_id):
            _delete(cloud, containers)

    until_settled(step)


def _unclaimed(cloud: Cloud, pool_id: str) -> list[Record]:
    fields = f"prefix,{notes.fields_of(Kind.PREFIX)}"
    found = cloud.find_own(Kind.PREFIX, marks.SUBNET_POOL, pool_id, fields)
    return [prefix for prefix in found if _is_unclaimed(cloud, prefix, pool_id)]


def _is_unclaimed(cloud: Cloud, prefix: Record, pool_id: str) -> bool:
    return pool_of(cloud, prefix) == pool_id and not claims.is_claimed(prefix)


def _delete(cloud: Cloud, containers: list[Record]) -> None:
    def own_fields(prefix: Record) -> list[str]:
        description = description_of(prefix["custom_fields"][marks.SUBNET_POOL])
        made = {"status": "container", "description": description}
        return [name for name, value in made.items() if plain(prefix[name]) == value]

    notes.delete_unless_noted(cloud, Kind.PREFIX, containers, own_fields)
