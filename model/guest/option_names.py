"""What dnsmasq makes of an option's name, once Neutron's driver has written it into its file."""

import functools
from collections.abc import Set
from enum import StrEnum
from typing import NamedTuple

from . import option_codes as codes

#: By IP version, the tags that Neutron's command line sets for iPXE, and for every guest.
_IPXE_TAG = {4: "ipxe", 6: "ipxe6"}
_SET_FOR_ALL = {4: ("known",), 6: ("known", "dhcpv6")}
#: Tags that begin so name a port, a subnet or dnsmasq's device. They may be set, so their negation
#: does not match every client.
_OF_THE_AGENT = ("port-", "subnet-", "tap", "ns-")
_LARGEST_CODE = {4: 255, 6: 65535}


class Client(StrEnum):
    """The kinds of client that a tag can tell apart."""

    #: It sends option 175, or in DHCPv6 the user class "iPXE".
    IPXE = "ipxe"
    NOT_IPXE = "not-ipxe"


_EVERYONE = frozenset(Client)


class Name(NamedTuple):
    code: int
    #: Those that match all its tags.
    clients: frozenset[Client]
    tag_count: int = 0
    #: For a suboption, the option around it.
    outer: int | None = None
    enterprise: int | None = None


@functools.lru_cache(maxsize=1024)  # Most ports of a network have the same few names.
def parse(name: str, version: int) -> Name:
    """Raises ValueError. The name may be a list, such as "tag:!ipxe,encap:175,1"."""
    *before, option = (part.strip() for part in name.split(","))
    # Neutron's driver passes a list on to dnsmasq only if it begins with a tag.
    if before and not before[0].lower().startswith("tag:"):
        raise ValueError("DHCP agents ignore it too, unless it begins with 'tag:'")
    parsed = Name(_code(option.lower(), version), _EVERYONE)
    for part in before:
        kind, _, rest = part.partition(":")
        if kind == "vendor":
            raise ValueError("an LSN does not repeat the vendor class; set options 43 and 60")
        if kind == "encap" and version == 4:
            parsed = parsed._replace(outer=_number(rest, 254))
        elif kind == "vi-encap":
            outer, enterprise = codes.ENTERPRISE[version], _number(rest, 2**32 - 1)
            parsed = parsed._replace(outer=outer, enterprise=enterprise)
        elif kind in ("encap", "option", "option6") or part.isdigit():
            raise ValueError(f"{part!r} cannot stand before a DHCPv{version} option")
        else:
            tag = rest if kind.lower() in ("tag", "net", "set") else part
            clients = parsed.clients & _clients(tag, version)
            parsed = parsed._replace(clients=clients, tag_count=parsed.tag_count + 1)
    if not parsed.clients:
        raise ValueError("no guest matches its tags")
    if (parsed.code if parsed.outer is None else parsed.outer) in codes.PROTOCOL[version]:
        raise ValueError("only the server may set it")
    return parsed


def _code(option: str, version: int) -> int:
    if option.startswith(("option:", "option6:")):
        raise ValueError("DHCP agents ignore it too; leave out 'option:' or 'option6:'")
    is_number = option.isascii() and option.isdigit()
    code = int(option) if is_number else codes.CODES[version].get(option)
    if code is None or code > _LARGEST_CODE[version]:
        raise ValueError(f"DHCPv{version} has no such option")
    return code


def _number(text: str, largest: int) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text) <= largest):
        raise ValueError(f"{text!r} is no number from 1 to {largest}")
    return int(text)


def _clients(tag: str, version: int) -> Set[Client]:
    """A tag that nothing sets matches no client, so its negation matches all."""
    is_negated = tag.startswith(("!", "#"))
    tag = tag[is_negated:]
    if tag == _IPXE_TAG[version]:
        return {Client.NOT_IPXE if is_negated else Client.IPXE}
    if tag in _SET_FOR_ALL[version]:
        return set() if is_negated else _EVERYONE
    if is_negated and not tag.startswith(_OF_THE_AGENT):
        return _EVERYONE
    known = " and ".join((_IPXE_TAG[version], *_SET_FOR_ALL[version]))
    raise ValueError(f"only the tags {known} are ever set, and not {tag!r}")
