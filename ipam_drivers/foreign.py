"""What other users of a shared store have recorded where Neutron's subnets are to go."""

import enum
from dataclasses import dataclass, field

from .subnet_requests import SpecificSubnetRequest


class Bearing(enum.Enum):
    """What a foreign record means for Neutron's subnet or address."""

    #: `allocate_subnet` uses the record.
    SHARED = enum.auto()
    #: `allocate` uses the record, which is reserved for that project.
    REDEEMABLE = enum.auto()
    #: `allocate` fails, and `adopt_addresses` would succeed.
    ADOPTABLE = enum.auto()
    #: Nothing succeeds while the record is there.
    BLOCKING = enum.auto()
    #: No port wants the address.
    UNRELATED = enum.auto()


@dataclass(frozen=True)
class ForeignRecord:
    #: None if it concerns the subnet itself. An unrelated record may have a range instead.
    ip_address: str | None
    #: Enough for a person to find it.
    name: str
    bearing: Bearing


@dataclass
class PlannedSubnets:
    """What a dry run would have done by now."""

    added: list[SpecificSubnetRequest] = field(default_factory=list)
    removed_ids: set[str] = field(default_factory=set)
