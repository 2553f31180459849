"""From an option's bytes to the entries of `option-data` that make Kea send them. No I/O."""

from collections.abc import Iterable, Iterator

from ...model.guest import option_codes as codes
from .records import Option

#: By IP version and code, the options that Kea takes only as suboptions, and their space.
CONTAINERS = {
    (4, codes.VENDOR): "vendor-encapsulated-options-space",
    (4, 122): "cablelabs-client-conf",
    (6, 56): "v6-ntp-server-suboptions",
}


def parts_of(code: int, data: bytes, version: int) -> list[Option]:
    """Raises ValueError. Kea drops the bytes of some options, and sends only their suboptions."""
    width = 1 if version == 4 else 2
    if code == codes.ENTERPRISE[version]:
        return _of_enterprises(code, data, width)
    if space := CONTAINERS.get((version, code)):
        return [Option(code, b""), *_in_space(space, _suboptions(data, width))]
    return [Option(code, data)]


def is_plain_suboptions(data: bytes) -> bool:
    """Whether Kea, which sorts the suboptions of 43 and adds no end, would send these bytes."""
    try:
        found = [code for code, _ in _suboptions(data, 1)]
    except ValueError:
        return False
    return found == sorted(set(found) - {0, 255})


def _of_enterprises(code: int, data: bytes, width: int) -> list[Option]:
    """In DHCPv4 each enterprise's number is followed by a length. DHCPv6 has only one."""
    parts: list[Option] = []
    while data:
        start, end = (5, 5 + int.from_bytes(data[4:5])) if width == 1 else (4, max(4, len(data)))
        head = Option(code, data[:4] + bytes(start - 4))
        if len(data) < end or not any(data[:4]) or head in parts:
            raise ValueError("Kea sends it only as an enterprise's number and its suboptions")
        space = f"vendor-{int.from_bytes(data[:4])}"
        inner = _in_space(space, _suboptions(data[start:end], width))
        parts += [head, *(each._replace(always_send=True) for each in inner)]
        data = data[end:]
    return parts


def _in_space(space: str, suboptions: Iterable[tuple[int, bytes]]) -> list[Option]:
    parts = [Option(code, data, space=space) for code, data in suboptions]
    if len({part.code for part in parts}) < len(parts):
        raise ValueError("Kea sends only one suboption of each kind")
    return parts


def _suboptions(data: bytes, width: int) -> Iterator[tuple[int, bytes]]:
    """Each has a code and a length, of `width` bytes each, and then that many bytes."""
    while data:
        end = 2 * width + int.from_bytes(data[width : 2 * width])
        if len(data) < end:
            raise ValueError("Kea would not send this value unless it consists of suboptions")
        yield int.from_bytes(data[:width]), data[2 * width : end]
        data = data[end:]
