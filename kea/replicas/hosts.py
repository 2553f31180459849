"""Writing the reservations of one of our subnets to one server, and clearing their way."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from ...model.sharded_map import TrackedMap
from ..api.server import CommandRefused, Server
from ..api.traits import configured_at, traits_of
from ..api.transport import Json
from ..api.trial import IN_MEMORY, naming, why_refused
from ..encoding.records import Identifier, Reservation, mark_of
from . import leases

_STILL_RESERVED = "another port's reservation still has its address"


class Change(NamedTuple):
    description: str
    #: Returns False if Kea has refused, which is then reported as unserved.
    make: Callable[[], bool | None]


class Hosts:
    def __init__(self, server: Server, subnet_id: int) -> None:
        self._server = server
        self.subnet_id = subnet_id
        self.ours: TrackedMap[Identifier, Reservation] = TrackedMap()
        self._theirs: dict[Identifier, Reservation] = {}
        #: For each of ours: by digest, why options are left out.
        self.refused_options: dict[Identifier, Mapping[str, str]] = {}
        #: Reservations that Kea does not take, and why. They are not tried again.
        self.refused: dict[Identifier, tuple[Reservation, str]] = {}
        #: By address. Guests change leases, so this is set only during the pass that has read them.
        self.leases: dict[str, Json] | None = None
        #: Between the two steps that take some of a port's addresses: those that stay, in order.
        self._staying: dict[Identifier, tuple[str, ...]] = {}
        #: The server's own order of several addresses. `ours` soon has that of the plan.
        self._orders: dict[Identifier, tuple[str, ...]] = {}

    @property
    def is_fresh(self) -> bool:
        """Whether this pass has read the subnet, so that nothing we know of it is old."""
        return self.leases is not None

    def read(self) -> None:
        found = self._server.read("reservation-get-all", {"subnet-id": self.subnet_id, **IN_MEMORY})
        for body in found.get("hosts", ()):
            each = Reservation.from_json(body)
            (self.ours if each.port_id else self._theirs)[each.identifier] = each
            if each.order:
                self._orders[each.identifier] = each.order
            if refusals := mark_of(body).get("refused"):
                self.refused_options[each.identifier] = refusals
        self.read_leases()

    def read_leases(self) -> None:
        found = self._server.read("lease{}-get-all", {"subnets": [self.subnet_id]})
        self.leases = {lease["ip-address"]: lease for lease in found.get("leases", ())}

    def removals(self, wanted: Mapping[Identifier, Reservation]) -> Iterator[Change]:
        self._staying = {}
        for key in sorted(self.ours.stale(wanted)):
            held, new = self.ours[key], wanted.get(key)
            if new is None or not _keeps_its_addresses(held, new):
                text = f"a reservation of port {held.port_id} is left over"
                yield Change(text, functools.partial(self._delete, held, new))
        if self.leases:
            known = (*wanted.values(), *self.ours.values(), *self._theirs.values())
            reserved = {address for each in known for address in each.addresses}
            # Once its guest is known, Kea would take the address away from it.
            missing = (each for key, each in wanted.items() if key not in self.ours)
            new_ones = (each for each in missing if not self.is_taken_by_the_operator(each))
            in_the_way = {address for _, address in leases.blocked(self.leases, new_ones, wanted)}
            for address in sorted(self.leases.keys() - reserved | in_the_way):
                make = functools.partial(self.delete_lease, address)
                yield Change(f"the lease of {address} is left over", make)

    def additions(self, wanted: Mapping[Identifier, Reservation]) -> Iterator[Change]:
        self.refused = {key: why for key, why in self.refused.items() if wanted.get(key) == why[0]}
        holders = functools.cache(lambda: {a: e for e in self.ours.values() for a in e.addresses})
        for key in self.ours.missing(wanted):
            if key in self.refused:
                continue
            held, new = self.ours.get(key), wanted[key]
            if held and new.is_held_as(held, self.refused_options.get(key, {})):
                self.ours[key] = new
            elif self.is_taken_by_the_operator(new):
                self.refused[key] = new, "a reservation that is not ours has its MAC or its address"
            elif self.is_fresh and any(
                holders().get(address, new).port_id != new.port_id for address in new.addresses
            ):
                self.refused[key] = new, _STILL_RESERVED
            else:
                text = (
                    f"the reservation of port {new.port_id} {'differs' if held else 'is missing'}"
                )
                yield Change(text, functools.partial(self._write, new))
        current = (each for key, each in self.ours.items() if wanted.get(key) == each)
        for each, address in leases.blocked(self.leases or {}, current, wanted):
            make = functools.partial(self._free, each, address)
            yield Change(f"the lease of {address} is declined, or another's", make)
        for address in self._under_old_keys():
            make = functools.partial(self.delete_lease, address)
            yield Change(f"the lease of {address} may be under an earlier file's key", make)

    def delete_lease(self, address: str) -> None:
        self._server.write("lease{}-del", {"ip-address": address}, needs_saving=False)
        (self.leases or {}).pop(address, None)

    def is_taken_by_the_operator(self, new: Reservation) -> bool:
        return any(
            key == new.identifier or {*each.addresses} & {*new.addresses}
            for key, each in self._theirs.items()
        )

    def is_blocked(self, reservation: Reservation) -> bool:
        return bool(leases.blocked(self.leases or {}, [reservation], self.ours))

    def _under_old_keys(self) -> Iterator[str]:
        """Once flex_id comes or goes, a DHCPv6 guest's own lease is in its way.

        Without option 79 a plain DUID is still right. That guest loses nothing if the lease of its
        first address goes, since Kea gives it the same again.
        """
        if not self.leases or self._server.version == 4:
            return
        since = configured_at(self._server)
        for key, each in self.ours.items():
            for address in self._orders.get(key, each.addresses)[:1]:
                lease = self.leases.get(address)
                if not lease or lease.get("cltt", since + 1) > since:
                    continue
                if not leases.surely_matches(lease, traits_of(self._server).keys_by_mac):
                    yield address

    def _delete(self, held: Reservation, new: Reservation | None) -> None:
        key = held.identifier
        self._delete_reservation(key)
        del self.ours[key]
        self.refused_options.pop(key, None)
        had = self._orders.pop(key, held.addresses)
        if new and new.port_id == held.port_id:  # Its lease says which address the guest uses.
            self._staying[key] = tuple(address for address in had if address in new.addresses)
        for address in sorted({*had} - {*self._staying.get(key, ())}):
            self.delete_lease(address)

    def _write(self, new: Reservation) -> bool:
        key, held = new.identifier, self.ours.get(new.identifier)
        had = self._orders.get(key, held.addresses) if held else self._staying.pop(key, ())
        gained = sorted({*new.addresses} - {*had})
        to_free = [address for address in gained if not self._has_own_lease(key, address)]
        in_order = new.preferring([*leases.in_use(self.leases or {}, new.order), *had])
        can_seed = leases.can_seed(key, self._server.version)
        if not self.is_fresh:
            for address in gained:
                self._require_unreserved(new, address)
        if not can_seed:  # An audit cannot find a lease that an earlier subnet has left.
            for address in itertools.filterfalse(self._is_seeded, to_free):
                self.delete_lease(address)
        try:
            refusals = self._refusals(new, held)
            # kea-dhcp6 3.0.3 can crash on an update, if the MAC is reserved in another subnet too.
            if held and self._server.version == 6:
                self._delete_reservation(key)
            is_update = held and self._server.version == 4
            self._put("reservation-update" if is_update else "reservation-add", in_order, refusals)
        except CommandRefused as error:
            if not self.is_fresh:  # Read the server again before blaming the port.
                raise
            self.refused[key] = new, error.reason
            if held:  # A failed update may have deleted the reservation.
                self._delete_reservation(key)
                self._put(
                    "reservation-add", held.preferring(had), self.refused_options.get(key, {})
                )
            return False
        self.ours[key], self.refused_options[key] = new, refusals
        if not refusals:
            del self.refused_options[key]
        if in_order.order:
            self._orders[key] = in_order.order
        if can_seed:
            for address in to_free:
                self._free(new, address)
        return True

    def _require_unreserved(self, new: Reservation, address: str) -> None:
        """Kea may take a second reservation of an address. A refusal has the server reread."""
        named = {"subnet-id": self.subnet_id, "ip-address": address, **IN_MEMORY}
        held = self._server.read("reservation-get", named)
        if held and mark_of(held).get("port") != new.port_id:
            raise CommandRefused(self._server.url, "a reservation", f"{address} has one already")

    def _refusals(self, new: Reservation, held: Reservation | None) -> dict[str, str]:
        """One option that Kea refuses would cost the port its reservation, so each is tried."""
        earlier = self.refused_options.get(new.identifier, {})
        accepted = held.sent_options(earlier) if held else frozenset()
        try_out = functools.partial(why_refused, self._server, self.subnet_id)
        verdicts = {
            option.digest: earlier.get(option.digest) or try_out(option)
            for option in new.options
            if not option.parts <= accepted
        }
        return {digest: reason for digest, reason in verdicts.items() if reason}

    def _has_own_lease(self, key: Identifier, address: str) -> bool:
        """It outlives Kea's restart. A DHCPv6 lease goes, since a new file may change its key."""
        lease = (self.leases or {}).get(address, {})
        return self._server.version == 4 and leases.is_own(lease, key)

    def _is_seeded(self, address: str) -> bool:
        """As for the MAC of a port that also has a client id. Such a lease is in nobody's way."""
        if self._server.version == 6:
            return False
        return leases.is_reclaimed(self._server.read("lease4-get", {"ip-address": address}))

    def _free(self, reservation: Reservation, address: str) -> None:
        """Replace any lease of the address, if possible by an expired one for this port."""
        if not leases.can_seed(reservation.identifier, self._server.version):
            self.delete_lease(address)
            return
        seed = leases.seed(reservation.identifier, address, self.subnet_id)
        self._server.write("lease4-update", {**seed, "force-create": True}, needs_saving=False)
        (self.leases or {}).pop(address, None)

    def _put(self, command: str, reservation: Reservation, refusals: Mapping[str, str]) -> None:
        body = reservation.as_json(self._server.version, self.subnet_id, refusals)
        self._server.write(command, {"reservation": body, **IN_MEMORY})

    def _delete_reservation(self, identifier: Identifier) -> None:
        self._server.write("reservation-del", naming(self.subnet_id, identifier))


def _keeps_its_addresses(held: Reservation, new: Reservation) -> bool:
    return held.port_id == new.port_id and {*held.addresses} <= {*new.addresses}
