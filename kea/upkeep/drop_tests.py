"""The test of Kea's class DROP, whose members get no answer. No I/O.

Kea takes the address away from a guest that it does not know, as while it is being refilled: by a
NAK, or by a lifetime of 0. It also blocks an address if anyone declines it, but only
kea-dhcp6 applies the class to a decline.
"""

from collections.abc import Collection, Iterable

import netaddr

_UNKNOWN = "not member('KNOWN')"
#: By IP version, for a server that has no subnets but ours.
ONLY_OURS = {4: _UNKNOWN, 6: f"{_UNKNOWN} or pkt6.msgtype == 9"}

_CLAIMED_ADDRESS_4 = "ifelse(option[50].exists, option[50].hex, pkt4.ciaddr)"
_CLAIMED_ADDRESS_6 = "substring(option[3].option[5].hex, 0, 16)"
#: A switch that relays (RFC 6221) has no address, so the next relay's counts.
_LINK_6 = "ifelse(relay6[-1].linkaddr == ::, relay6[-2].linkaddr, relay6[-1].linkaddr)"
_INFORMATION_REQUEST = "pkt6.msgtype == 11"


def beside(prefixes: Iterable[str], version: int, *, are_chosen_by_prefix: bool) -> str:
    """For a server that also has the operator's subnets, whose guests it does not know either.

    It drops no request for a new lease, so a subnet that the operator has just added works too.
    `are_chosen_by_prefix` is false if a relay outside those subnets may stand for one of them.
    """
    if version == 4:
        holds_one = "pkt4.msgtype == 3 and not (option[54].exists and pkt4.ciaddr == 0.0.0.0)"
        theirs = _in_any(prefixes, _CLAIMED_ADDRESS_4, "pkt4.giaddr")
        return f"{_UNKNOWN} and {holds_one} and not {theirs}"
    # Confirm, Renew and Rebind; and Decline.
    holds_one = " or ".join(f"pkt6.msgtype == {kind}" for kind in (4, 5, 6))
    harmful = (
        f"option[3].option[5].exists and (pkt6.msgtype == 9 or (({holds_one}) and {_UNKNOWN}))"
    )
    if are_chosen_by_prefix:  # An empty answer would cost a stateless guest its name servers.
        harmful = f"({harmful}) or ({_INFORMATION_REQUEST} and {_UNKNOWN})"
    theirs = _in_any(prefixes, _CLAIMED_ADDRESS_6, _LINK_6)
    return f"({harmful}) and not ({_LINK_6} == '') and not {theirs}"


def with_confirms(test: str, links: Iterable[Iterable[str]]) -> str:
    """Adds the Confirms that Kea would refuse for naming another subnet than the relay's own.

    `links` has the prefixes of each link with several. To a guest, silence means "keep it".
    """
    if not (pattern := "|".join(f"{each}.*,{each}.*" for each in map(_any_of, links))):
        return test
    addresses = _CLAIMED_ADDRESS_6, _LINK_6
    are_alike = " == ".join(f"substring({each}, 0, 8)" for each in addresses)
    on_one_link = _matches(pattern, addresses)
    return f"({test}) or (pkt6.msgtype == 4 and not ({are_alike}) and {on_one_link})"


def sparing_the_nameless(test: str, stateless: Collection[str]) -> str:
    """Without option 79, Kea may not know a stateless guest. It gets its subnet's options."""
    if not stateless:
        return test
    is_nameless = f"{_INFORMATION_REQUEST} and not relay6[-1].option[79].exists"
    return f"({test}) and not ({is_nameless} and {_in_any(stateless, _LINK_6)})"


def _in_any(prefixes: Iterable[str], *addresses: str) -> str:
    return _matches(f"(.*,)?{_any_of(prefixes)}.*", addresses)


def _matches(pattern: str, addresses: Iterable[str]) -> str:
    """Kea has no test for a prefix, so the addresses are matched in hexadecimal."""
    text = " + ',' + ".join(f"hexstring({address}, '')" for address in addresses)
    return f"match('{pattern}', {text})"


def _any_of(prefixes: Iterable[str]) -> str:
    return f"({'|'.join(map(_pattern, netaddr.cidr_merge(list(prefixes))))})"


def _pattern(prefix: netaddr.IPNetwork) -> str:
    digits, (whole, bits) = prefix.network.packed.hex(), divmod(prefix.prefixlen, 4)
    if not bits:
        return digits[:whole]
    first = int(digits[whole], 16)
    return f"{digits[:whole]}[{''.join(f'{first + step:x}' for step in range(2 ** (4 - bits)))}]"
