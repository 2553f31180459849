"""From a port's `extra_dhcp_opts` to what its reservation holds. A tenant types these freely."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from ipaddress import IPv4Address

from ..model.resources import DhcpOption
from . import option_codes as codes
from . import values
from .records import LONGEST_OPTION, MARK, Identifier, Option, PortOption

_IPXE_TESTS = {4: "option[175].exists", 6: "substring(option[15].hex,2,4) == 'iPXE'"}
_IPXE, _NOT_IPXE = f"{MARK}-ipxe", f"{MARK}-not-ipxe"
#: By IP version, the tests of the client classes that stand for the stock agent's tags.
CLASSES = {
    version: {_IPXE: test, _NOT_IPXE: f"not ({test})"} for version, test in _IPXE_TESTS.items()
}
_TAGS = {
    4: {"": "", "tag:ipxe": _IPXE, "tag:!ipxe": _NOT_IPXE},
    6: {"": "", "tag:ipxe6": _IPXE, "tag:!ipxe6": _NOT_IPXE},
}
#: Each new one costs requests, and more would not fit into a reply.
_MOST_OPTIONS = 64
#: By code: the reservation's field for a part of the BOOTP header, and what fits into that.
_HEADER = {
    codes.BOOT_FILE: ("boot_file", re.compile(rb"[ -~]{1,127}")),
    codes.TFTP_SERVER: ("server_name", re.compile(rb"[ -~]{1,63}")),
}


@dataclass
class Translation:
    options: list[PortOption] = field(default_factory=list)
    #: Fields of the reservation.
    fields: dict[str, str] = field(default_factory=dict)
    client_id: Identifier | None = None
    #: Pairs of an option's name, and why it is left out.
    left_out: list[tuple[str, str]] = field(default_factory=list)


def translate(options: Iterable[DhcpOption], version: int) -> Translation:
    result = Translation()
    #: By code, then by client class.
    chosen: dict[int, dict[str, PortOption]] = {}
    for_guests = (each for each in options if each.ip_version == version and not each.is_for_ovn)
    for position, option in enumerate(for_guests):
        try:
            if position >= _MOST_OPTIONS:
                raise ValueError(f"a port may have {_MOST_OPTIONS}")
            if is_client_id(option):
                result.client_id = _client_id(option.value, version)
                continue
            client_class, code = _parse_name(option.name, version)
            if other := chosen.get(code, {}).get(client_class):
                raise ValueError(f"{other.name!r} is the same option")
            if code in chosen and (version, code) in codes.CONTAINERS:
                raise ValueError("Kea would mix its suboptions with those for another tag")
            if version == 4 and code in (codes.NEXT_SERVER, codes.HOST_NAME):
                result.fields |= _field(code, client_class, option.value)
            else:
                parts = frozenset(_encode(code, option.value, version))
                size = sum(len(part.data) + 2 * bool(part.space) for part in parts)
                if version == 4 and size > LONGEST_OPTION:
                    raise ValueError(f"it is longer than {LONGEST_OPTION} bytes")
                chosen.setdefault(code, {})[client_class] = PortOption(option.name, parts)
        except ValueError as error:
            result.left_out.append((option.name, str(error)))
    for code, by_class in sorted(chosen.items()):
        result.options += _with_classes(by_class)
        # iPXE prefers the header to the option, so a value for only some clients must stay out.
        if version == 4 and code in _HEADER and by_class.keys() == {""}:
            [part], (name, fits) = by_class[""].parts, _HEADER[code]
            result.fields |= {name: part.data.decode()} if fits.fullmatch(part.data) else {}
    return result


def is_client_id(option: DhcpOption) -> bool:
    name = option.name.strip().lower()
    return name == "client-id" or (name, option.ip_version) == ("61", 4)


def _parse_name(name: str, version: int) -> tuple[str, int]:
    tag, _, option = (part.strip() for part in name.lower().rpartition(","))
    if tag not in _TAGS[version]:
        raise ValueError(f"only the tags {' and '.join(filter(None, _TAGS[version]))} are known")
    code = (
        int(option) if option.isascii() and option.isdigit() else codes.CODES[version].get(option)
    )
    if code is None or code >= (256 if version == 4 else 65536):
        raise ValueError(f"DHCPv{version} has no such option")
    if code in codes.PROTOCOL[version]:
        raise ValueError("only the server may set it")
    return _TAGS[version][tag], code


def _encode(code: int, value: str, version: int) -> list[Option]:
    if not value.strip():
        if (version, code) == (4, codes.ROUTES):  # Kea wants a valid value even for this.
            return [Option(code, bytes(5), never_send=True)]
        raise ValueError("it has no value")
    if container := codes.CONTAINERS.get((version, code)):
        space, split = container
        parts = [Option(subcode, data, space=space) for subcode, data in split(value)]
        if len({part.code for part in parts}) < len(parts):
            raise ValueError("Kea sends only one suboption of each kind")
        return [Option(code, b""), *parts]
    _, encode = codes.KNOWN[version].get(code, ("", values.guessed))
    if not (data := encode(value)):
        raise ValueError("it has no value")
    # dnsmasq gives these two also to a client that does not ask for them.
    return [Option(code, data, always_send=version == 4 and code in _HEADER)]


def _with_classes(by_class: dict[str, PortOption]) -> list[PortOption]:
    """A value without a tag is for the clients that no tagged value is for."""
    if by_class.keys() == {""}:
        return [by_class[""]]
    given = {name: by_class.get(name) or by_class.get("") for name in (_IPXE, _NOT_IPXE)}
    return [
        each._replace(parts=frozenset(part._replace(client_class=name) for part in each.parts))
        for name, each in given.items()
        if each
    ]


def _field(code: int, client_class: str, value: str) -> dict[str, str]:
    if client_class:
        raise ValueError("Kea cannot make it depend on a tag")
    if code == codes.NEXT_SERVER:
        if (packed := values.ipv4_addresses(value)[:4]) == b"\xff" * 4:
            raise ValueError("it is the broadcast address")
        return {"next_server": str(IPv4Address(packed))}
    if not re.fullmatch(r"[A-Za-z0-9-]{1,63}(\.[A-Za-z0-9-]{1,63}){0,2}", value):
        raise ValueError("it is no host name")
    return {"hostname": value.lower()}


def _client_id(value: str, version: int) -> Identifier:
    data = values.hexadecimal(value) or values.text(value)
    if not 3 <= len(data) <= 128:
        raise ValueError("it must have 3 to 128 bytes")
    return Identifier("client-id" if version == 4 else "duid", data.hex(":"))
