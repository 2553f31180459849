"""The guests' end of a link. One namespace has all of its addresses and MACs, so churn is free."""

import asyncio
import contextlib
import http.client
import ipaddress
import socket
import struct

from neutron_lsn.nsx.simulator.namespaces import call_in, ip
from tests.soak import packets
from tools.lab.haproxy import Connection

#: Every link has the same, as Neutron allows.
MACS = [f"fa:16:3e:00:00:0{number}" for number in range(1, 7)]
_IP_PKTINFO = 8
#: For so long, a late answer is still judged.
_LISTENING_SECONDS = 15


def prefixes_of(link, version):
    """The relay's own, and one that comes and goes."""
    if version == 4:
        return f"10.{link}.0.0/24", f"10.{link}.1.0/24"
    return f"2001:db8:{link}::/64", f"2001:db8:{link}:1::/64"


def addresses_in(prefix):
    network = ipaddress.ip_network(prefix)
    is_second = prefix.endswith(("1.0/24", ":1::/64"))
    return [str(network[number]) for number in range(32, 34 if is_second else 38)]


class Wire(contextlib.ExitStack):
    def __init__(self, lab, link):
        super().__init__()
        namespace = lab.add_namespace()
        self._namespace, self._listeners = namespace, {}
        n = link.number
        own = [f"{each}/32" for prefix in prefixes_of(n, 4) for each in addresses_in(prefix)]
        lab.plug(namespace, "eth0", link.bridge, f"10.{n}.0.250/24", *own)
        ip("-n", namespace, "route", "add", "198.18.0.0/24", "via", f"10.{n}.0.1")
        ip("-n", link.router, "route", "add", prefixes_of(n, 4)[1], "dev", "lan")
        _set(link.router, "ipv4/ip_forward")
        _set(namespace, "ipv4/conf/all/arp_ignore")
        # A DHCPv6 relay reports the MAC that it sees, so each needs a device.
        devices = {mac: f"mac{number}" for number, mac in enumerate(MACS)}
        for mac, device in devices.items():
            lab.plug(namespace, device, link.bridge)
            ip("-n", namespace, "link", "set", device, "address", mac)
        self._indexes = call_in(
            namespace, lambda: {mac: socket.if_nametoindex(name) for mac, name in devices.items()}
        )
        self._sockets = call_in(namespace, self._open)

    def listen(self, servers):
        by_id = {server.id: server for server in servers}
        for version, each in self._sockets.items():
            asyncio.get_running_loop().add_reader(each, self._receive, version, by_id)

    def send(self, client, step, address, server, receive=None):
        transaction, message = packets.build(client, step, address, server and server.id)
        if receive:
            self._listeners[transaction] = receive, address
            forget = self._listeners.pop, transaction, None
            asyncio.get_running_loop().call_later(_LISTENING_SECONDS, *forget)
        if client.version == 6:
            self._sockets[6].sendto(message, ("ff02::1:2", 547, 0, self._indexes[client.mac]))
            return
        source = socket.inet_aton(address) if step in ("renew", "rebind") else bytes(4)
        origin = socket.IPPROTO_IP, _IP_PKTINFO, struct.pack("i4s4x", 0, source)
        destination = socket.inet_ntoa(server.id) if step == "renew" else "255.255.255.255"
        self._sockets[4].sendmsg([message], [origin], 0, (destination, 67))

    def ask_proxy(self, proxy, source):
        """An instance's id, the status of a refusal, or the error."""
        try:
            with contextlib.closing(Connection(self._namespace, proxy.address, source)) as client:
                found = client.identity()
        except (OSError, http.client.HTTPException) as error:
            return error
        return found if isinstance(found, int) else found[0]

    def _open(self):
        v4 = self.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        v4.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        v4.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
        v4.bind(("", 68))
        v6 = self.enter_context(socket.socket(socket.AF_INET6, socket.SOCK_DGRAM))
        v6.bind(("::", 546))
        return {4: v4, 6: v6}

    def _receive(self, version, servers):
        message = self._sockets[version].recv(4000)
        if listener := self._listeners.get(packets.transaction_of(version, message)):
            receive, address = listener
            receive(packets.answer_in(version, message, address, servers))


def _set(namespace, switch):
    ip("netns", "exec", namespace, "sh", "-c", f"echo 1 >/proc/sys/net/{switch}")
