"""The reservations and leases of one of our subnets, on one server."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from ..model.sharded_map import ShardedMap, not_in
from .records import Identifier, Reservation, mark_of
from .server import CommandRefused, Server
from .transport import Json
from .trial import IN_MEMORY, naming, why_refused

#: The host name of a lease that we have made. Kea replaces it when the guest takes the lease.
SEEDED = "seeded.neutron-lsn.invalid"

_LEASED, _DECLINED, _RELEASED = 0, 1, 3


class Change(NamedTuple):
    description: str
    #: Returns False if Kea has refused, which is then reported as unserved.
    make: Callable[[], bool | None]


class Hosts:
    def __init__(self, server: Server, subnet_id: int) -> None:
        self._server = server
        self.subnet_id = subnet_id
        self.ours: ShardedMap[Identifier, Reservation] = ShardedMap()
        self._theirs: dict[Identifier, Reservation] = {}
        #: For each of ours: by digest, why options are left out.
        self.refused_options: dict[Identifier, Mapping[str, str]] = {}
        #: Reservations that Kea does not take, and why. They are not tried again.
        self.refused: dict[Identifier, tuple[Reservation, str]] = {}
        #: By address. Guests change leases, so this is set only during the pass that has read them.
        self.leases: dict[str, Json] | None = None

    def read(self) -> None:
        found = self._server.read("reservation-get-all", {"subnet-id": self.subnet_id, **IN_MEMORY})
        for body in found.get("hosts", ()):
            each = Reservation.from_json(body)
            (self.ours if each.port_id else self._theirs)[each.identifier] = each
            if refusals := mark_of(body).get("refused"):
                self.refused_options[each.identifier] = refusals
        self.read_leases()

    def read_leases(self) -> None:
        found = self._server.read("lease{}-get-all", {"subnets": [self.subnet_id]})
        self.leases = {lease["ip-address"]: lease for lease in found.get("leases", ())}

    def removals(self, wanted: Mapping[Identifier, Reservation]) -> Iterator[Change]:
        for key in sorted(not_in(self.ours, wanted)):
            held, new = self.ours[key], wanted.get(key)
            if new is None or not _keeps_its_addresses(held, new):
                text = f"a reservation of port {held.port_id} is left over"
                yield Change(text, functools.partial(self._delete, held))
        if self.leases:
            known = (*wanted.values(), *self.ours.values(), *self._theirs.values())
            reserved = {address for each in known for address in each.addresses}
            for address in sorted(self.leases.keys() - reserved):
                make = functools.partial(self.delete_lease, address)
                yield Change(f"the lease of {address} is left over", make)

    def additions(self, wanted: Mapping[Identifier, Reservation]) -> Iterator[Change]:
        self.refused = {key: why for key, why in self.refused.items() if wanted.get(key) == why[0]}
        for key in sorted(not_in(wanted, self.ours) - self.refused.keys()):
            held, new = self.ours.get(key), wanted[key]
            if held and new.is_held_as(held, self.refused_options.get(key, {})):
                self.ours[key] = new
            elif self.is_taken_by_the_operator(new):
                self.refused[key] = new, "a reservation that is not ours has its MAC or its address"
            else:
                text = (
                    f"the reservation of port {new.port_id} {'differs' if held else 'is missing'}"
                )
                yield Change(text, functools.partial(self._write, new))
        self.ours.share(wanted)  # One copy for all servers also saves memory.
        for each in list(self.ours.values()) if self.leases else ():
            for address in each.addresses:
                if self.is_blocked(each, address) and wanted.get(each.identifier) == each:
                    make = functools.partial(self._free, each, address)
                    yield Change(f"the lease of {address} is declined, or another's", make)

    def delete_lease(self, address: str) -> None:
        self._server.write("lease{}-del", {"ip-address": address}, needs_saving=False)
        (self.leases or {}).pop(address, None)

    def is_taken_by_the_operator(self, new: Reservation) -> bool:
        return any(
            key == new.identifier or {*each.addresses} & {*new.addresses}
            for key, each in self._theirs.items()
        )

    def _delete(self, held: Reservation) -> None:
        self._delete_reservation(held.identifier)
        del self.ours[held.identifier]
        self.refused_options.pop(held.identifier, None)
        for address in held.addresses:
            self.delete_lease(address)

    def _write(self, new: Reservation) -> bool:
        key, held = new.identifier, self.ours.get(new.identifier)
        gained = sorted({*new.addresses} - {*(held.addresses if held else ())})
        to_free = [address for address in gained if not self._has_own_lease(new, address)]
        # An audit cannot find a lease that an earlier subnet has left, so that goes first.
        for address in () if self._can_seed(new) else to_free:
            self.delete_lease(address)
        try:
            refusals = self._refusals(new, held)
            self._put("reservation-update" if held else "reservation-add", new, refusals)
        except CommandRefused as error:
            if self.leases is None:  # Read the server again before blaming the port.
                raise
            self.refused[key] = new, error.reason
            if held:  # A failed update may have deleted the reservation.
                self._delete_reservation(key)
                self._put("reservation-add", held, self.refused_options.get(key, {}))
            return False
        self.ours[key], self.refused_options[key] = new, refusals
        if not refusals:
            del self.refused_options[key]
        for address in to_free if self._can_seed(new) else ():
            self._free(new, address)
        return True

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

    def is_blocked(self, reservation: Reservation, address: str) -> bool:
        """Kea gives a reserved address to nobody while a lease of another client holds it."""
        lease, (kind, value) = (self.leases or {}).get(address), reservation.identifier
        if lease is None:
            return False
        is_anothers = kind == "hw-address" and lease.get("hw-address", value) != value
        return lease["state"] == _DECLINED or (lease["state"] == _LEASED and is_anothers)

    def _has_own_lease(self, reservation: Reservation, address: str) -> bool:
        """A guest's lease outlives Kea's restart, and is kept."""
        lease = (self.leases or {}).get(address, {})
        return (lease.get("hw-address"), lease.get("state")) == (
            reservation.identifier.value,
            _LEASED,
        )

    def _can_seed(self, reservation: Reservation) -> bool:
        return self._server.version == 4 and reservation.identifier.kind == "hw-address"

    def _free(self, reservation: Reservation, address: str) -> None:
        """A seeded lease also lets a guest that comes from dnsmasq confirm its address at boot."""
        if not self._can_seed(reservation):
            self.delete_lease(address)
            return
        lease = {"ip-address": address, "hw-address": reservation.identifier.value}
        fixed = {"subnet-id": self.subnet_id, "hostname": SEEDED, "force-create": True}
        self._server.write("lease4-update", lease | fixed, needs_saving=False)
        (self.leases or {}).pop(address, None)

    def _put(self, command: str, reservation: Reservation, refusals: Mapping[str, str]) -> None:
        body = reservation.as_json(self._server.version, self.subnet_id, refusals)
        self._server.write(command, {"reservation": body, **IN_MEMORY})

    def _delete_reservation(self, identifier: Identifier) -> None:
        self._server.write("reservation-del", naming(self.subnet_id, identifier))


def was_taken(lease: Json) -> bool:
    """Whether a guest has asked for it. An expired lease cannot tell: Kea erases its host name."""
    return lease["state"] in (_LEASED, _RELEASED) and lease.get("hostname") != SEEDED


def _keeps_its_addresses(held: Reservation, new: Reservation) -> bool:
    return held.port_id == new.port_id and {*held.addresses} <= {*new.addresses}
