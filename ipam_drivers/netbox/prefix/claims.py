"""Prefix claims: the driver's record of a subnet, kept in a custom field of its NetBox prefix.

A prefix claim holds all that the driver knows of the subnet. It is stored in NetBox so that
neutron-server and the agent see the same data, even if they use different databases.

The field holds one JSON object, or a list of them while several clouds with one deployment id
share the prefix.
"""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

from ....model.cloud_id import CloudId
from ...errors import InvalidSubnetRequest, IPAMRefused
from ...subnet_requests import SpecificSubnetRequest
from .. import marks
from ..api.client import Kind, Record
from ..mapping import DELEGATION_POOL
from ..marks import Cloud
from .ranges import Layout

#: The prefix fields that we request from NetBox.
PREFIX_FIELDS = "prefix,vrf,status,tags,custom_fields,description,tenant,vlan"
#: An agent that loses its database at each start has a new id each time.
_MOST_FOLLOWERS = 16


@dataclass(frozen=True)
class Claim:
    details: SpecificSubnetRequest
    allocated_at: float
    #: None until the subnet's IP ranges and gateway record have been created.
    layout: Layout | None = None
    #: As `Draft.written`, for the prefix.
    written: dict[str, str] = field(default_factory=dict, compare=False)
    #: Whether the subnet has had another CIDR.
    has_moved: bool = False
    #: The cloud's id. An older release wrote none.
    stamp: str = ""
    #: The local ids of other agents whose Neutron has confirmed the subnet. They are added beside
    #: the stamp, or processes with different databases would keep replacing it.
    followers: tuple[str, ...] = ()
    #: Whether the subnet's addresses, ranges and VRF have been given the stamp too.
    are_records_stamped: bool = False

    @property
    def may_hold_outside(self) -> bool:
        """Whether it may hold addresses outside its CIDR. Older claims lack `has_moved`."""
        return self.has_moved or self.details.subnetpool_id == DELEGATION_POOL

    def is_stamped(self, cloud: Cloud) -> bool:
        return cloud.id.owns(self.stamp) or cloud.id.value in self.followers

    def is_listed(self, cloud: Cloud) -> bool:
        """Whether it counts as ours even before Neutron confirms the subnet."""
        return self.is_stamped(cloud) or (not self.stamp and cloud.id.may_adopt(None))

    def confirmed(self, cloud: Cloud, *, is_provider: bool = False) -> Self:
        """The claim, once our Neutron is known to have the subnet."""
        claim, ours = self, cloud.id
        if is_provider:
            claim = replace(claim, details=replace(claim.details, provider=True))
        if claim.is_stamped(cloud):
            return claim
        if ours.is_local and claim.stamp:
            return claim._followed_by(ours.value)
        if CloudId(claim.stamp).is_local:
            claim = claim._followed_by(claim.stamp)
        return replace(claim, stamp=ours.value, are_records_stamped=False)

    def as_json(self) -> Record:
        return dataclasses.asdict(self)

    @classmethod
    def on(cls, cloud: Cloud, prefix: Record, subnet_id: str) -> Self | None:
        """The subnet's claim on the prefix, unless it is under an id that we may not adopt."""
        found = [c for c in cls.usable_on(cloud, prefix) if c.details.subnet_id == subnet_id]
        return max(found, key=lambda claim: claim.is_stamped(cloud), default=None)

    @classmethod
    def usable_on(cls, cloud: Cloud, prefix: Record) -> list[Self]:
        """Each of them is ours if our Neutron has its subnet."""
        return [claim for claim in cls.all_on(cloud, prefix) if cloud.id.may_adopt(claim.stamp)]

    @classmethod
    def listed_on(cls, cloud: Cloud, prefix: Record) -> list[Self]:
        return [claim for claim in cls.all_on(cloud, prefix) if claim.is_listed(cloud)]

    @classmethod
    def all_on(cls, cloud: Cloud, prefix: Record) -> list[Self]:
        """Those of every cloud that has our deployment id."""
        try:
            return list(map(cls._parse, _entries(marks.value_of(prefix, cloud.claim_field))))
        except (ValueError, TypeError, KeyError, InvalidSubnetRequest):
            raise IPAMRefused(  # An API user may read this, so it has no CIDR.
                f"{cloud.claim_field} of NetBox's prefix #{prefix['id']} is damaged: "
                "clear it, and run neutron-nsx-manage ipam-sync"
            ) from None

    @classmethod
    def _parse(cls, stored: Record) -> Self:
        details, layout = SpecificSubnetRequest(**stored["details"]), stored["layout"]
        return cls(
            details,
            float(stored["allocated_at"]),
            layout and Layout(tuple(layout["range_ids"]), layout["has_gaps"]),
            dict(stored.get("written", {})),
            bool(stored.get("has_moved")),
            str(stored.get("stamp", "")),
            tuple(stored.get("followers", ())),
            bool(stored.get("are_records_stamped")),
        )

    def _followed_by(self, local_id: str) -> Self:
        return replace(self, followers=(*self.followers, local_id)[-_MOST_FOLLOWERS:])


@dataclass(frozen=True)
class ClaimedPrefix:
    prefix: Record
    claim: Claim

    @property
    def vrf_id(self) -> int | None:
        return marks.vrf_id_of(self.prefix)


def of_subnet(cloud: Cloud, subnet_id: str) -> list[ClaimedPrefix]:
    """The subnet's prefixes, oldest first. Two exist only briefly, in a race or a CIDR change."""
    return [c for c in mentioning(cloud, subnet_id) if c.claim.details.subnet_id == subnet_id]


def mentioning(cloud: Cloud, text: str) -> list[ClaimedPrefix]:
    """The usable claims on the prefixes whose field contains `text`. It may return extra ones."""
    prefixes = cloud.client.find(
        Kind.PREFIX, PREFIX_FIELDS, **{f"cf_{cloud.claim_field}__ic": text}
    )
    return [
        ClaimedPrefix(prefix, claim)
        for prefix in prefixes
        for claim in sorted(Claim.usable_on(cloud, prefix), key=lambda c: not c.is_stamped(cloud))
    ]


def every(cloud: Cloud) -> list[ClaimedPrefix]:
    """Some may be another cloud's: see `Claim.is_listed`."""
    return mentioning(cloud, "subnet_id")


def field_with(cloud: Cloud, prefix: Record, subnet_id: str, claim: Claim | None) -> str | None:
    """The prefix's field, with the subnet's claim added, replaced or removed."""
    entries = _entries(marks.value_of(prefix, cloud.claim_field))
    if present := Claim.on(cloud, prefix, subnet_id):
        del entries[Claim.all_on(cloud, prefix).index(present)]
    return as_text(entries + ([claim.as_json()] if claim else []))


def as_text(entries: list[Record]) -> str | None:
    return json.dumps(entries if len(entries) > 1 else entries[0]) if entries else None


def owns_prefix(cloud: Cloud, prefix: Record, claim: Claim) -> bool:
    """Whether the prefix itself is ours to describe and delete, and not only our claim on it."""
    if not cloud.has_tag(prefix):
        return False
    fields, stamp = prefix["custom_fields"], marks.stamp_of(prefix)
    made_for = fields.get(marks.SUBNET) or fields.get(marks.SUBNET_POOL)
    if made_for and made_for in (claim.details.subnet_id, claim.details.subnetpool_id):
        return cloud.may_adopt(prefix)
    return stamp in (cloud.id.value, claim.stamp, *claim.followers) if stamp else not made_for


def is_claimed(prefix: Record) -> bool:
    return any(claimants(prefix))


def claimants(prefix: Record) -> Iterator[tuple[str, str]]:
    """The deployment id and the stamp of each cloud that uses a prefix."""
    for name, text in prefix["custom_fields"].items():
        if text and name.startswith(marks.CLAIM_STEM):
            stamps = [""]
            with contextlib.suppress(ValueError, AttributeError):  # Its cloud reports the damage.
                stamps = [entry.get("stamp", "") for entry in _entries(text)]
            yield from ((name.removeprefix(marks.CLAIM_STEM), stamp) for stamp in stamps)


def _entries(text: str | None) -> list[Record]:
    stored = json.loads(text) if text else []
    return stored if isinstance(stored, list) else [stored]
