"""Repairing subnets that an earlier release recorded with tenant-typed, upper-case ids."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace

from ...model.messages.fields import canonical_id
from ..contract import IPAMDriver
from ..errors import SubnetNotFound
from ..subnet_requests import SpecificSubnetRequest


def misspelt(subnets: Iterable[SpecificSubnetRequest]) -> list[SpecificSubnetRequest]:
    return [details for details in subnets if details != _canonical(details)]


def respell(driver: IPAMDriver, subnet_id: str) -> None:
    """Canonicalise the subnet's ids, keeping its addresses.

    Until this is done, a search by network may miss the subnet.
    """
    with contextlib.suppress(SubnetNotFound):
        driver.update_subnet(_canonical(driver.get_subnet(subnet_id).details))


def _canonical(details: SpecificSubnetRequest) -> SpecificSubnetRequest:
    # The server generates the subnet's id, so that one is always canonical.
    given = details.network_id, details.subnetpool_id, details.address_scope_id
    network_id, pool_id, scope_id = folded = tuple(key and canonical_id(key) for key in given)
    if folded == given:
        return details
    return replace(
        details, network_id=network_id or "", subnetpool_id=pool_id, address_scope_id=scope_id
    )
