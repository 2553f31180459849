"""Giving the cloud's id to a subnet that Neutron has confirmed, and to its records."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import replace

from ..errors import IPAMRefused
from . import marks
from .address import addresses
from .api.client import BATCH, Kind, Record
from .api.transport import Rejected
from .marks import Cloud
from .prefix import prefixes, vrfs
from .prefix.claims import Claim, ClaimedPrefix
from .refusals import Omitted, logging_a_refusal, rewrite


def on_claim(cloud: Cloud, claimed: ClaimedPrefix, *, is_provider: bool = False) -> ClaimedPrefix:
    """The cheap half, which is enough to keep other clouds away from the subnet."""
    return _changed(cloud, claimed, lambda claim: claim.confirmed(cloud, is_provider=is_provider))


def on_records(cloud: Cloud, claimed: ClaimedPrefix) -> ClaimedPrefix:
    claim, details = claimed.claim, claimed.claim.details
    if claim.are_records_stamped or not claim.stamp:
        return claimed
    marks.value_of(claimed.prefix, marks.CLOUD)  # Without the field, every stamp would be refused.
    cloud, pool_id = cloud.stamping_as(claim.stamp), details.subnetpool_id
    _stamp(cloud, Kind.ADDRESS, addresses.of_subnet(cloud, details.subnet_id))
    if pool_id:
        _stamp(cloud, Kind.PREFIX, cloud.find_own(Kind.PREFIX, marks.SUBNET_POOL, pool_id))
    # Older accounts may not change these. They are only ever deleted along with a subnet.
    with contextlib.suppress(IPAMRefused):
        _stamp(cloud, Kind.RANGE, cloud.find_own(Kind.RANGE, marks.SUBNET, details.subnet_id))
        _stamp(cloud, Kind.VRF, vrfs.own(cloud, claimed.vrf_id))
    return _changed(cloud, claimed, lambda present: replace(present, are_records_stamped=True))


def _changed(
    cloud: Cloud, claimed: ClaimedPrefix, change: Callable[[Claim], Claim]
) -> ClaimedPrefix:
    subnet_id = claimed.claim.details.subnet_id

    def plan(prefix: Record, omitted: Omitted) -> Record:
        claim = Claim.on(cloud, prefix, subnet_id)
        return prefixes.changes_for(cloud, prefix, change(claim)) if claim else {}

    if change(claimed.claim).as_json() != claimed.claim.as_json():
        with logging_a_refusal(prefixes.name_of(claimed.prefix)):
            prefix = rewrite(cloud.client, Kind.PREFIX, claimed.prefix["id"], plan)
            return ClaimedPrefix(prefix, Claim.on(cloud, prefix, subnet_id) or claimed.claim)
    return claimed


def _stamp(cloud: Cloud, kind: Kind, records: Iterable[Record]) -> None:
    due = [record["id"] for record in records if marks.stamp_of(record) != cloud.stamp]
    body = {"custom_fields": {marks.CLOUD: cloud.stamp}}
    for start in range(0, len(due), BATCH):
        batch = due[start : start + BATCH]
        try:
            cloud.client.change_all(kind, batch, body)
        except Rejected:  # One of them is gone, or breaks a later rule.
            for record_id in batch:
                with contextlib.suppress(Rejected):
                    cloud.client.change(kind, record_id, body)
