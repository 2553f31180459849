"""The reservations and leases that one server holds in one of our subnets."""

from collections.abc import Iterator, Mapping

from ...model.sharded_map import TrackedMap
from ..api.server import Server
from ..api.traits import configured_at, traits_of
from ..api.transport import Json
from ..api.trial import IN_MEMORY
from ..encoding.records import Identifier, Reservation, mark_of
from . import leases


class Hosts:
    def __init__(self, server: Server, subnet_id: int) -> None:
        self.server = server
        self.subnet_id = subnet_id
        self.ours: TrackedMap[Identifier, Reservation] = TrackedMap()
        #: The operator's reservations.
        self.theirs: dict[Identifier, Reservation] = {}
        #: For each of ours: by digest, why options are left out.
        self.refused_options: dict[Identifier, Mapping[str, str]] = {}
        #: Reservations that Kea does not take, and why. They are not tried again.
        self.refused: dict[Identifier, tuple[Reservation, str]] = {}
        #: By address. Guests change leases, so this is set only during the pass that has read them.
        self.leases: dict[str, Json] | None = None
        #: Between the two steps that take some of a port's addresses: those that stay, in order.
        self.staying: dict[Identifier, tuple[str, ...]] = {}
        #: The server's own order of several addresses. `ours` soon has that of the plan.
        self.orders: dict[Identifier, tuple[str, ...]] = {}

    @property
    def is_fresh(self) -> bool:
        """Whether this pass has read the subnet, so that nothing we know of it is old."""
        return self.leases is not None

    def read(self) -> None:
        found = self.server.read("reservation-get-all", {"subnet-id": self.subnet_id, **IN_MEMORY})
        for body in found.get("hosts", ()):
            each = Reservation.from_json(body)
            (self.ours if each.port_id else self.theirs)[each.identifier] = each
            if each.order:
                self.orders[each.identifier] = each.order
            if refusals := mark_of(body).get("refused"):
                self.refused_options[each.identifier] = refusals
        self.read_leases()

    def read_leases(self) -> None:
        found = self.server.read("lease{}-get-all", {"subnets": [self.subnet_id]})
        self.leases = {lease["ip-address"]: lease for lease in found.get("leases", ())}

    def is_taken_by_the_operator(self, new: Reservation) -> bool:
        return any(
            key == new.identifier or {*each.addresses} & {*new.addresses}
            for key, each in self.theirs.items()
        )

    def is_blocked(self, reservation: Reservation) -> bool:
        return bool(leases.blocked(self.leases or {}, [reservation], self.ours))

    def leased_under_old_keys(self) -> Iterator[str]:
        """Once flex_id comes or goes, a DHCPv6 guest's own lease is in its way.

        Without option 79 a plain DUID is still right. That guest loses nothing if the lease of its
        first address goes, since Kea gives it the same again.
        """
        if not self.leases or self.server.version == 4:
            return
        since = configured_at(self.server)
        for key, each in self.ours.items():
            for address in self.orders.get(key, each.addresses)[:1]:
                lease = self.leases.get(address)
                if not lease or lease.get("cltt", since + 1) > since:
                    continue
                if not leases.surely_matches(lease, traits_of(self.server).keys_by_mac):
                    yield address
