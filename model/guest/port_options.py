"""A port's `extra_dhcp_opts`, read as dnsmasq reads them. A tenant types these freely."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import NamedTuple

from ..resources import DhcpOption
from . import option_codes as codes
from . import option_names, option_values
from .option_names import Client, Name

#: It bounds the work that one port can cause.
_MOST_OPTIONS = 64
#: By code, the options that DHCPv4's header has a field for, and what fits into that field.
BOOT_FIELDS = {
    codes.BOOT_FILE: re.compile(rb"[ -\xff]{1,127}"),
    codes.TFTP_SERVER: re.compile(rb"[ -\xff]{1,63}"),
    codes.NEXT_SERVER: re.compile(rb".{4}", re.DOTALL),
}
#: An option's name as it was typed, and why no guest gets the option.
LeftOut = tuple[str, str]


class Limits(NamedTuple):
    """What a DHCP server can send, where that decides which of a port's options wins."""

    #: The bytes of a DHCPv4 option that is put together from suboptions.
    longest_option: int = codes.LONGEST_OPTION
    #: Whether the host name, option 12, may differ between kinds of client.
    tagged_host_name: bool = True


class Value(NamedTuple):
    #: As it was typed. For suboptions, all their names.
    name: str
    data: bytes


@dataclass(frozen=True, slots=True)
class PortOptions:
    """For one IP version."""

    #: What each kind of client gets. Routes without data mean "send no routes".
    by_code: Mapping[int, Mapping[Client, Value]]
    #: The client id or DUID by which the port asks to be known, besides its MAC.
    client_id: bytes | None
    left_out: tuple[LeftOut, ...]

    def boot_fields(self, client: Client) -> dict[int, bytes]:
        """By code, the client's boot file, server name and next server, if they fit the header."""
        return {
            code: value.data
            for code, field in BOOT_FIELDS.items()
            if (value := self.by_code.get(code, {}).get(client)) and field.fullmatch(value.data)
        }


class _Candidate(NamedTuple):
    """An option that is valid by itself. Another may still override it."""

    name: str
    parsed: Name
    data: bytes


def read(options: Iterable[DhcpOption], version: int, limits: Limits) -> PortOptions:
    """A bad option is left out with its reason, and costs the port none of the others."""
    client_id, candidates, left_out = None, [], []
    for_guests = (each for each in options if each.ip_version == version and not each.is_for_ovn)
    # Neutron's order varies, and the same options must give the same result.
    for position, option in enumerate(sorted(for_guests, key=lambda each: each.name)):
        try:
            if position >= _MOST_OPTIONS:
                raise ValueError(f"a port may have {_MOST_OPTIONS}")
            if is_client_id(option):
                client_id = _client_id(option.value)
            else:
                name = option_names.parse(option.name, version)
                data = _encode(name, option.value, version, limits)
                candidates.append(_Candidate(option.name, name, data))
        except ValueError as error:
            left_out.append((option.name, str(error)))
    by_code = _choose(candidates, version, limits, left_out)
    return PortOptions(by_code, client_id, tuple(left_out))


def is_client_id(option: DhcpOption) -> bool:
    name = option.name.strip().lower()
    return name == "client-id" or (name, option.ip_version) == ("61", 4)


def _encode(name: Name, value: str, version: int, limits: Limits) -> bytes:
    # A suboption's code, or one of DHCPv6, means something else.
    dhcpv4_code = name.code if version == 4 and name.outer is None else None
    if not value.strip() and dhcpv4_code != codes.ROUTES:
        raise ValueError("it has no value")
    known = codes.KNOWN[version] if name.outer is None else {}
    _, encode = known.get(name.code, ("", codes.GUESSED[version]))
    data = encode(value)
    if not data and value.strip() not in ("", '""'):
        raise ValueError("it has no value")
    if name.outer is not None:
        return option_values.suboption(name.code, data, 1 if version == 4 else 2)
    if dhcpv4_code == codes.NEXT_SERVER:
        if data[:4] == b"\xff" * 4:
            raise ValueError("it is the broadcast address")
        return IPv4Address(data[:4]).packed
    if dhcpv4_code == codes.HOST_NAME:
        if len(name.clients) == 1 and not limits.tagged_host_name:
            raise ValueError("the DHCP server cannot make it depend on a tag")
        if not re.fullmatch(rb"[A-Za-z0-9-]{1,63}(\.[A-Za-z0-9-]{1,63}){0,2}", data):
            raise ValueError("it is no host name")
    return data


def _choose(
    candidates: list[_Candidate], version: int, limits: Limits, left_out: list[LeftOut]
) -> dict[int, dict[Client, Value]]:
    """Where several match a client, suboptions win, then more tags, and then the last by name."""
    chosen: dict[int, dict[Client, Value]] = {}
    whole = [each for each in candidates if each.parsed.outer is None]
    inner = [each for each in candidates if each.parsed.outer is not None]
    joined = _joined(inner, version, limits.longest_option, left_out)
    for name, parsed, data in (*sorted(whole, key=lambda each: each.parsed.tag_count), *joined):
        chosen.setdefault(parsed.code, {}).update(dict.fromkeys(parsed.clients, Value(name, data)))
    for name, parsed, data in whole:
        if Value(name, data) not in (winners := chosen[parsed.code]).values():
            left_out.append((name, f"{winners[min(parsed.clients)].name!r} is the same option"))
    return chosen


def _joined(
    inner: list[_Candidate], version: int, longest: int, left_out: list[LeftOut]
) -> Iterator[_Candidate]:
    """The options that `encap:` and `vi-encap:` make. dnsmasq puts the last suboption first."""
    # By the outer code and the client, and then by enterprise, which `encap:` has none of.
    groups: dict[tuple[int, Client], dict[int | None, list[_Candidate]]] = {}
    for each in reversed(inner):
        for client in each.parsed.clients:
            group = groups.setdefault((each.parsed.outer or 0, client), {})
            group.setdefault(each.parsed.enterprise, []).append(each)
    for (code, client), group in sorted(groups.items(), key=lambda item: item[0]):
        names = " and ".join(sorted(each.name for some in group.values() for each in some))
        bodies = {key: b"".join(each.data for each in some) for key, some in group.items()}
        if version == 6 and len(bodies) > 1:
            why = "a port may have suboptions for only one enterprise"
        elif version == 4 and sum(map(len, bodies.values())) > longest:
            why = f"it is longer than {longest} bytes"
        else:
            data = b"".join(
                body + b"\xff"
                if key is None
                else key.to_bytes(4) + (bytes([len(body)]) if version == 4 else b"") + body
                for key, body in bodies.items()
            )
            yield _Candidate(names, Name(code, frozenset([client])), data)
            continue
        if (names, why) not in left_out:
            left_out.append((names, why))


def _client_id(value: str) -> bytes:
    data = option_values.hexadecimal(value) or option_values.text(value)
    if not 3 <= len(data) <= 128:
        raise ValueError("it must have 3 to 128 bytes")
    return data
