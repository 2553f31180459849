"""The commands that put one reservation on a server or take it off, with the leases in its way."""

import functools
from collections.abc import Mapping

from ..api.server import CommandRefused
from ..api.transport import Json
from ..api.trial import IN_MEMORY, naming, why_refused
from ..encoding.records import Identifier, Reservation, mark_of
from . import leases
from .hosts import Hosts


def put(hosts: Hosts, new: Reservation, held: Reservation | None) -> bool:
    """Returns False if Kea refuses the reservation. The port then keeps the one that it had."""
    server, key = hosts.server, new.identifier
    had = hosts.orders.get(key, held.addresses) if held else hosts.staying.pop(key, ())
    gained = sorted({*new.addresses} - {*had})
    to_free = [address for address in gained if not _has_own_lease(hosts, key, address)]
    in_order = new.preferring([*leases.in_use(hosts.leases or {}, new.order), *had])
    can_seed = leases.can_seed(key, server.version)
    if not hosts.is_fresh:
        for address in gained:
            _require_unreserved(hosts, new, address)
    if not can_seed:  # Audits list leases by subnet, and would miss one from a deleted subnet.
        for address in to_free:
            if not _is_seeded(hosts, address):
                delete_lease(hosts, address)
    try:
        refusals = _try_options(hosts, new, held)
        # kea-dhcp6 3.0.3 can crash on an update, if the MAC is reserved in another subnet too.
        if held and server.version == 6:
            server.write("reservation-del", naming(hosts.subnet_id, key))
        command = "reservation-update" if held and server.version == 4 else "reservation-add"
        server.write(command, _arguments(hosts, in_order, refusals))
    except CommandRefused as error:
        if not hosts.is_fresh:  # Read the server again before blaming the port.
            raise
        hosts.refused[key] = new, error.reason
        if held:  # A failed update may have deleted the reservation.
            server.write("reservation-del", naming(hosts.subnet_id, key))
            earlier = hosts.refused_options.get(key, {})
            server.write("reservation-add", _arguments(hosts, held.preferring(had), earlier))
        return False
    hosts.ours[key], hosts.refused_options[key] = new, refusals
    if not refusals:
        del hosts.refused_options[key]
    if in_order.order:
        hosts.orders[key] = in_order.order
    if can_seed:
        for address in to_free:
            free(hosts, new, address)
    return True


def delete(hosts: Hosts, held: Reservation, successor: Reservation | None) -> None:
    key = held.identifier
    hosts.server.write("reservation-del", naming(hosts.subnet_id, key))
    del hosts.ours[key]
    hosts.refused_options.pop(key, None)
    had = hosts.orders.pop(key, held.addresses)
    if successor and successor.port_id == held.port_id:  # The leases say what its guest uses.
        hosts.staying[key] = tuple(address for address in had if address in successor.addresses)
    for address in sorted({*had} - {*hosts.staying.get(key, ())}):
        delete_lease(hosts, address)


def free(hosts: Hosts, reservation: Reservation, address: str) -> None:
    """Replace any lease on the address, if possible with an expired one for this port."""
    if not leases.can_seed(reservation.identifier, hosts.server.version):
        delete_lease(hosts, address)
        return
    seed = leases.seed(reservation.identifier, address, hosts.subnet_id)
    hosts.server.write("lease4-update", {**seed, "force-create": True}, needs_saving=False)
    (hosts.leases or {}).pop(address, None)


def delete_lease(hosts: Hosts, address: str) -> None:
    hosts.server.write("lease{}-del", {"ip-address": address}, needs_saving=False)
    (hosts.leases or {}).pop(address, None)


def _arguments(hosts: Hosts, reservation: Reservation, refusals: Mapping[str, str]) -> Json:
    body = reservation.as_json(hosts.server.version, hosts.subnet_id, refusals)
    return {"reservation": body, **IN_MEMORY}


def _require_unreserved(hosts: Hosts, new: Reservation, address: str) -> None:
    """Kea may take a second reservation of an address. A refusal has the server read again."""
    named = {"subnet-id": hosts.subnet_id, "ip-address": address, **IN_MEMORY}
    held = hosts.server.read("reservation-get", named)
    if held and mark_of(held).get("port") != new.port_id:
        raise CommandRefused(hosts.server.url, "a reservation", f"{address} has one already")


def _try_options(hosts: Hosts, new: Reservation, held: Reservation | None) -> dict[str, str]:
    """By digest, why Kea refuses options. One of those would cost the port its reservation."""
    earlier = hosts.refused_options.get(new.identifier, {})
    accepted = held.sent_options(earlier) if held else frozenset()
    try_out = functools.partial(why_refused, hosts.server, hosts.subnet_id)
    verdicts = {
        option.digest: earlier.get(option.digest) or try_out(option)
        for option in new.options
        if not option.parts <= accepted
    }
    return {digest: reason for digest, reason in verdicts.items() if reason}


def _has_own_lease(hosts: Hosts, key: Identifier, address: str) -> bool:
    """A lease outlives Kea's restart. A DHCPv6 one never counts: a new file may change its key."""
    lease = (hosts.leases or {}).get(address, {})
    return hosts.server.version == 4 and leases.is_own(lease, key)


def _is_seeded(hosts: Hosts, address: str) -> bool:
    """Whether the address has only an expired lease, such as the one seeded for the port's MAC."""
    if hosts.server.version == 6:
        return False
    return leases.is_reclaimed(hosts.server.read("lease4-get", {"ip-address": address}))
