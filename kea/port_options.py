"""From a port's `extra_dhcp_opts` to what its reservation holds. A tenant types these freely."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address
from typing import Any, NamedTuple

from ..model.resources import DhcpOption
from . import option_codes as codes
from . import option_names, values
from .fixed_classes import FIRMWARE, IPXE, NOT_IPXE, PLAIN
from .option_names import Name
from .option_parts import is_plain_suboptions, parts_of
from .records import LONGEST_OPTION, Identifier, Option, PortClass, PortOption

#: Each new one costs requests.
_MOST_OPTIONS = 64
#: Kea would send more in fragments, which a client without an address does not put together.
_MOST_BYTES = 900
#: By code: the reservation's field for a part of the BOOTP header, and what fits into that.
_HEADER = {
    codes.BOOT_FILE: ("boot_file", re.compile(rb"[ -\xff]{1,127}")),
    codes.TFTP_SERVER: ("server_name", re.compile(rb"[ -\xff]{1,63}")),
    codes.NEXT_SERVER: ("next_server", re.compile(rb".+")),
}
#: Some firmware reads 66 and 67 up to a zero byte, and Kea cuts off one that comes last.
_ENDING = b"\0 "


@dataclass
class Translation:
    options: list[PortOption] = field(default_factory=list)
    #: Fields of the reservation.
    fields: dict[str, Any] = field(default_factory=dict)
    client_id: Identifier | None = None
    #: Pairs of an option's name, and why it is left out.
    left_out: list[tuple[str, str]] = field(default_factory=list)


class _Value(NamedTuple):
    #: As it was typed.
    name: str
    parsed: Name
    data: bytes


#: By `IPXE` or `NOT_IPXE`.
_ByClient = dict[str, _Value]


def translate(options: Iterable[DhcpOption], version: int) -> Translation:
    result, read = Translation(), []
    for_guests = (each for each in options if each.ip_version == version and not each.is_for_ovn)
    # Neutron's order varies, and the same options must give the same reservation.
    for position, option in enumerate(sorted(for_guests, key=lambda each: each.name)):
        try:
            if position >= _MOST_OPTIONS:
                raise ValueError(f"a port may have {_MOST_OPTIONS}")
            if is_client_id(option):
                result.client_id = _client_id(option.value, version)
            else:
                name = option_names.parse(option.name, version)
                read.append(_Value(option.name, name, _encode(name, option.value, version)))
        except ValueError as error:
            result.left_out.append((option.name, str(error)))
    if read:
        _Writer(result, version).write(_choose(read, version, result.left_out))
    return result


def is_client_id(option: DhcpOption) -> bool:
    name = option.name.strip().lower()
    return name == "client-id" or (name, option.ip_version) == ("61", 4)


def _encode(name: Name, value: str, version: int) -> bytes:
    is_field = version == 4 and name.outer is None
    if not value.strip() and not (is_field and name.code == codes.ROUTES):
        raise ValueError("it has no value")
    known = codes.KNOWN[version] if name.outer is None else {}
    data = known.get(name.code, ("", codes.GUESSED[version]))[1](value)
    if not data and value.strip() not in ("", '""'):
        raise ValueError("it has no value")
    if name.outer is not None:
        return values.suboption(name.code, data, 1 if version == 4 else 2)
    if is_field and name.code == codes.NEXT_SERVER:
        if data[:4] == b"\xff" * 4:
            raise ValueError("it is the broadcast address")
        return str(IPv4Address(data[:4])).encode()
    if is_field and name.code == codes.HOST_NAME:
        if len(name.clients) == 1:
            raise ValueError("Kea cannot make it depend on a tag")
        if not re.fullmatch(rb"[A-Za-z0-9-]{1,63}(\.[A-Za-z0-9-]{1,63}){0,2}", data):
            raise ValueError("it is no host name")
    return data


def _choose(
    read: list[_Value], version: int, left_out: list[tuple[str, str]]
) -> dict[int, _ByClient]:
    """By code. Where several match a client, that with more tags wins, and then the last."""
    chosen: dict[int, _ByClient] = {}
    whole = [each for each in read if each.parsed.outer is None]
    whole += _joined([each for each in read if each.parsed.outer is not None], version, left_out)
    for each in sorted(whole, key=lambda each: each.parsed.tag_count):
        chosen.setdefault(each.parsed.code, {}).update(dict.fromkeys(each.parsed.clients, each))
    for each in whole:
        if each not in (winners := chosen[each.parsed.code]).values():
            other = winners[min(each.parsed.clients)]
            left_out.append((each.name, f"{other.name!r} is the same option"))
    return chosen


def _joined(inner: list[_Value], version: int, left_out: list[tuple[str, str]]) -> Iterator[_Value]:
    """The options that `encap:` and `vi-encap:` make. dnsmasq puts the last suboption first."""
    groups: dict[tuple[int, str], dict[int | None, list[_Value]]] = {}
    for each in reversed(inner):
        for clients in each.parsed.clients:
            group = groups.setdefault((each.parsed.outer or 0, clients), {})
            group.setdefault(each.parsed.enterprise, []).append(each)
    for (code, clients), group in sorted(groups.items(), key=lambda item: item[0]):
        names = " and ".join(sorted(each.name for some in group.values() for each in some))
        bodies = {key: b"".join(each.data for each in some) for key, some in group.items()}
        if version == 6 and len(bodies) > 1:
            why = "a port may have suboptions for only one enterprise"
        elif version == 4 and sum(map(len, bodies.values())) > LONGEST_OPTION:
            why = f"it is longer than {LONGEST_OPTION} bytes"
        else:
            data = b"".join(
                body + b"\xff"
                if key is None
                else key.to_bytes(4) + (bytes([len(body)]) if version == 4 else b"") + body
                for key, body in bodies.items()
            )
            yield _Value(names, Name(code, frozenset([clients]), _MOST_OPTIONS), data)
            continue
        if (names, why) not in left_out:
            left_out.append((names, why))


class _Writer:
    """Puts the values that were chosen into options, fields and classes."""

    def __init__(self, result: Translation, version: int) -> None:
        self._result, self._version = result, version
        #: By fixed class, the fields of a `PortClass`.
        self._classes: dict[str, dict[str, Any]] = {}
        #: By code, the bytes in a reply, and whether it is sent unasked.
        self._sizes: dict[int, tuple[int, bool]] = {}
        self._next_server = b""

    def write(self, chosen: Mapping[int, _ByClient]) -> None:
        if self._version == 4 and (server := chosen.get(codes.NEXT_SERVER, {}).get(NOT_IPXE)):
            self._next_server = server.data
        # If they do not all fit, the port should at least boot.
        for code in sorted(chosen, key=lambda code: (code not in _HEADER, code)):
            by_client = chosen[code]
            is_for_all = len(by_client) == 2 and by_client[IPXE].data == by_client[NOT_IPXE].data
            for clients, value in (
                [("", by_client[IPXE])] if is_for_all else sorted(by_client.items())
            ):
                try:
                    self._write(code, clients, value)
                except ValueError as error:
                    self._result.left_out.append((value.name, str(error)))
        classes = [PortClass(name, **fields) for name, fields in sorted(self._classes.items())]
        sizes = tuple((code, *size) for code, size in sorted(self._sizes.items()))
        self._result.fields |= {"sizes": sizes} if sizes else {}
        self._result.options.sort(key=lambda option: sorted(option.parts))
        self._result.fields |= {"classes": tuple(classes)} if classes else {}

    def _write(self, code: int, clients: str, value: _Value) -> None:
        """`clients` is a fixed class, or empty for all."""
        data = value.data
        if self._version == 6:
            self._add(value, clients, parts_of(code, data, 6))
        elif code == codes.HOST_NAME:
            self._result.fields["hostname"] = data.decode().lower()
        elif code == codes.NEXT_SERVER:
            self._set(clients, "next_server", data.decode())
        elif code in _HEADER:
            self._write_boot_name(code, clients, value)
        elif code == codes.ROUTES and not data:  # Kea wants a valid value even for this.
            self._add(value, clients, [Option(code, bytes(5), never_send=True)])
        elif code == codes.VENDOR and (clients or not is_plain_suboptions(data)):
            self._count(code, len(data))
            self._classes.setdefault(clients, {})["vendor_data"] = data.hex()
        else:
            parts = parts_of(code, data, 4)
            self._count(code, len(data))
            self._add(value, clients, parts)

    def _write_boot_name(self, code: int, clients: str, value: _Value) -> None:
        """Firmware gets it in the header, which all firmware reads rightly, and not as an option.

        iPXE prefers the header to the option, so a value that is not for iPXE needs a class.
        """
        data, (header_field, fits) = value.data, _HEADER[code]
        is_in_header = clients != IPXE and bool(fits.fullmatch(data))
        # Some firmware takes its server from option 66 alone, unless there is a next server.
        is_enough = is_in_header and (code == codes.BOOT_FILE or data == self._next_server)
        others = {"": f"{IPXE},{PLAIN}", IPXE: IPXE, NOT_IPXE: PLAIN}[clients]
        # dnsmasq uses the header for a client that does not ask, and here that may be empty.
        unasked = bool(clients) or not is_in_header
        parts = [Option(code, data, others, always_send=unasked)]
        # With a class, this serves while the server lacks that class.
        if clients == NOT_IPXE or not (clients or is_enough):
            ended = data + _ENDING if data and len(data + _ENDING) <= LONGEST_OPTION else data
            parts.append(Option(code, ended, FIRMWARE, always_send=unasked))
        self._count(code, max(len(part.data) for part in parts), unasked=unasked)
        self._add(value, "", parts)
        if is_in_header:
            for each in (FIRMWARE, PLAIN) if clients else ("",):
                # Kea takes each character of a JSON string for one byte.
                self._set(each, header_field, data.decode("latin-1"))
        if clients and is_enough:
            self._classes[FIRMWARE]["withheld"] = (
                *self._classes[FIRMWARE].get("withheld", ()),
                code,
            )

    def _set(self, clients: str, header_field: str, text: str) -> None:
        fields = self._classes.setdefault(clients, {}) if clients else self._result.fields
        fields[header_field] = text

    def _count(self, code: int, size: int, *, unasked: bool = False) -> None:
        if size > LONGEST_OPTION:
            raise ValueError(f"it is longer than {LONGEST_OPTION} bytes")
        others = sum(size for other, (size, _) in self._sizes.items() if other != code)
        if others + 2 + size > _MOST_BYTES:
            raise ValueError(f"a port's options may have {_MOST_BYTES} bytes in all")
        self._sizes[code] = max((2 + size, unasked), self._sizes.get(code, (0, False)))

    def _add(self, value: _Value, clients: str, parts: list[Option]) -> None:
        if clients and any(part.space for part in parts):
            taken = {part.space for option in self._result.options for part in option.parts}
            if taken & {part.space for part in parts} & {*codes.CONTAINERS.values()}:
                raise ValueError("Kea would mix its suboptions with those for another tag")
        own = (part._replace(client_class=clients) for part in parts) if clients else parts
        self._result.options.append(PortOption(value.name, frozenset(own)))


def _client_id(value: str, version: int) -> Identifier:
    data = values.hexadecimal(value) or values.text(value)
    if not 3 <= len(data) <= 128:
        raise ValueError("it must have 3 to 128 bytes")
    return Identifier("client-id" if version == 4 else "duid", data.hex(":"))
