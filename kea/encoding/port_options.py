"""How a port's own options are put into its reservation: as options, fields and client classes."""

import socket
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ...model.guest import option_codes as codes
from ...model.guest import port_options
from ...model.guest.option_names import Client
from ...model.guest.port_options import LeftOut, Limits, PortOptions, Value
from ...model.resources import DhcpOption
from .fixed_classes import FIRMWARE, IPXE, NOT_IPXE, PLAIN
from .option_parts import CONTAINERS, is_plain_suboptions, parts_of
from .records import LONGEST_OPTION, Identifier, Option, PortClass, PortOption

_LIMITS = Limits(LONGEST_OPTION, tagged_host_name=False)
#: Kea would send more in fragments, which a client without an address does not put together.
_MOST_BYTES = 900
#: By code, the field of `Reservation` and of `PortClass` that fills the header.
_HEADER = {
    codes.BOOT_FILE: "boot_file",
    codes.TFTP_SERVER: "server_name",
    codes.NEXT_SERVER: "next_server",
}
#: Some firmware reads 66 and 67 up to a zero byte, and Kea cuts off one that comes last.
_ENDING = b"\0 "


@dataclass
class Translation:
    """A port's options of one IP version, in Kea's terms."""

    options: list[PortOption] = field(default_factory=list)
    #: Further fields of its `Reservation`, by name.
    fields: dict[str, Any] = field(default_factory=dict)
    client_id: Identifier | None = None
    left_out: list[LeftOut] = field(default_factory=list)


def translate(options: Collection[DhcpOption], version: int) -> Translation:
    if not options:
        return Translation()
    told = port_options.read(options, version, _LIMITS)
    result = Translation(left_out=list(told.left_out))
    if told.client_id:
        kind = "client-id" if version == 4 else "duid"
        result.client_id = Identifier(kind, told.client_id.hex(":"))
    if told.by_code:
        _Writer(told, version, result).write()
    return result


class _Writer:
    """In its methods, `clients` is the fixed class that gets a value, or empty for all clients."""

    def __init__(self, told: PortOptions, version: int, result: Translation) -> None:
        self._told, self._version, self._result = told, version, result
        self._header = told.boot_fields(Client.NOT_IPXE) if version == 4 else {}
        #: By fixed class, the fields of a `PortClass`.
        self._classes: dict[str, dict[str, Any]] = {}
        #: By code, the bytes in a reply, and whether it is sent unasked.
        self._sizes: dict[int, tuple[int, bool]] = {}

    def write(self) -> None:
        # Boot fields first: if not all options fit, the port should at least boot.
        for code in sorted(self._told.by_code, key=lambda code: (code not in _HEADER, code)):
            by_client = self._told.by_code[code]
            ipxe, other = by_client.get(Client.IPXE), by_client.get(Client.NOT_IPXE)
            is_for_all = ipxe and other and ipxe.data == other.data
            for clients, value in [("", ipxe)] if is_for_all else [(IPXE, ipxe), (NOT_IPXE, other)]:
                if value is None:
                    continue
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
        data = value.data
        if self._version == 6:
            self._add(value, clients, parts_of(code, data, 6))
        elif code == codes.HOST_NAME:
            self._result.fields["hostname"] = data.decode().lower()
        elif code == codes.NEXT_SERVER:
            self._set_header(clients, _HEADER[code], socket.inet_ntoa(data))
        elif code in _HEADER:
            self._write_boot_name(code, clients, value)
        elif code == codes.ROUTES and not data:  # To withhold them, Kea wants a valid value.
            self._add(value, clients, [Option(code, bytes(5), never_send=True)])
        elif code == codes.VENDOR and (clients or not is_plain_suboptions(data)):
            self._take_room(code, len(data))
            self._classes.setdefault(clients, {})["vendor_data"] = data.hex()
        else:
            parts = parts_of(code, data, 4)
            self._take_room(code, len(data))
            self._add(value, clients, parts)

    def _write_boot_name(self, code: int, clients: str, value: Value) -> None:
        """Firmware gets it in the header, which all firmware reads rightly, and not as an option.

        iPXE prefers the header to the option, so a value that is not for iPXE needs a class.
        """
        data, next_server = value.data, self._header.get(codes.NEXT_SERVER)
        is_in_header = clients != IPXE and code in self._header
        # Some firmware takes its server from option 66 alone, unless there is a next server.
        is_next_server = next_server and data == socket.inet_ntoa(next_server).encode()
        header_is_enough = is_in_header and (code == codes.BOOT_FILE or is_next_server)
        not_firmware = {"": f"{IPXE},{PLAIN}", IPXE: IPXE, NOT_IPXE: PLAIN}[clients]
        # dnsmasq uses the header for a client that does not ask, and here that may be empty.
        unasked = bool(clients) or not is_in_header
        parts = [Option(code, data, not_firmware, always_send=unasked)]
        # Firmware gets the option too if the header is not enough. It also does if the header
        # needs a class, in case the server lacks that class. The class then withholds the option.
        if clients == NOT_IPXE or not (clients or header_is_enough):
            ended = data + _ENDING if data and len(data + _ENDING) <= LONGEST_OPTION else data
            parts.append(Option(code, ended, FIRMWARE, always_send=unasked))
        self._take_room(code, max(len(part.data) for part in parts), unasked=unasked)
        self._add(value, "", parts)
        if is_in_header:
            for each in (FIRMWARE, PLAIN) if clients else ("",):
                # Kea takes each character of a JSON string for one byte.
                self._set_header(each, _HEADER[code], data.decode("latin-1"))
        if clients and header_is_enough:
            of_firmware = self._classes[FIRMWARE]
            of_firmware["withheld"] = (*of_firmware.get("withheld", ()), code)

    def _set_header(self, clients: str, header_field: str, text: str) -> None:
        fields = self._classes.setdefault(clients, {}) if clients else self._result.fields
        fields[header_field] = text

    def _take_room(self, code: int, size: int, *, unasked: bool = False) -> None:
        """Counts the option's bytes in a reply. Raises ValueError if they do not fit."""
        if size > LONGEST_OPTION:
            raise ValueError(f"it is longer than {LONGEST_OPTION} bytes")
        others = sum(size for other, (size, _) in self._sizes.items() if other != code)
        if others + 2 + size > _MOST_BYTES:
            raise ValueError(f"a port's options may have {_MOST_BYTES} bytes in all")
        self._sizes[code] = max((2 + size, unasked), self._sizes.get(code, (0, False)))

    def _add(self, value: Value, clients: str, parts: list[Option]) -> None:
        if clients and any(part.space for part in parts):
            taken = {part.space for option in self._result.options for part in option.parts}
            if taken & {part.space for part in parts} & {*CONTAINERS.values()}:
                raise ValueError("Kea would mix its suboptions with those for another tag")
        own = (part._replace(client_class=clients) for part in parts) if clients else parts
        self._result.options.append(PortOption(value.name, frozenset(own)))
