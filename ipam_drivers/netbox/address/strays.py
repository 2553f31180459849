"""Addresses that have outlived their subnet's prefix.

A person may delete the prefix, or a request that timed out may land after the subnet's removal.
"""

from collections import defaultdict

from .. import marks
from ..api.client import Kind
from ..api.races import until_settled
from ..marks import Cloud
from ..prefix import claims, ranges, vrfs
from . import addresses
from .address_records import address_of, is_ours


def find(cloud: Cloud, *, are_stamped: bool) -> dict[str, list[str]]:
    """Those of the subnets whose every address has our stamp, or those of the other subnets."""
    by_subnet, unstamped = defaultdict(list), set()
    # Read addresses first. A new subnet gets its prefix claim before any address, so it is never
    # mistaken for a deleted one.
    with_subnet = {f"cf_{marks.SUBNET}__empty": "false"}
    for record in cloud.client.find(Kind.ADDRESS, "address,tags,custom_fields", **with_subnet):
        subnet_id, stamp = marks.value_of(record, marks.SUBNET), marks.stamp_of(record)
        if subnet_id and is_ours(cloud, record) and (not stamp or cloud.id.owns(stamp)):
            by_subnet[subnet_id].append(address_of(record))
            unstamped |= set() if cloud.id.owns(stamp) else {subnet_id}
    for claimed in claims.every(cloud):
        by_subnet.pop(claimed.claim.details.subnet_id, None)
    return {key: found for key, found in by_subnet.items() if (key in unstamped) != are_stamped}


def remove(cloud: Cloud, subnet_id: str) -> None:
    records = list(addresses.of_subnet(cloud, subnet_id))
    if claims.of_subnet(cloud, subnet_id):
        return
    clear(cloud, subnet_id, None)
    for vrf_id in set(map(marks.vrf_id_of, records)):
        vrfs.delete_if_unused(cloud, vrf_id)


def clear(cloud: Cloud, subnet_id: str, prefix_id: int | None) -> None:
    """Remove a subnet's ranges and addresses, whether or not its prefix is there."""

    def remove_addresses() -> None:
        found = list(addresses.of_subnet(cloud, subnet_id, addresses.FIELDS_FOR_REMOVAL))
        addresses.remove(cloud, found, prefix_id, for_good=True)

    until_settled(lambda: ranges.remove(cloud, subnet_id, prefix_id))
    until_settled(remove_addresses)
