"""What `ipam-sync` finds and reports."""

import enum
from dataclasses import dataclass, field
from typing import Literal

from ..address_requests import Owner
from ..labels import AddressLabels
from ..subnet_requests import SpecificSubnetRequest

#: A subnet's id, and an address or None for the subnet itself.
Subject = tuple[str, str | None]


class Action(enum.StrEnum):
    CREATE = "create"
    UPDATE = "update"
    REMOVE = "remove"
    ADOPT = "adopt"
    REDEEM = "redeem"
    MOVE = "move"
    LEAVE = "leave"
    LEAVE_UNLESS_ADOPTING = "leave (see --adopt)"
    LEAVE_UNLESS_CONFIRMED = "leave (see --confirm-deletions)"
    LEAVE_UNLESS_MOVING = "leave (see --move-misplaced)"


_REPAIRS = {"missing": Action.CREATE, "stale": Action.REMOVE}


@dataclass(frozen=True)
class Difference:
    """Two kinds are no fault: `outdated`, which no driver is told of, and a `foreign` record."""

    kind: Literal["missing", "stale", "conflicting", "outdated", "leftover", "foreign", "misplaced"]
    subnet_id: str
    #: None when it concerns the subnet itself.
    ip_address: str | None
    detail: str
    #: What Neutron has.
    wanted: Owner | SpecificSubnetRequest | None = field(default=None, compare=False)
    #: For what is missing, and for an address that another port holds.
    subnet: SpecificSubnetRequest | None = field(default=None, compare=False, repr=False)
    labels: AddressLabels | None = field(default=None, compare=False, repr=False)
    #: In place of the ordinary repair for its kind.
    instead: Action | None = field(default=None, compare=False)

    @property
    def subject(self) -> Subject:
        return self.subnet_id, self.ip_address

    @property
    def action(self) -> Action:
        return self.instead or _REPAIRS.get(self.kind, Action.UPDATE)

    @property
    def is_blocked(self) -> bool:
        return self.action.startswith(Action.LEAVE)


@dataclass(frozen=True)
class SyncResult:
    mended: list[Difference]
    left: list[Difference]
    #: Listed, but no fault: such as others' records inside the subnets that were missing.
    foreign: list[Difference] = field(default_factory=list)
