"""How a guest's message reaches a server: on the link itself, or through a relay.

One thread stands for every guest and relay, so a row costs no namespace.
"""

import contextlib
import queue
import select
import socket
import struct
import threading
from ipaddress import IPv6Address

from neutron_lsn.nsx.simulator.namespaces import call_in, ip
from tools.lab.network.dhcp_client import packed, relay_ipv4, relay_ipv6, unwrap_ipv6

_IPV4, _ARP, _IPV6 = b"\x08\x00", b"\x08\x06", b"\x86\xdd"
_UDP, _ICMP_6 = 17, 58
_NEIGHBOUR_SOLICITATION = _IPV6, bytes([_ICMP_6]), bytes([135])
_NEIGHBOUR_ADVERTISEMENT = bytes([136, 0, 0, 0, 0x60, 0, 0, 0])
_EVERY_PROTOCOL, _IP_PKTINFO, _IP_TRANSPARENT, _SO_RCVBUFFORCE = 3, 8, 19, 33


def link_local(mac_address):
    mac = packed(mac_address)
    interface_id = bytes([mac[0] ^ 2]) + mac[1:3] + b"\xff\xfe" + mac[3:]
    return str(IPv6Address(b"\xfe\x80" + bytes(6) + interface_id))


class _Path(contextlib.ExitStack):
    """`send` takes a guest, the IP version and a message; and for IPv4 a source and a server."""

    def __init__(self, namespace):
        super().__init__()
        self._waiting = {}
        self._sockets = [self.enter_context(each) for each in call_in(namespace, self._open)]
        for each in self._sockets:
            each.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 2**23)
        self._closing = threading.Event()
        (thread := threading.Thread(target=self._listen, daemon=True)).start()
        self.callback(thread.join)
        self.callback(self._closing.set)

    @contextlib.contextmanager
    def replies_to(self, transaction):
        self._waiting[transaction] = replies = queue.SimpleQueue()
        try:
            yield replies
        finally:
            del self._waiting[transaction]

    def _listen(self):
        while not self._closing.is_set():
            for ready in select.select(self._sockets, (), (), 0.1)[0]:
                self._receive(ready, ready.recv(65535))

    def _deliver(self, version, reply):
        if replies := self._waiting.get(reply[4:8] if version == 4 else reply[1:4]):
            replies.put(reply)


class OnLink(_Path):
    """Ethernet frames on the namespace's eth0, each from its guest's own MAC."""

    def __init__(self, namespace):
        #: By packed address, the MAC that answers for it.
        self._neighbours = {}
        super().__init__(namespace)

    def send(self, guest, version, message, source=None, destination=None):
        mac = packed(guest.mac_address)
        if version == 6:
            source, destination = packed(link_local(guest.mac_address)), packed("ff02::1:2")
            datagram = struct.pack("!4H", 546, 547, 8 + len(message), 0) + message
            packet = _ipv6(source, destination, _UDP, datagram, checksum_at=6)
        else:
            source, destination = packed(source or "0.0.0.0"), packed(destination or "ffffffff")
            header = struct.pack("!2B3H2BH", 0x45, 0, 28 + len(message), 0, 0, 64, _UDP, 0)
            header += source + destination
            packet = _IPV4 + header[:10] + _checksum(header) + header[12:]
            packet += struct.pack("!4H", 68, 67, 8 + len(message), 0) + message
        self._neighbours[source] = mac
        self._sockets[0].send(b"\xff" * 6 + mac + packet)

    def _open(self):
        wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_EVERY_PROTOCOL))
        wire.bind(("eth0", 0))
        return [wire]

    def _receive(self, wire, frame):
        sender, kind, packet = frame[6:12], frame[12:14], frame[14:]
        if kind == _IPV4 and packet[9] == _UDP and packet[22:24] == (68).to_bytes(2):
            self._deliver(4, packet[28:])
        elif kind == _IPV6 and packet[6] == _UDP and packet[42:44] == (546).to_bytes(2):
            self._deliver(6, packet[48:])
        elif kind == _ARP and packet[7] == 1 and (mac := self._neighbours.get(packet[24:28])):
            answer = packet[:6] + b"\0\2" + mac + packet[24:28] + packet[8:18]
            wire.send(sender + mac + _ARP + answer)
        elif (kind, packet[6:7], packet[40:41]) == _NEIGHBOUR_SOLICITATION and (
            mac := self._neighbours.get(target := packet[48:64])
        ):
            answer = _NEIGHBOUR_ADVERTISEMENT + target + b"\2\1" + mac
            wire.send(sender + mac + _ipv6(target, packet[8:24], _ICMP_6, answer, checksum_at=2))


class Relayed(_Path):
    """The namespace is every relay and every guest. The servers must route 10.0.0.0/8 to it."""

    def __init__(self, namespace, servers):
        """`servers` has a list of addresses for each IP version."""
        ip("-n", namespace, "route", "add", "local", "10.0.0.0/8", "dev", "lo")
        self._servers = servers
        super().__init__(namespace)

    def send(self, guest, version, message, source=None, destination=None):
        as_relay, as_guest, as_relay_6 = self._sockets
        if destination:
            sent_from = socket.IPPROTO_IP, _IP_PKTINFO, bytes(4) + packed(source) + bytes(4)
            as_guest.sendmsg([message], [sent_from], 0, (destination, 67))
            return
        relay = guest.relay
        address = relay.address or guest.network.gateway(version)
        if version == 4:
            for server in self._servers[4]:
                as_relay.sendto(relay_ipv4(message, address, relay.options), (server, 67))
            return
        mac = {79: b"\0\1" + packed(guest.mac_address)} if relay.names_the_mac else {}
        peer, options = link_local(guest.mac_address), relay.options | mac
        if relay.behind_a_switch:
            message = relay_ipv6(relay_ipv6(message, "::", peer, options), address, peer, hops=1)
        else:
            message = relay_ipv6(message, address, peer, options)
        for server in self._servers[6]:
            as_relay_6.sendto(message, (server, 547))

    def _open(self):
        ports = (socket.AF_INET, 67), (socket.AF_INET, 68), (socket.AF_INET6, 547)
        sockets = [socket.socket(family, socket.SOCK_DGRAM) for family, _ in ports]
        for each, (_, port) in zip(sockets, ports, strict=True):
            each.setsockopt(socket.IPPROTO_IP, _IP_TRANSPARENT, 1)
            each.bind(("", port))
        return sockets

    def _receive(self, receiver, reply):
        if receiver.family == socket.AF_INET:
            self._deliver(4, reply)
        else:
            self._deliver(6, unwrap_ipv6(reply))


def _ipv6(source, destination, protocol, payload, checksum_at):
    pseudo_header = source + destination + struct.pack("!2I", len(payload), protocol)
    checksum = _checksum(pseudo_header + payload)
    header = struct.pack("!IH2B", 6 << 28, len(payload), protocol, 255) + source + destination
    return _IPV6 + header + payload[:checksum_at] + checksum + payload[checksum_at + 2 :]


def _checksum(data):
    """RFC 1071. The sum of 16-bit words with carry is the remainder of the whole."""
    return (0xFFFF - int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF).to_bytes(2)
