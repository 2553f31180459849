"""From an option's value, as it is typed for dnsmasq, to its bytes. Each raises ValueError."""

import re
from collections.abc import Callable, Iterator
from ipaddress import IPv4Address, IPv4Network, IPv6Address

Encoder = Callable[[str], bytes]

_HEXADECIMAL = re.compile(r"[0-9a-f]{1,2}(:[0-9a-f]{1,2})+", re.IGNORECASE | re.ASCII)
_NUMBER = re.compile(r"(\d+)([bsi]?)", re.ASCII)
_DOTTED = re.compile(r"\d+(\.\d+){3}(\s*,\s*\d+(\.\d+){3})*", re.ASCII)
_LABEL = re.compile(r"[\w-]{1,63}", re.ASCII)
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def text(value: str) -> bytes:
    """As typed, but for the double quotes that dnsmasq needs around some values."""
    is_quoted = len(value) > 2 and value[0] == value[-1] == '"' and '"' not in value[1:-1]
    return (value[1:-1] if is_quoted else value).encode()


def hexadecimal(value: str) -> bytes | None:
    is_hexadecimal = _HEXADECIMAL.fullmatch(value := value.strip())
    return bytes(int(pair, 16) for pair in value.split(":")) if is_hexadecimal else None


def hexadecimal_or(encode: Encoder) -> Encoder:
    return lambda value: hexadecimal(value) or encode(value)


def number(size: int, *, signed: bool = False) -> Encoder:
    def encode(value: str) -> bytes:
        try:
            return int(value).to_bytes(size, signed=signed)
        except (OverflowError, ValueError):
            raise ValueError(f"it is no number of {8 * size} bits") from None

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
    labels = [label for name in _items(value) for label in (*_labels(name), "")]
    return b"".join(bytes([len(label)]) + label.encode() for label in labels)


def routes(value: str) -> bytes:
    """RFC 3442, from destinations and routers by turns."""
    items, encoded = _items(value), b""
    if len(items) % 2:
        raise ValueError("each destination needs a router")
    for destination, router in zip(items[::2], items[1::2], strict=True):
        network = IPv4Network(destination, strict=False)
        significant = network.network_address.packed[: (network.prefixlen + 7) // 8]
        encoded += bytes([network.prefixlen]) + significant + IPv4Address(router).packed
    return encoded


def sip_servers(value: str) -> bytes:
    """RFC 3361: the first byte says whether addresses or names follow."""
    is_addresses = _DOTTED.fullmatch(value.strip())
    return b"\1" + ipv4_addresses(value) if is_addresses else b"\0" + domain_names(value)


def parameters(value: str) -> bytes:
    """RFC 5970 has a list here, so this is the one text in which a comma divides."""
    return b"".join(len(part).to_bytes(2) + part for part in map(text, value.split(",")))


def guessed(value: str) -> bytes:
    """For a code whose type dnsmasq does not know either. Quotes make any value text."""
    if found := _NUMBER.fullmatch(value):
        fitting = 1 if int(found[1]) < 2**8 else 2 if int(found[1]) < 2**16 else 4
        return number({"b": 1, "s": 2, "i": 4}.get(found[2], fitting))(found[1])
    if _DOTTED.fullmatch(value):
        return b"".join(IPv4Address(item).packed for item in _items(value))
    if value.startswith("[") and value.endswith("]") and ":" in value:
        return ipv6_addresses(value)
    return hexadecimal(value) or text(value)


def vendor_suboptions(value: str) -> Iterator[tuple[int, bytes]]:
    """Kea sends option 43 only as suboptions: a code, a length, and that many bytes."""
    rest = guessed(value)
    while rest not in (b"", b"\xff"):
        if len(rest) < 2 or rest[0] in (0, 255) or len(rest) < 2 + rest[1]:
            raise ValueError("Kea sends it only if it consists of suboptions, in hexadecimal")
        yield rest[0], rest[2 : 2 + rest[1]]
        rest = rest[2 + rest[1] :]


def ntp_suboptions(value: str) -> Iterator[tuple[int, bytes]]:
    """RFC 5908 has a suboption each for an address, a multicast address and a name."""
    for item in _items(value):
        if ":" in item:
            address = ipv6_addresses(item)
            yield 2 if IPv6Address(address).is_multicast else 1, address
        else:
            yield 3, domain_names(item)


def _items(value: str) -> list[str]:
    return [item.strip().strip('"') for item in value.split(",") if item.strip()]


def _labels(name: str) -> list[str]:
    labels = name.removesuffix(".").split(".")
    if not all(map(_LABEL.fullmatch, labels)):
        raise ValueError(f"{name!r} is no domain name")
    return labels


def _not_the_servers(address: IPv4Address | IPv6Address) -> bytes:
    if address.is_unspecified:
        raise ValueError(f"{address} stands for dnsmasq's own address")
    return address.packed
