"""Real Kea daemons that answer as the model does, by way of packets from a relay."""

import contextlib
import os
import socket
import uuid
from pathlib import Path

from neutron_lsn.nsx.simulator.namespaces import call_in, ip
from tests.support.kea.answers import DECLINE, DISCOVER, NAK, REBIND, REBOOT
from tools.lab.kea.daemon import KeaDaemon
from tools.lab.network import dhcp_client as dhcp
from tools.lab.network.ipv6 import skip_duplicate_address_detection
from tools.lab.waiting import eventually, soon

_KEA = {4: "198.18.0.2", 6: "2001:db8::2"}
_KINDS_6 = {DISCOVER: "Solicit", REBIND: "Rebind", REBOOT: "Confirm", DECLINE: "Decline"}


class Machine(contextlib.ExitStack):
    """A namespace for Kea, and one that is the relay of every link in 10.0.0.0/8 or in IPv6."""

    def __init__(self):
        super().__init__()
        self.name, self.relay = names = [f"kea-{uuid.uuid4().hex[:10]}" for _ in range(2)]
        for name in names:
            ip("netns", "add", name)
            self.callback(ip, "netns", "delete", name)
            skip_duplicate_address_detection(name)
            ip("-n", name, "link", "set", "lo", "up")
        ip(
            "-n",
            self.name,
            "link",
            "add",
            "eth0",
            "type",
            "veth",
            "peer",
            "eth0",
            "netns",
            self.relay,
        )
        for name, host in zip(names, (2, 1), strict=True):
            ip("-n", name, "address", "add", f"198.18.0.{host}/24", "dev", "eth0")
            ip("-n", name, "address", "add", f"2001:db8::{host}/64", "dev", "eth0")
        ip("-n", self.relay, "route", "add", "local", "10.0.0.0/8", "dev", "lo")
        ip("-n", self.name, "link", "set", "eth0", "up")
        ip("-n", self.name, "route", "add", "10.0.0.0/8", "via", "198.18.0.1")
        self.set_link("up")

    def set_link(self, state):
        ip("-n", self.relay, "link", "set", "eth0", state)
        if state == "up":  # Kea skips an interface that is not running yet.
            ip("-n", self.relay, "address", "replace", "2001:db8::1/64", "dev", "eth0")
            soon(lambda: call_in(self.name, _has_a_link_local_address))


class AnsweringKea(KeaDaemon):
    def __init__(self, version, machine, *, is_supplied=True):
        super().__init__(version, machine.name)
        self.machine = machine
        # So Kea has answered a packet by the time that it takes the next command.
        self.configure(multi_threading={"enable-multi-threading": False})
        if not is_supplied:
            classes = self.configuration["client-classes"]
            rest = [each for each in classes if each["name"] != "DROP"]
            self.configure(client_classes=rest or [{"name": "unused"}])
            self.configure(decline_probation_period=86400)

    def answer(self, kind, mac, relay, address=None):
        if self.version == 4:
            return self._answer_4(kind, mac, relay, address)
        options = {1: dhcp.duid_of(mac), 3: dhcp.ia_na(1, *filter(None, [address]))}
        if kind == DECLINE:
            options[2] = dhcp.packed((self.folder / "kea-dhcp6-serverid").read_text().strip())
        reply = self.exchange_6(_KINDS_6[kind], mac, relay, options)
        if reply is None or kind == DECLINE:
            return None
        if kind == REBOOT:
            return NAK if dhcp.status_of(dhcp.parse_ipv6(reply)) else address
        given = dhcp.bindings_ipv6(reply).get(1, {}).get("addresses", {})
        valid = [each for each, (_, lifetime) in given.items() if lifetime]
        if kind == DISCOVER:
            return next(iter(valid), None)
        return address if address in valid else NAK

    def exchange_6(self, kind, mac, relay, options):
        message = dhcp.build_ipv6(kind, os.urandom(3), options)
        reply = self._exchange(
            dhcp.relay_ipv6(message, relay, "fe80::1", {79: b"\0\1" + dhcp.packed(mac)})
        )
        return reply and dhcp.unwrap_ipv6(reply)

    def _answer_4(self, kind, mac, relay, address):
        requested = {50: address and dhcp.packed(address)}
        name, options, fields = {
            DISCOVER: ("DISCOVER", {}, {}),
            REBIND: ("REQUEST", {}, {"ciaddr": address}),
            REBOOT: ("REQUEST", requested, {}),
            DECLINE: ("DECLINE", requested | {54: dhcp.packed(_KEA[4])}, {}),
        }[kind]
        message = dhcp.build_ipv4(name, mac, os.urandom(4), options, **fields)
        if (reply := self._exchange(dhcp.relay_ipv4(message, relay))) is None:
            return None
        parsed = dhcp.parse_ipv4(reply)
        return NAK if dhcp.kind_of(parsed) == NAK else parsed["address"]

    def _exchange(self, message):
        family, port = (socket.AF_INET, 67) if self.version == 4 else (socket.AF_INET6, 547)
        with call_in(self.machine.relay, lambda: socket.socket(family, socket.SOCK_DGRAM)) as relay:
            relay.bind(("", port))
            before = self._received()
            relay.sendto(message, (_KEA[self.version], port))
            eventually(lambda: self._received() > before)
            self.ask("status-get")
            relay.settimeout(0.01)
            with contextlib.suppress(TimeoutError):
                return relay.recv(4000)
        return None

    def _received(self):
        name = f"pkt{self.version}-received"
        return self.ask("statistic-get", {"name": name})[name][0][0]


def _has_a_link_local_address():
    return "fe80" in Path("/proc/thread-self/net/if_inet6").read_text()
