"""From an option's value, as it is typed for dnsmasq, to its bytes. Each raises ValueError."""

import contextlib
import re
from collections.abc import Callable
from ipaddress import AddressValueError, IPv4Address, IPv4Network, IPv6Address

Encoder = Callable[[str], bytes]

_HEXADECIMAL = re.compile(r"[0-9a-f]{1,2}(:[0-9a-f]{1,2})+", re.IGNORECASE | re.ASCII)
_NUMBER = re.compile(r"(-?\d+)([bsi]?)", re.ASCII)
_DOTTED = re.compile(r"\d+(\.\d+){3}(/\d+)?(\s*,\s*\d+(\.\d+){3}(/\d+)?)*", re.ASCII)
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
_ESCAPES = dict(zip('"\\tnebr', '"\\\t\n\x1b\b\r', strict=True))
_SUFFIXES = {"b": 1, "s": 2, "i": 4}
_LABEL = re.compile(r"[\w-]{1,63}", re.ASCII)
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
#: dnsmasq replaces these by an address of its own.
_THE_SERVERS_OWN = (IPv4Address("0.0.0.0"), *map(IPv6Address, ("::", "fd00::", "fe80::")))


def text(value: str) -> bytes:
    """As typed, unless it stands in double quotes. Within those, dnsmasq's escapes count."""
    if not _QUOTED.fullmatch(value):
        return value.encode()
    return re.sub(r'\\(["\\tnebr])', lambda found: _ESCAPES[found[1]], value[1:-1]).encode()


def hexadecimal(value: str) -> bytes | None:
    is_hexadecimal = _HEXADECIMAL.fullmatch(value := value.strip())
    return bytes(int(pair, 16) for pair in value.split(":")) if is_hexadecimal else None


def hexadecimal_or(encode: Encoder) -> Encoder:
    return lambda value: hexadecimal(value) or encode(value)


def number(size: int = 0) -> Encoder:
    """A suffix gives it another size. Without any size, it takes the fewest bytes of 1, 2 and 4."""

    def encode(value: str) -> bytes:
        found = _NUMBER.fullmatch(value.strip().removeprefix("+"))
        whole = int(found[1]) if found else 0
        fewest = 1 if 0 <= whole < 2**8 else 2 if 0 <= whole < 2**16 else 4
        width = _SUFFIXES.get(found[2] if found else "", size or fewest)
        if not (found and -(2 ** (8 * width - 1)) <= whole < 2 ** (8 * width)):
            raise ValueError(f"it is no number of {8 * width} bits")
        return whole.to_bytes(width, signed=whole < 0)

    return hexadecimal_or(encode)


def seconds(value: str) -> bytes:
    if not (found := re.fullmatch(r"(\d+)([smhdw]?)", value.strip().lower(), re.ASCII)):
        raise ValueError("it is no time")
    return number(4)(str(int(found[1]) * _SECONDS[found[2]]))


def ipv4_addresses(value: str) -> bytes:
    return b"".join(_not_the_servers(IPv4Address(item)) for item in _items(value))


def ipv6_addresses(value: str) -> bytes:
    return b"".join(_not_the_servers(IPv6Address(item.strip("[]"))) for item in _items(value))


def domain_names(value: str) -> bytes:
    labels = [label for name in _items(value) for label in (*_labels(name.lower()), "")]
    return b"".join(bytes([len(label)]) + label.encode() for label in labels)


def routes(value: str) -> bytes:
    """RFC 3442, from destinations and routers by turns."""
    items, encoded = _items(value), b""
    if len(items) % 2:
        raise ValueError("each destination needs a router")
    for destination, router in zip(items[::2], items[1::2], strict=True):
        prefix = destination if "/" in destination else f"{destination}/32"
        encoded += _destination(prefix) + IPv4Address(router).packed
    return encoded


def sip_servers(value: str) -> bytes:
    """RFC 3361: the first byte says whether addresses or names follow."""
    is_addresses = _DOTTED.fullmatch(value.strip())
    return b"\1" + ipv4_addresses(value) if is_addresses else b"\0" + domain_names(value)


def parameters(value: str) -> bytes:
    """RFC 5970 has a list here, so this is the one text in which a comma divides."""
    items = re.findall(rf"\s*({_QUOTED.pattern}|[^,]*?)\s*(?:,|$)", value)
    return b"".join(len(part).to_bytes(2) + part for part in map(text, filter(None, items)))


def guessed(value: str) -> bytes:
    """For a code whose type dnsmasq does not know either. Quotes make any value text."""
    if _NUMBER.fullmatch(value.strip()):
        return number()(value)
    if _DOTTED.fullmatch(value.strip()):
        return b"".join(map(_destination, _items(value))) if "/" in value else ipv4_addresses(value)
    return hexadecimal(value) or text(value)


def guessed_in_dhcpv6(value: str) -> bytes:
    """Here IPv6 addresses are recognized, and IPv4 addresses are text."""
    if data := hexadecimal(value):
        return data
    if ":" in value and re.fullmatch(r"[\[\]0-9a-fA-F:., ]+", value):
        with contextlib.suppress(AddressValueError):
            return ipv6_addresses(value)
    return text(value) if _DOTTED.fullmatch(value.strip()) else guessed(value)


def suboption(code: int, data: bytes, width: int) -> bytes:
    if max(code, len(data)) >= 256**width:
        raise ValueError("its code or its value is too large for a suboption")
    return code.to_bytes(width) + len(data).to_bytes(width) + data


def ntp_servers(value: str) -> bytes:
    """RFC 5908 has a suboption each for an address, a multicast address and a name."""
    encoded = b""
    for item in _items(value):
        data = ipv6_addresses(item) if ":" in item else domain_names(item)
        code = 3 if ":" not in item else 2 if IPv6Address(data).is_multicast else 1
        encoded += suboption(code, data, 2)
    return encoded


def _destination(item: str) -> bytes:
    """An address, or a prefix in the short form of RFC 3442."""
    address, slash, _ = item.partition("/")
    if not slash:
        return IPv4Address(address).packed
    network = IPv4Network(item, strict=False)
    return bytes([network.prefixlen]) + network.network_address.packed[: -(-network.prefixlen // 8)]


def _items(value: str) -> list[str]:
    return [item.strip().strip('"') for item in value.split(",") if item.strip()]


def _labels(name: str) -> list[str]:
    labels = name.removesuffix(".").split(".") if name != "." else []
    if not all(map(_LABEL.fullmatch, labels)) or name.isdigit():
        raise ValueError(f"{name!r} is no domain name")
    return labels


def _not_the_servers(address: IPv4Address | IPv6Address) -> bytes:
    if address in _THE_SERVERS_OWN:
        raise ValueError(f"{address} stands for dnsmasq's own address")
    return address.packed
