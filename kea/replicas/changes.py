"""The changes that one server may need for one network. Each prints as the fault behind it."""

from dataclasses import dataclass

from ..api.transport import Json
from ..encoding.records import KeaSubnet, Reservation


@dataclass(frozen=True, slots=True)
class AddSubnet:
    subnet_id: str
    subnet: KeaSubnet

    def __str__(self) -> str:
        return f"subnet {self.subnet.cidr} is missing"


@dataclass(frozen=True, slots=True)
class UpdateSubnet:
    subnet_id: str
    subnet: KeaSubnet

    def __str__(self) -> str:
        return f"subnet {self.subnet.cidr} differs"


@dataclass(frozen=True, slots=True)
class MoveSubnet:
    """To another shared network, as when a network becomes a routed one. Its reservations stay."""

    subnet_id: str
    subnet: KeaSubnet

    def __str__(self) -> str:
        return f"subnet {self.subnet.cidr} is in the wrong shared network"


@dataclass(frozen=True, slots=True)
class DeleteSubnet:
    subnet_id: str
    cidr: str

    def __str__(self) -> str:
        return f"subnet {self.cidr} is left over"


@dataclass(frozen=True, slots=True)
class DeleteLink:
    name: str

    def __str__(self) -> str:
        return f"shared network {self.name} is left over"


@dataclass(frozen=True, slots=True)
class PutClass:
    name: str
    body: Json
    is_held: bool = False

    def __str__(self) -> str:
        return f"class {self.name} {'differs' if self.is_held else 'is missing'}"


@dataclass(frozen=True, slots=True)
class DeleteClass:
    name: str

    def __str__(self) -> str:
        return f"class {self.name} is left over"


@dataclass(frozen=True, slots=True)
class PutReservation:
    subnet_id: str
    wanted: Reservation
    held: Reservation | None

    def __str__(self) -> str:
        state = "differs" if self.held else "is missing"
        return f"the reservation of port {self.wanted.port_id} {state}"


@dataclass(frozen=True, slots=True)
class DeleteReservation:
    subnet_id: str
    held: Reservation
    #: What a later change puts in its place, under the same identifier.
    successor: Reservation | None

    def __str__(self) -> str:
        return f"a reservation of port {self.held.port_id} is left over"


@dataclass(frozen=True, slots=True)
class DeleteLease:
    subnet_id: str
    address: str
    fault: str = "is left over"

    def __str__(self) -> str:
        return f"the lease of {self.address} {self.fault}"


@dataclass(frozen=True, slots=True)
class FreeAddress:
    """Replace any lease on the address with one for this reservation's client."""

    subnet_id: str
    address: str
    reservation: Reservation

    def __str__(self) -> str:
        return f"the lease of {self.address} is declined, or another's"


Change = (
    AddSubnet
    | UpdateSubnet
    | MoveSubnet
    | DeleteSubnet
    | DeleteLink
    | PutClass
    | DeleteClass
    | PutReservation
    | DeleteReservation
    | DeleteLease
    | FreeAddress
)
