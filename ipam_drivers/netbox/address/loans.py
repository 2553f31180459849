"""People's address records that ports use: redeemed reservations, and adopted records.

Such a record is borrowed. It gains our custom fields but not our tag, and it is never deleted.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from ...address_requests import Owner
from ...foreign import Bearing
from .. import marks
from ..api.client import BATCH, Kind, Record
from ..mapping import project_key, projects_in
from ..marks import Cloud
from ..refusals import Omitted, logging_a_refusal, rewrite
from .address_drafts import AddressDraft
from .address_records import (
    ADDRESS_FIELDS,
    address_of,
    allocation_of,
    is_borrowed,
    is_ours,
    key_of,
    name_of,
)


def records_at(
    cloud: Cloud, vrf_id: int | None, addresses: Collection[str]
) -> dict[str, list[Record]]:
    """Anyone's records of these addresses. Only anycast and virtual addresses have several."""
    found: dict[str, list[Record]] = {}
    listed = list(addresses)
    for start in range(0, len(listed), BATCH):
        found |= records_in(cloud, vrf_id, address=listed[start : start + BATCH])
    return {address: found[address] for address in listed if address in found}


def records_in(cloud: Cloud, vrf_id: int | None, **filters: object) -> dict[str, list[Record]]:
    found, fields = defaultdict(list), f"{ADDRESS_FIELDS},assigned_object"
    for record in cloud.client.find(Kind.ADDRESS, fields, vrf_id=vrf_id, **filters):
        if marks.vrf_id_of(record) == vrf_id:
            found[address_of(record)].append(record)
    return dict(found)


def bearing_on(owner: Owner, records: Sequence[Record]) -> Bearing:
    """What the records of one address mean for a port that wants it."""
    record = records[0]
    is_a_clouds = any(tag["slug"].startswith(marks.tag_of("")) for tag in record["tags"])
    if len(records) > 1 or is_a_clouds or (is_borrowed(record) and key_of(record)):
        return Bearing.BLOCKING
    if not is_reserved(record):
        return Bearing.ADOPTABLE
    return Bearing.REDEEMABLE if _is_reserved_for(owner, record) else Bearing.BLOCKING


def is_reserved(record: Record) -> bool:
    return bool(record["custom_fields"].get(marks.RESERVED_FOR))


def may_pass_to(owner: Owner, record: Record) -> bool:
    """Whether a record that a port holds may be given this owner."""
    is_same_port = allocation_of(record).owner.port_id == owner.port_id
    return is_same_port or is_open_to(owner, record)


def is_open_to(owner: Owner, record: Record) -> bool:
    """Whether one of our records, borrowed or not, may go to a port that does not hold it."""
    return not (is_borrowed(record) or is_reserved(record)) or _is_reserved_for(owner, record)


def give_back(cloud: Cloud, record: Record, *, for_good: bool = False) -> None:
    """End a port's hold without deleting the record. One of our own becomes a reservation."""

    def plan(present: Record, omitted: Omitted) -> Record:
        if not is_ours(cloud, present) or key_of(present) != key_of(record):
            return {}
        draft = AddressDraft(cloud, present, omitted)
        draft.give_back(for_good=for_good)
        untagging = {"remove_tags": [{"slug": cloud.tag}]} if cloud.owns(present) else {}
        return draft.changes() | untagging

    def unlink(outside: Record, omitted: Omitted) -> Record:
        """Deleting the record would have cleared the links of floating IPs to it."""
        draft = AddressDraft(cloud, outside, omitted)
        if is_ours(cloud, outside) and draft["nat_inside"] == record["id"]:
            draft.offer("nat_inside", None)
        return draft.changes()

    with logging_a_refusal(name_of(record)):  # It stays held, and `ipam-sync` lists it.
        for outside in rewrite(cloud.client, Kind.ADDRESS, record["id"], plan)["nat_outside"]:
            rewrite(cloud.client, Kind.ADDRESS, outside["id"], unlink)


def _is_reserved_for(owner: Owner, record: Record) -> bool:
    reserved_for = record["custom_fields"].get(marks.RESERVED_FOR)
    return project_key(owner.project_id) in projects_in(reserved_for)
