"""From a port's `extra_dhcp_opts` to what its reservation holds. A tenant types these freely."""

import re
from collections.abc import Iterable, Iterator
from ipaddress import IPv4Address

from ...model.resources import DhcpOption
from . import option_codes as codes
from . import option_names, values
from .option_names import Name
from .option_writer import ByClient, Translation, Value, Writer
from .records import LONGEST_OPTION, Identifier

#: Each new one costs requests.
_MOST_OPTIONS = 64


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
                read.append(Value(option.name, name, _encode(name, option.value, version)))
        except ValueError as error:
            result.left_out.append((option.name, str(error)))
    if read:
        Writer(result, version).write(_choose(read, version, result.left_out))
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
    read: list[Value], version: int, left_out: list[tuple[str, str]]
) -> dict[int, ByClient]:
    """By code. Where several match a client, suboptions win, then more tags, and then the last."""
    chosen: dict[int, ByClient] = {}
    whole = [each for each in read if each.parsed.outer is None]
    inner = [each for each in read if each.parsed.outer is not None]
    joined = list(_joined(inner, version, left_out))
    for each in (*sorted(whole, key=lambda each: each.parsed.tag_count), *joined):
        chosen.setdefault(each.parsed.code, {}).update(dict.fromkeys(each.parsed.clients, each))
    for each in whole:
        if each not in (winners := chosen[each.parsed.code]).values():
            other = winners[min(each.parsed.clients)]
            left_out.append((each.name, f"{other.name!r} is the same option"))
    return chosen


def _joined(inner: list[Value], version: int, left_out: list[tuple[str, str]]) -> Iterator[Value]:
    """The options that `encap:` and `vi-encap:` make. dnsmasq puts the last suboption first."""
    groups: dict[tuple[int, str], dict[int | None, list[Value]]] = {}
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
            yield Value(names, Name(code, frozenset([clients])), data)
            continue
        if (names, why) not in left_out:
            left_out.append((names, why))


def _client_id(value: str, version: int) -> Identifier:
    data = values.hexadecimal(value) or values.text(value)
    if not 3 <= len(data) <= 128:
        raise ValueError("it must have 3 to 128 bytes")
    return Identifier("client-id" if version == 4 else "duid", data.hex(":"))
