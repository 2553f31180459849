"""Two machines with Kea, and for each link a router that relays to both. All are namespaces.

guest --- link N --- 10.N.0.1 router 198.18.0.N --- core --- 198.18.0.2 and .3 Kea
"""

import itertools

from neutron_lsn.nsx.simulator.namespaces import ip
from tools.lab.kea.daemon import KeaDaemon
from tools.lab.kea.install import installed_kea
from tools.lab.network.guest import Guest
from tools.lab.network.lab import Lab
from tools.lab.processes import Process
from tools.lab.servers import program

_SERVERS = (2, 3)


class KeaLab(Lab):
    def __init__(self, directory):
        super().__init__()
        self._directory, self._numbers = directory, itertools.count(10)

    def start(self, daemon=KeaDaemon):
        self._core = self.add_bridge()
        self.machines = [self.add_namespace() for _ in _SERVERS]
        for machine, n in zip(self.machines, _SERVERS, strict=True):
            self.plug(machine, "eth0", self._core, f"198.18.0.{n}/24", f"2001:db8::{n}/64")
        #: Two for IPv4, then two for IPv6.
        self.daemons = [
            self.enter_context(daemon(version, machine, f"2001:db8::{n}")).start()
            for version in (4, 6)
            for machine, n in zip(self.machines, _SERVERS, strict=True)
        ]
        return self

    def urls(self, version):
        return [daemon.url for daemon in self.daemons if daemon.version == version]

    def add_link(self, *, relayed=True):
        link = Link(next(self._numbers), self.add_bridge(), self._directory)
        if relayed:
            self.add_relay(link)
        return link

    def add_relay(self, link):
        n, router = link.number, self.add_namespace()
        link.router = router
        self.plug(router, "core", self._core, f"198.18.0.{n}/24", f"2001:db8::{n}/64")
        self.plug(router, "lan", link.bridge, f"10.{n}.0.1/24", f"2001:db8:{n}::1/64")
        for machine in self.machines:
            ip("-n", machine, "route", "add", f"10.{n}.0.0/16", "via", f"198.18.0.{n}")
        relays = [f"10.{n}.0.1,198.18.0.{server}" for server in _SERVERS]
        relays += [f"2001:db8:{n}::1,2001:db8::{server}" for server in _SERVERS]
        command = [program("ip", "iproute2"), "netns", "exec", router]
        command += [program("dnsmasq", "dnsmasq-base"), "-d", "-C", "/dev/null", "-p", 0]
        command += [f"--dhcp-relay={relay}" for relay in relays]
        relay = self.enter_context(Process(command, self._directory / f"relay-{n}.log"))
        relay.wait_for_log("DHCP relay")


class Link:
    def __init__(self, number, bridge, directory):
        self.number, self.bridge, self._directory = number, bridge, directory
        self.cidr, self.cidr6 = f"10.{number}.0.0/24", f"2001:db8:{number}::/64"

    def guest(self, mac_address):
        return Guest(self.bridge, mac_address, self._directory)


def lease_ipv6(guest, directory):
    """What ISC's dhclient learns."""
    script, files = directory / "print-lease-6", directory / guest.name
    script.write_text('#!/bin/sh\n[ "$reason" != BOUND6 ] || env\n')
    script.chmod(0o755)
    command = [program("ip", "iproute2"), "netns", "exec", guest.name]
    command += [*installed_kea().commands["dhclient"], "-6", "-d", "-q", "-cf", "/dev/null"]
    command += ["-sf", script, "-lf", f"{files}.leases", "--no-pid", "eth0"]
    with Process(command, directory / f"{guest.name}.log") as client:
        client.wait_for_log("new_ip6_address=")
    return dict(line.split("=", 1) for line in client.log.splitlines() if line.startswith("new_"))
