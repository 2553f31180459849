"""A DHCP client that shows every byte of a reply, which real clients do not."""

import ipaddress
import os
import socket
import struct

from neutron_lsn.simulator.namespaces import call_in

_HEADER = struct.Struct("!4B4s2H4s4s4s4s16s64s128s4s")
_COOKIE = bytes([99, 130, 83, 99])
_SOLICIT, _REQUEST_6, _INFORMATION_REQUEST = 1, 3, 11
#: All but those that only a client or a relay sends.
EVERY_OPTION = bytes(code for code in range(1, 255) if code not in (50, 52, 55, 57, 61, 82, 108))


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
    mac, transaction = bytes.fromhex(mac_address.replace(":", "")), os.urandom(4)

    def send(client, kind, wanted_kind, options):
        options = {53: bytes([kind]), 55: asked, 57: (1500).to_bytes(2), **options, **(more or {})}
        header = _HEADER.pack(
            1, 1, 6, 0, transaction, 0, 0x8000, *[b""] * 4, mac, b"", b"", _COOKIE
        )
        body = b"".join(bytes([code, len(data)]) + data for code, data in options.items())
        reply = _exchange(
            client,
            (header + body + b"\xff").ljust(300, b"\0"),
            ("255.255.255.255", 67),
            lambda r: r[4:8] == transaction and _parse_ipv4(r)[53] == bytes([wanted_kind]),
            patience,
            tries,
        )
        return reply and _parse_ipv4(reply)

    def converse():
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
            client.bind(("", 68))
            if reboot_with:
                return send(client, 3, 5, {50: socket.inet_aton(reboot_with)})
            if offer := send(client, 1, 2, {}):
                return send(client, 3, 5, {50: socket.inet_aton(offer["address"]), 54: offer[54]})
            return None

    return call_in(namespace, converse)


def _parse_ipv4(reply):
    fields = _HEADER.unpack_from(reply)
    found = {
        "address": socket.inet_ntoa(fields[8]),
        "next server": socket.inet_ntoa(fields[9]),
        "server name": fields[12].rstrip(b"\0"),
        "file": fields[13].rstrip(b"\0"),
    }
    rest = reply[_HEADER.size :]
    while rest and rest[0] != 255:
        size = 2 + rest[1] if rest[0] else 1
        found[rest[0]], rest = found.get(rest[0], b"") + rest[2:size], rest[size:]
    return found


def ask_ipv6(namespace, mac_address, more=None, stateless=False, patience=6):
    """The reply's options by code, and its address and times by name; or None."""
    own = {1: b"\0\3\0\1" + bytes.fromhex(mac_address.replace(":", "")), 8: bytes(2)}
    own |= {6: b"".join(code.to_bytes(2) for code in range(21, 65)), **(more or {})}

    def send(client, kind, options):
        header = bytes([kind]) + os.urandom(3)
        body = b"".join(struct.pack("!2H", c, len(d)) + d for c, d in (own | options).items())
        servers = "ff02::1:2", 547, 0, socket.if_nametoindex("eth0")
        reply = _exchange(client, header + body, servers, lambda r: r[1:4] == header[1:], patience)
        return reply and _parse_ipv6(reply[4:])

    def converse():
        with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as client:
            client.bind(("::", 546))
            if stateless:
                return send(client, _INFORMATION_REQUEST, {})
            offer = send(client, _SOLICIT, {3: b"\0\0\0\1" + bytes(8)})
            if offer and "address" in offer:
                return send(client, _REQUEST_6, {2: offer[2], 3: offer[3]})
            return None

    return call_in(namespace, converse)


def _parse_ipv6(rest):
    found = {}
    while rest:
        code, size = struct.unpack_from("!2H", rest)
        found[code], rest = rest[4 : 4 + size], rest[4 + size :]
    if 3 in found and (address := _parse_ipv6(found[3][12:]).get(5)):
        found["address"] = str(ipaddress.IPv6Address(address[:16]))
        found["times"] = struct.unpack("!4I", found[3][4:12] + address[16:24])
    return found
