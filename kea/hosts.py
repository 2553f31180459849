"""The reservations and leases of one of our subnets, on one server."""

import functools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from ..model.sharded_map import ShardedMap, not_in
from .infiniband import is_infinibands
from .records import Identifier, Reservation, mark_of
from .server import CommandRefused, Server
from .transport import Json
from .trial import IN_MEMORY, naming, why_refused

#: The host name of a lease that we have made. Kea replaces it when the guest takes the lease.
SEEDED = "seeded.neutron-lsn.invalid"

_LEASED, _DECLINED, _RECLAIMED, _RELEASED = 0, 1, 2, 3
#: How long ago a seeded lease has expired. Kea's clock may be behind ours.
_SEED_AGE = 300
_STILL_RESERVED = "another port's reservation still has its address"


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
        #: Between the two steps that take some of a port's addresses: the leases that stay.
        self._staying: dict[Identifier, set[str]] = {}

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
        self._staying = {}
        for key in sorted(not_in(self.ours, wanted)):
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
            in_the_way = {address for _, address in self._blocked(new_ones, wanted)}
            for address in sorted(self.leases.keys() - reserved | in_the_way):
                make = functools.partial(self.delete_lease, address)
                yield Change(f"the lease of {address} is left over", make)

    def additions(self, wanted: Mapping[Identifier, Reservation]) -> Iterator[Change]:
        self.refused = {key: why for key, why in self.refused.items() if wanted.get(key) == why[0]}
        holders = functools.cache(lambda: {a: e for e in self.ours.values() for a in e.addresses})
        for key in sorted(not_in(wanted, self.ours) - self.refused.keys()):
            held, new = self.ours.get(key), wanted[key]
            if held and new.is_held_as(held, self.refused_options.get(key, {})):
                self.ours[key] = new
            elif self.is_taken_by_the_operator(new):
                self.refused[key] = new, "a reservation that is not ours has its MAC or its address"
            elif self.leases is not None and any(
                holders().get(address, new).port_id != new.port_id for address in new.addresses
            ):
                self.refused[key] = new, _STILL_RESERVED
            else:
                text = (
                    f"the reservation of port {new.port_id} {'differs' if held else 'is missing'}"
                )
                yield Change(text, functools.partial(self._write, new))
        self.ours.share(wanted)  # One copy for all servers also saves memory.
        current = (each for key, each in self.ours.items() if wanted.get(key) == each)
        for each, address in self._blocked(current, wanted):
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

    def is_blocked(self, reservation: Reservation) -> bool:
        return bool(self._blocked([reservation], self.ours))

    def _blocked(
        self, reservations: Iterable[Reservation], table: Mapping[Identifier, Reservation]
    ) -> list[tuple[Reservation, str]]:
        """Kea gives a reserved address to nobody while a lease of another client holds it."""
        if not (leases := self.leases):
            return []
        for_any_mac = {each.port_id for key, each in table.items() if key.kind != "hw-address"}

        def is_in_the_way(lease: Json, each: Reservation) -> bool:
            mac = each.identifier.value
            is_anothers = each.port_id not in for_any_mac and lease.get("hw-address", mac) != mac
            return bool(is_anothers or lease["state"] == _DECLINED)

        return [
            (each, address)
            for each in reservations
            for address in each.addresses
            if address in leases and is_in_the_way(leases[address], each)
        ]

    def _delete(self, held: Reservation, new: Reservation | None) -> None:
        self._delete_reservation(held.identifier)
        del self.ours[held.identifier]
        self.refused_options.pop(held.identifier, None)
        staying = {*held.addresses} & {*(new.addresses if new else ())}
        if new and new.port_id == held.port_id:  # Its lease says which address the guest uses.
            self._staying[held.identifier] = staying
        for address in sorted({*held.addresses} - self._staying.get(held.identifier, set())):
            self.delete_lease(address)

    def _write(self, new: Reservation) -> bool:
        key, held = new.identifier, self.ours.get(new.identifier)
        had = held.addresses if held else self._staying.pop(key, ())
        gained = sorted({*new.addresses} - {*had})
        to_free = [address for address in gained if not self._has_own_lease(new, address)]
        in_order = self._in_order_of_use(new)
        for address in gained if self.leases is None else ():
            self._require_unreserved(new, address)
        # An audit cannot find a lease that an earlier subnet has left, so that goes first.
        for address in () if self._can_seed(new) else to_free:
            if not self._is_seeded(address):
                self.delete_lease(address)
        try:
            refusals = self._refusals(new, held)
            # kea-dhcp6 3.0.3 can crash on an update, if the MAC is reserved in another subnet too.
            if held and self._server.version == 6:
                self._delete_reservation(key)
            is_update = held and self._server.version == 4
            self._put("reservation-update" if is_update else "reservation-add", in_order, refusals)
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

    def _in_order_of_use(self, new: Reservation) -> Reservation:
        """Kea gives a guest without a lease the first free address, whichever it asks for.

        So those that it has leased come first. Then comes the last, which dnsmasq would give.
        """
        if len(new.addresses) < 2:
            return new
        leases = (each for a in new.addresses if (each := (self.leases or {}).get(a)))
        latest = sorted(filter(is_live, leases), key=lambda each: (-each["cltt"], each["iaid"]))
        in_order = [*(each["ip-address"] for each in latest), *reversed(new.addresses)]
        return new._replace(addresses=tuple(dict.fromkeys(in_order)))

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

    def _has_own_lease(self, reservation: Reservation, address: str) -> bool:
        """It outlives Kea's restart. A DHCPv6 lease goes, since a new file may change its key."""
        lease, (kind, value) = (self.leases or {}).get(address, {}), reservation.identifier
        is_own = lease.get(kind) == value and lease["state"] != _DECLINED
        return is_own and self._server.version == 4

    def _is_seeded(self, address: str) -> bool:
        """As for the MAC of a port that also has a client id. Such a lease is in nobody's way."""
        if self._server.version == 6:
            return False
        return self._server.read("lease4-get", {"ip-address": address}).get("state") == _RECLAIMED

    def _can_seed(self, reservation: Reservation) -> bool:
        key = reservation.identifier
        return self._server.version == 4 and (key.kind == "hw-address" or is_infinibands(key))

    def _free(self, reservation: Reservation, address: str) -> None:
        """Replace any lease of the address, if possible by an expired one for this port.

        Kea confirms the address of a rebooting guest only if it has a lease for it. And it takes a
        guest's old address away only if no live lease holds the new one.
        """
        if not self._can_seed(reservation):
            self.delete_lease(address)
            return
        kind, value = reservation.identifier
        lease = {"ip-address": address, "hw-address": "", kind: value, "hostname": SEEDED}
        expiry = max(1, int(time.time()) - _SEED_AGE)
        expired = {"state": _RECLAIMED, "valid-lft": 1, "expire": expiry}
        fixed = {"subnet-id": self.subnet_id, "force-create": True}
        self._server.write("lease4-update", lease | expired | fixed, needs_saving=False)
        (self.leases or {}).pop(address, None)

    def _put(self, command: str, reservation: Reservation, refusals: Mapping[str, str]) -> None:
        body = reservation.as_json(self._server.version, self.subnet_id, refusals)
        self._server.write(command, {"reservation": body, **IN_MEMORY})

    def _delete_reservation(self, identifier: Identifier) -> None:
        self._server.write("reservation-del", naming(self.subnet_id, identifier))


def was_taken(lease: Json) -> bool:
    """Whether a guest has asked for it. An expired lease cannot tell: Kea erases its host name."""
    return lease["state"] in (_LEASED, _RELEASED) and lease.get("hostname") != SEEDED


def is_live(lease: Json) -> bool:
    return bool(lease["state"] == _LEASED)


def _keeps_its_addresses(held: Reservation, new: Reservation) -> bool:
    return held.port_id == new.port_id and {*held.addresses} <= {*new.addresses}
