"""A real Kea behind relays, real dnsmasq, and guests with a real DHCP client. It needs root.

guest ── network's bridge ── gateway (relay) 198.18.0.N ── core ── 198.18.0.2 Kea
"""

import ipaddress
import threading
from pathlib import Path

import pytest

from neutron_lsn.nsx.simulator.namespaces import ip
from tools.lab.kea.daemon import KeaDaemon
from tools.lab.kea.install import installed_kea
from tools.lab.network.guest import Guest
from tools.lab.neutron.dhcp_agents import StockDhcpAgent
from tools.lab.processes import Process

from ..needs import GET_KEA, USE_SIMULATOR
from ..parts import Failure, Parts, starting
from ..servers import PHYSICAL_NETWORK, SHARED_SETTINGS
from ..switch import add_switch, bridge_of, in_switch, plug
from .backend import Attachment, Finding, Resource

_CORE = ipaddress.ip_network("198.18.0.0/24")
_KEA = str(_CORE[2])
_MAX_RELAYS = 50


class WithKea:
    introduction = (
        "Each new port gets a guest: a network namespace whose DHCP client asks Kea for a lease."
    )

    def __init__(self, directory: Path, parts: Parts) -> None:
        self._directory, self._parts = directory, parts
        self._guests: dict[str, Guest] = {}
        #: The address on the core of each gateway, by network and the gateway's own address.
        self._relays: dict[tuple[str, str], str] = {}
        self._wiring = threading.Lock()

    def start(self) -> str:
        try:
            installed_kea()
        except (pytest.skip.Exception, pytest.fail.Exception) as error:
            reason = str(error).partition("(")[2].removesuffix(")")
            raise Failure(f"Cannot fetch Kea: {reason}\n\n{GET_KEA}\n{USE_SIMULATOR}") from None
        with starting("Kea"):
            add_switch()
            ip("netns", "add", "kea")
            ip("-n", "kea", "link", "set", "lo", "up")
            plug("kea", "eth0", bridge_of("core"), f"{_KEA}/{_CORE.prefixlen}")
            self._kea = KeaDaemon(4, "kea", prepared=True).start()
        self._parts.watch("Kea", self._kea.process)
        return (
            f"[lsn]\nbackend = kea\n[kea]\ndhcp4_urls = {self._kea.url}\n"
            f"physical_networks = {PHYSICAL_NETWORK}"
        )

    def start_stock_agent(self, transport_url: str) -> Process:
        (bridges := self._directory / "bridges").mkdir()
        settings = (
            f"{SHARED_SETTINGS}\ninterface_driver = tools.sandbox.switch_interface.SwitchInterface"
        )
        self._stock = StockDhcpAgent(self._directory, transport_url, bridges, settings)
        return self._stock

    def stock_agent_serves(self, port: Resource) -> bool:
        return bool(self._stock.has_host(port["network_id"], port))

    def look_at(self, port: Attachment) -> Finding:
        with self._wiring:
            if port.on_lsn and (obstacle := self._relay_for(port)):
                return Finding(f"its guest cannot reach Kea, since {obstacle}.", settled=True)
            guest = self._guest_for(port)
        lease = guest.lease(tries=4)
        if lease is None:
            return Finding(f"its guest ({port.mac_address}) got no lease.", settled=False)
        is_kea = lease["serverid"] == _KEA
        server = "Kea" if is_kea else "the stock agent's dnsmasq"
        options = {"router": "router {}", "dns": "name server {}", "lease": "for {} s"}
        details = ", ".join(
            text.format(lease[key]) for key, text in options.items() if key in lease
        )
        return Finding(
            f"its guest leased {lease['ip']}/{lease['mask']} from {server} at {lease['serverid']}"
            f"\n    ({details})",
            settled=is_kea == port.on_lsn and lease["ip"] == port.address,
        )

    def forget(self, port_id: str) -> None:
        if guest := self._guests.pop(port_id, None):
            in_switch(guest.close)

    def _guest_for(self, port: Attachment) -> Guest:
        guest = self._guests.get(port.port_id)
        if guest is None or guest.mac_address != port.mac_address:
            self.forget(port.port_id)
            # A folder each: a guest rewrites its client's script, which another may be running.
            (folder := self._directory / "guests" / port.port_id).mkdir(parents=True, exist_ok=True)
            bridge = bridge_of(port.network_id)
            guest = in_switch(lambda: Guest(bridge, port.mac_address, folder))
            self._guests[port.port_id] = guest
        return guest

    def _relay_for(self, port: Attachment) -> str | None:
        """Do what an operator does on a VLAN's router. Returns the obstacle, if there is one."""
        subnet = ipaddress.ip_network(port.cidr)
        if not port.gateway or ipaddress.ip_address(port.gateway) not in subnet:
            return "the sandbox relays from the gateway, and the subnet has none"
        if subnet.overlaps(_CORE):
            return f"the sandbox itself uses {_CORE}"
        gateway = f"{port.gateway}/{subnet.prefixlen}"
        if (key := (port.network_id, gateway)) not in self._relays:
            if len(self._relays) == _MAX_RELAYS:
                return f"the sandbox starts at most {_MAX_RELAYS} relays"
            self._relays[key] = self._add_relay(*key)
        # Each time, since a later network may have the prefix of one that was deleted.
        ip("-n", "kea", "route", "replace", port.gateway, "via", self._relays[key])
        return None

    def _add_relay(self, network_id: str, gateway: str) -> str:
        number = 10 + len(self._relays)
        router, name = f"router{number}", f"The relay at {gateway}"
        command = ["ip", "netns", "exec", router, "dnsmasq", "-d", "-C", "/dev/null", "-p", "0"]
        command.append(f"--dhcp-relay={gateway.partition('/')[0]},{_KEA}")
        with starting(name):
            ip("netns", "add", router)
            plug(router, "core", bridge_of("core"), f"{_CORE[number]}/{_CORE.prefixlen}")
            plug(router, "lan", bridge_of(network_id), gateway)
            relay = Process(command, self._directory / f"{router}.log")
            relay.wait_for_log("DHCP relay")
        self._parts.watch(name, relay)
        return str(_CORE[number])
