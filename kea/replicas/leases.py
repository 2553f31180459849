"""What a lease means for a reservation, and the leases that we make. No I/O."""

import time
from collections.abc import Iterable, Mapping

from ..api.transport import Json
from ..encoding.infiniband import is_infinibands
from ..encoding.records import Identifier, Reservation

#: The host name of a lease that we have made. Kea replaces it when the guest takes the lease.
SEEDED = "seeded.neutron-lsn.invalid"

_LEASED, _DECLINED, _RECLAIMED, _RELEASED = 0, 1, 2, 3
#: How long ago a seeded lease has expired. Kea's clock may be behind ours.
_SEED_AGE = 300

#: By address.
Leases = Mapping[str, Json]


def was_taken(lease: Json) -> bool:
    """Whether a guest has asked for it. An expired lease cannot tell: Kea erases its host name."""
    return lease["state"] in (_LEASED, _RELEASED) and lease.get("hostname") != SEEDED


def is_live(lease: Json) -> bool:
    return bool(lease["state"] == _LEASED)


def is_reclaimed(lease: Json) -> bool:
    return lease.get("state") == _RECLAIMED


def is_own(lease: Json, key: Identifier) -> bool:
    return lease.get(key.kind) == key.value and lease["state"] != _DECLINED


def is_keyed_by_mac(lease: Json) -> bool:
    """The hook flex_id puts the MAC into a DUID of type 0, which no client has."""
    return bool(lease.get("duid", "").startswith("00:00:"))


def surely_matches(lease: Json, keys_by_mac: bool) -> bool:
    """Whether the server still knows its client by it. flex_id also sets the IAID to 0."""
    if keys_by_mac:
        return is_keyed_by_mac(lease)
    return not is_keyed_by_mac(lease) and lease.get("iaid") != 0


def in_use(leases: Leases, addresses: Iterable[str]) -> list[str]:
    """Those with a live DHCPv6 lease, the latest first."""
    live = (leases[a] for a in addresses if a in leases and is_live(leases[a]))
    return [e["ip-address"] for e in sorted(live, key=lambda e: (-e["cltt"], e["iaid"]))]


def blocked(
    leases: Leases, reservations: Iterable[Reservation], table: Mapping[Identifier, Reservation]
) -> list[tuple[Reservation, str]]:
    """Kea gives a reserved address to nobody while a lease of another client holds it."""
    if not leases:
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


def can_seed(key: Identifier, version: int) -> bool:
    return version == 4 and (key.kind == "hw-address" or is_infinibands(key))


def seed(key: Identifier, address: str, subnet_id: int) -> Json:
    """An expired lease for this client.

    Kea confirms the address of a rebooting guest only if it has a lease for it. And it takes a
    guest's old address away only if no live lease holds the new one.
    """
    lease = {"ip-address": address, "hw-address": "", key.kind: key.value, "hostname": SEEDED}
    expiry = max(1, int(time.time()) - _SEED_AGE)
    return lease | {"subnet-id": subnet_id, "state": _RECLAIMED, "valid-lft": 1, "expire": expiry}
