"""What the model of Kea tells a guest. test_kea_answers.py compares this with the real one.

An answer is the address that the guest may use, NAK if it must give its address up, or None.
DHCPv6 says NAK with a lifetime of 0 or a status. A decline blocks for Kea's default of a day.
"""

import functools
import ipaddress
import re

NAK = "NAK"
DISCOVER, REBIND, REBOOT, DECLINE = KINDS = "discover", "rebind", "reboot", "decline"
_TYPES = {
    4: dict(zip(KINDS, (1, 3, 3, 4), strict=True)),
    6: dict(zip(KINDS, (1, 6, 4, 9), strict=True)),
}
_DECLINED = 1

network = functools.cache(functools.partial(ipaddress.ip_network, strict=False))
_address = functools.cache(ipaddress.ip_address)


def addresses_in(host):
    return host.get("ip-addresses") or list(filter(None, [host.get("ip-address")]))


def answer(kea, kind, mac, relay, address=None):
    """`relay` is the relay's address on the guest's link. No lease is recorded."""
    if kea.is_deaf:
        return None
    subnets = _on_the_link(kea, relay)
    hosts = (kea.hosts[key].get(("hw-address", mac)) for key in subnets)
    host = next(filter(None, hosts), None)
    is_spared = (kind, kea.version) == (DECLINE, 4)  # Kea looks up no reservation for it.
    kea.declines += kind == DECLINE
    if not is_spared and _is_dropped(kea, kind, bool(host), relay, address):
        return None
    if kind == DECLINE:
        if (lease := kea.leases.get(address, {})).get("hw-address") == mac:
            lease.update({"state": _DECLINED, "hw-address": "", "expire": kea.clock() + 86400})
        return None
    reserved = addresses_in(host or {})
    free = [each for each in reserved if not _is_anothers(kea, each, mac)]
    if kind == DISCOVER:
        return next(iter(free), None)
    if kea.version == 4:
        return _request(kea, kind, mac, address, subnets, reserved)
    if kind == REBOOT:
        is_on_link = subnets and _address(address) in network(kea.by_id[subnets[0]]["subnet"])
        return address if is_on_link else NAK
    return address if address in free else NAK


def _request(kea, kind, mac, address, subnets, reserved):
    if kind == REBOOT:  # Kea confirms only what it has a lease for.
        own = (
            each
            for key in subnets
            for each, lease in kea.leases.items()
            if (lease["subnet-id"], lease.get("hw-address")) == (key, mac)
        )
        if (leased := next(own, None)) != address:
            return leased and NAK
    if not subnets or _is_anothers(kea, address, mac):
        return NAK
    if address in reserved:
        return address
    if any(address in addresses_in(host) for key in subnets for host in kea.hosts[key].values()):
        return NAK
    # Otherwise Kea would look for the address in its pools, and is silent if it is in none.
    return NAK if reserved and not _is_live(kea, reserved[0]) else None


def _on_the_link(kea, relay):
    """The ids of the subnets, with the relay's own first."""
    named = (k for k, s in kea.by_id.items() if relay in s.get("relay", {}).get("ip-addresses", ()))
    inside = (k for k in sorted(kea.by_id) if _address(relay) in network(kea.by_id[k]["subnet"]))
    if (chosen := next(named, None) or next(inside, None)) is None:
        return []
    return list(dict.fromkeys([chosen, *kea.links.get(kea.link_of(chosen), ())]))


def _is_live(kea, address):
    return address in kea.leases and kea.leases[address].get("expire", float("inf")) > kea.clock()


def _is_anothers(kea, address, mac):
    """In DHCPv6, an expired lease blocks its address until Kea has reclaimed it."""
    is_held = _is_live(kea, address) or (kea.version == 6 and address in kea.leases)
    return is_held and kea.leases[address].get("hw-address") != mac


def _is_dropped(kea, kind, is_known, relay, address):
    if "DROP" not in kea.classes:
        return False
    claimed, link = _address(address).packed if address else b"", _address(relay).packed
    requested = b"" if kind == REBIND else claimed
    packet = {
        "member('KNOWN')": is_known,
        f"pkt{kea.version}.msgtype": _TYPES[kea.version][kind],
        "pkt4.ciaddr": claimed if kind == REBIND else bytes(4),
        "pkt4.giaddr": link,
        "0.0.0.0": bytes(4),
        "option[50].exists": bool(requested),
        "option[50].hex": requested,
        "option[54].exists": False,
        "option[3].option[5].exists": bool(claimed),
        "option[3].option[5].hex": claimed,
        "relay6[-1].option[79].exists": True,
        "relay6[-1].linkaddr": link,
        "relay6[-2].linkaddr": b"",
        "::": bytes(16),
    }
    functions = {
        "ifelse": lambda condition, one, other: one if condition else other,
        "hexstring": lambda data, _: data.hex(),
        "substring": lambda data, start, length: data[start : start + length],
        "match": re.fullmatch,
    }
    return eval(_as_python(kea.classes["DROP"]["test"], tuple(packet)), functions | {"p": packet})


@functools.cache
def _as_python(test, terms):
    """Kea's operators are Python's, so only the terms need translating."""
    pattern = "|".join(map(re.escape, terms))
    return compile(re.sub(pattern, lambda term: f"p[{term[0]!r}]", test), "DROP", "eval")
