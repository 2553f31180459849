"""DHCP messages of any kind, and a client that shows every byte of a reply."""

import ipaddress
import os
import socket
import struct

from neutron_lsn.nsx.simulator.namespaces import call_in

_HEADER = struct.Struct("!4B4s2H4s4s4s4s16s64s128s4s")
_COOKIE = bytes([99, 130, 83, 99])
_OVERLOAD = 52
#: By message type. A reply to BOOTP has none.
KINDS = ("BOOTP", "DISCOVER", "OFFER", "REQUEST", "DECLINE", "ACK", "NAK", "RELEASE", "INFORM")
KINDS_6 = (
    *(None, "Solicit", "Advertise", "Request", "Confirm", "Renew", "Rebind", "Reply", "Release"),
    *("Decline", "Reconfigure", "Information-request", "Relay-forward", "Relay-reply"),
)
#: All but those that only a client or a relay sends.
EVERY_OPTION = bytes(code for code in range(1, 255) if code not in (50, 52, 55, 57, 61, 82, 108))
EVERY_OPTION_6 = b"".join(code.to_bytes(2) for code in range(21, 65))


def packed(address):
    """Of an IP address or a MAC."""
    try:
        return ipaddress.ip_address(address).packed
    except ValueError:
        return bytes.fromhex(address.replace(":", ""))


def build_ipv4(
    kind,
    mac_address,
    transaction,
    options=None,
    *,
    ciaddr="0.0.0.0",
    flags=0x8000,
    htype=1,
    hlen=6,
    secs=0,
    sname=b"",
    file=b"",
    cookie=_COOKIE,
    end=b"\xff",
    size=300,
):
    """An option whose value is None is left out."""
    numbers = 1, htype, hlen, 0, transaction, secs, flags
    addresses = packed(ciaddr), b"", b"", b"", packed(mac_address)
    options = {53: None if kind == "BOOTP" else bytes([KINDS.index(kind)]), **(options or {})}
    header = _HEADER.pack(*numbers, *addresses, sname, file, cookie)
    return (header + pack_options(options) + end).ljust(size, b"\0")


def pack_options(options):
    return b"".join(bytes([c, len(data)]) + data for c, data in options.items() if data is not None)


def relay_ipv4(message, giaddr, suboptions=None):
    """As a relay forwards it, with option 82 if there are suboptions."""
    message = message[:3] + b"\1" + message[4:24] + packed(giaddr) + message[28:]
    if not suboptions:
        return message
    options = dict(_options(message[_HEADER.size :])) | {82: pack_options(suboptions)}
    return message[: _HEADER.size] + pack_options(options) + b"\xff"


def parse_ipv4(reply):
    """The options by code, and the header's fields by name."""
    fields, found = _HEADER.unpack_from(reply), {}
    areas = {"options": reply[_HEADER.size :], "file": fields[13], "server name": fields[12]}
    for bit, name in enumerate(areas):
        if not bit or found.get(_OVERLOAD, b"\0")[0] & bit:
            for code, data in _options(areas[name]):
                found[code] = found.get(code, b"") + data
            areas[name] = b""
    return found | {
        "address": socket.inet_ntoa(fields[8]),
        "next server": socket.inet_ntoa(fields[9]),
        "server name": areas["server name"].rstrip(b"\0"),
        "file": areas["file"].rstrip(b"\0"),
    }


def kind_of(parsed):
    """Of what `parse_ipv4` gives."""
    return KINDS[parsed.get(53, b"\0")[0]]


def _options(rest):
    while rest and rest[0] != 255:
        size = 2 + rest[1] if rest[0] else 1
        if rest[0]:
            yield rest[0], rest[2:size]
        rest = rest[size:]


def build_ipv6(kind, transaction, options):
    """An option's value may be a list, for several of its kind."""
    return bytes([KINDS_6.index(kind)]) + transaction + pack_options_6(options)


def pack_options_6(options):
    lists = {c: data if isinstance(data, list) else [data] for c, data in options.items()}
    pairs = ((c, data) for c in lists for data in lists[c] if data is not None)
    return b"".join(struct.pack("!2H", c, len(data)) + data for c, data in pairs)


def duid_of(mac_address):
    return b"\0\3\0\1" + packed(mac_address)


def ia_na(iaid, *addresses):
    """The value of option 3."""
    listed = [packed(address) + bytes(8) for address in addresses]
    return iaid.to_bytes(4) + bytes(8) + pack_options_6({5: listed})


def relay_ipv6(message, link_address, peer_address, options=None, hops=0):
    header = bytes([KINDS_6.index("Relay-forward"), hops])
    header += packed(link_address) + packed(peer_address)
    return header + pack_options_6({**(options or {}), 9: message})


def unwrap_ipv6(message):
    """What the last relay gives the client."""
    while message[0] == KINDS_6.index("Relay-reply"):
        message = dict(options_6(message[34:]))[9]
    return message


def options_6(rest):
    while rest:
        code, size = struct.unpack_from("!2H", rest)
        yield code, rest[4 : 4 + size]
        rest = rest[4 + size :]


def parse_ipv6(reply):
    """The options by code, and the last address and its times by name."""
    found = dict(options_6(reply[4:]))
    if 3 in found and (address := dict(options_6(found[3][12:])).get(5)):
        found["address"] = str(ipaddress.IPv6Address(address[:16]))
        found["times"] = struct.unpack("!4I", found[3][4:12] + address[16:24])
    return found


def bindings_ipv6(reply):
    """By IAID: the status code, T1 and T2, and by address its preferred and valid lifetimes."""
    found = {}
    for body in (data for code, data in options_6(reply[4:]) if code == 3):
        inner = list(options_6(body[12:]))
        found[int.from_bytes(body[:4])] = {
            "status": status_of(dict(inner)),
            "timers": struct.unpack("!2I", body[4:12]),
            "addresses": {
                str(ipaddress.IPv6Address(data[:16])): struct.unpack("!2I", data[16:24])
                for code, data in inner
                if code == 5
            },
        }
    return found


def status_of(options):
    """DHCPv6 means success if it gives none."""
    return int.from_bytes(options.get(13, b"")[:2])


def _exchange(client, message, destination, is_reply, patience, tries=3):
    client.settimeout(patience / tries)
    for _ in range(tries):
        client.sendto(message, destination)
        try:
            for _ in range(20):
                if is_reply(reply := client.recv(4000)):
                    return reply
        except TimeoutError:
            continue
    return None


def ask_ipv4(
    namespace, mac_address, asked=EVERY_OPTION, more=None, reboot_with=None, patience=6, tries=3
):
    """The acknowledgement's options by code, and its header's fields by name; or None."""
    transaction = os.urandom(4)

    def send(client, kind, wanted_kind, options):
        options = {55: asked, 57: (1500).to_bytes(2), **options, **(more or {})}
        reply = _exchange(
            client,
            build_ipv4(kind, mac_address, transaction, options),
            ("255.255.255.255", 67),
            lambda r: r[4:8] == transaction and kind_of(parse_ipv4(r)) == wanted_kind,
            patience,
            tries,
        )
        return reply and parse_ipv4(reply)

    def converse():
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
            client.bind(("", 68))
            if reboot_with:
                return send(client, "REQUEST", "ACK", {50: packed(reboot_with)})
            if offer := send(client, "DISCOVER", "OFFER", {}):
                return send(client, "REQUEST", "ACK", {50: packed(offer["address"]), 54: offer[54]})
            return None

    return call_in(namespace, converse)


def ask_ipv6(namespace, mac_address, more=None, stateless=False, patience=6):
    """The reply's options by code, and its address and times by name; or None."""
    own = {1: duid_of(mac_address), 8: bytes(2), 6: EVERY_OPTION_6, **(more or {})}

    def send(client, kind, options):
        message = build_ipv6(kind, transaction := os.urandom(3), own | options)
        servers = "ff02::1:2", 547, 0, socket.if_nametoindex("eth0")
        reply = _exchange(client, message, servers, lambda r: r[1:4] == transaction, patience)
        return reply and parse_ipv6(reply)

    def converse():
        with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as client:
            client.bind(("::", 546))
            if stateless:
                return send(client, "Information-request", {})
            offer = send(client, "Solicit", {3: ia_na(1)})
            if offer and "address" in offer:
                return send(client, "Request", {2: offer[2], 3: offer[3]})
            return None

    return call_in(namespace, converse)
