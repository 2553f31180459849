"""Prefix claims: the driver's record of a subnet, kept in a custom field of its NetBox prefix.

A prefix claim holds all that the driver knows of the subnet. It is stored in NetBox so that
neutron-server and the agent see the same data, even if they use different databases.
"""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Self

from ..errors import InvalidSubnetRequest, IPAMRefused
from ..subnet_requests import SpecificSubnetRequest
from . import marks
from .client import Kind, Record
from .mapping import DELEGATION_POOL
from .marks import Cloud
from .ranges import Layout

#: The prefix fields that we request from NetBox.
PREFIX_FIELDS = "prefix,vrf,status,tags,custom_fields,description,tenant,vlan"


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

    @property
    def may_hold_outside(self) -> bool:
        """Whether it may hold addresses outside its CIDR. Older claims lack `has_moved`."""
        return self.has_moved or self.details.subnetpool_id == DELEGATION_POOL

    def as_text(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def on(cls, cloud: Cloud, prefix: Record) -> Self | None:
        text = marks.value_of(prefix, cloud.claim_field)
        if not text:
            return None
        try:
            stored = json.loads(text)
            details, layout = SpecificSubnetRequest(**stored["details"]), stored["layout"]
            layout = layout and Layout(tuple(layout["range_ids"]), layout["has_gaps"])
            written, has_moved = dict(stored.get("written", {})), bool(stored.get("has_moved"))
            return cls(details, float(stored["allocated_at"]), layout, written, has_moved)
        except (ValueError, TypeError, KeyError, InvalidSubnetRequest):
            raise IPAMRefused(
                f"{cloud.claim_field} of NetBox's prefix {prefix['prefix']} is damaged: "
                "clear it, and run neutron-nsx-manage ipam-sync"
            ) from None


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
    """The prefixes whose claim by this cloud contains `text`. It may return extra ones."""
    prefixes = cloud.client.find(
        Kind.PREFIX, PREFIX_FIELDS, **{f"cf_{cloud.claim_field}__ic": text}
    )
    return [ClaimedPrefix(p, claim) for p in prefixes if (claim := Claim.on(cloud, p))]


def every(cloud: Cloud) -> list[ClaimedPrefix]:
    return mentioning(cloud, "subnet_id")


def claimants(prefix: Record) -> list[str]:
    """The deployment ids of the clouds that use a prefix."""
    return [
        name.removeprefix(marks.CLAIM_STEM)
        for name, value in prefix["custom_fields"].items()
        if value and name.startswith(marks.CLAIM_STEM)
    ]
