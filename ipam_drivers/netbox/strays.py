"""Addresses that have outlived their subnet's prefix.

A person may delete the prefix, or a request that timed out may land after the subnet's removal.
"""

from collections import defaultdict

from . import addresses, claims, marks, vrfs
from .address_records import address_of, is_ours
from .client import Kind
from .marks import Cloud
from .races import until_settled


def find(cloud: Cloud) -> dict[str, list[str]]:
    by_subnet = defaultdict(list)
    # Read addresses first. A new subnet gets its prefix claim before any address, so it is never
    # mistaken for a deleted one.
    with_subnet = {f"cf_{marks.SUBNET}__empty": "false"}
    for record in cloud.client.find(Kind.ADDRESS, "address,tags,custom_fields", **with_subnet):
        if (subnet_id := marks.value_of(record, marks.SUBNET)) and is_ours(cloud, record):
            by_subnet[subnet_id].append(address_of(record))
    for claimed in claims.every(cloud):
        by_subnet.pop(claimed.claim.details.subnet_id, None)
    return dict(by_subnet)


def remove(cloud: Cloud, subnet_id: str) -> None:
    records = list(addresses.of_subnet(cloud, subnet_id))
    if claims.of_subnet(cloud, subnet_id):
        return
    clear(cloud, subnet_id)
    for vrf_id in set(map(marks.vrf_id_of, records)):
        vrfs.delete_if_unused(cloud, vrf_id)


def clear(cloud: Cloud, subnet_id: str) -> None:
    """Remove a subnet's ranges and addresses, whether or not its prefix is there."""
    cloud.delete_own(Kind.RANGE, marks.SUBNET, subnet_id)
    until_settled(
        lambda: addresses.remove(cloud, list(addresses.of_subnet(cloud, subnet_id)), for_good=True)
    )
