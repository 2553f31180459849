"""Addresses that have outlived their subnet's prefix.

A person may delete the prefix, or a request that timed out may land after the subnet's removal.
"""

from collections import defaultdict

from . import claims, marks, vrfs
from .addresses import address_of
from .client import Kind
from .marks import Cloud


def find(cloud: Cloud) -> dict[str, list[str]]:
    by_subnet = defaultdict(list)
    # Read addresses first. A new subnet gets its prefix claim before any address, so it is never
    # mistaken for a deleted one.
    for record in cloud.client.find(Kind.ADDRESS, "address,tags,custom_fields", tag=cloud.tag):
        if cloud.owns(record) and (subnet_id := marks.value_of(record, marks.SUBNET)):
            by_subnet[subnet_id].append(address_of(record))
    for claimed in claims.every(cloud):
        by_subnet.pop(claimed.claim.details.subnet_id, None)
    return dict(by_subnet)


def remove(cloud: Cloud, subnet_id: str) -> None:
    records = list(cloud.find_own(Kind.ADDRESS, marks.SUBNET, subnet_id, "vrf"))
    if claims.of_subnet(cloud, subnet_id):
        return
    cloud.delete_own(Kind.RANGE, marks.SUBNET, subnet_id)
    cloud.delete_own(Kind.ADDRESS, marks.SUBNET, subnet_id)
    for vrf_id in set(map(marks.vrf_id_of, records)):
        vrfs.delete_if_unused(cloud, vrf_id)
