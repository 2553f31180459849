"""From the values that were chosen for a port to its reservation's options, fields and classes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import option_codes as codes
from .fixed_classes import FIRMWARE, IPXE, NOT_IPXE, PLAIN
from .option_names import Name
from .option_parts import is_plain_suboptions, parts_of
from .records import LONGEST_OPTION, Identifier, Option, PortClass, PortOption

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


class Value(NamedTuple):
    #: As it was typed.
    name: str
    parsed: Name
    data: bytes


#: By `IPXE` or `NOT_IPXE`.
ByClient = dict[str, Value]


class Writer:
    def __init__(self, result: Translation, version: int) -> None:
        self._result, self._version = result, version
        #: By fixed class, the fields of a `PortClass`.
        self._classes: dict[str, dict[str, Any]] = {}
        #: By code, the bytes in a reply, and whether it is sent unasked.
        self._sizes: dict[int, tuple[int, bool]] = {}
        self._next_server = b""

    def write(self, chosen: Mapping[int, ByClient]) -> None:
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

    def _write(self, code: int, clients: str, value: Value) -> None:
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

    def _write_boot_name(self, code: int, clients: str, value: Value) -> None:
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

    def _add(self, value: Value, clients: str, parts: list[Option]) -> None:
        if clients and any(part.space for part in parts):
            taken = {part.space for option in self._result.options for part in option.parts}
            if taken & {part.space for part in parts} & {*codes.CONTAINERS.values()}:
                raise ValueError("Kea would mix its suboptions with those for another tag")
        own = (part._replace(client_class=clients) for part in parts) if clients else parts
        self._result.options.append(PortOption(value.name, frozenset(own)))
