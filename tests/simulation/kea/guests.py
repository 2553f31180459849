"""Running guests, which ask the servers after each write that concerns them and after a restart."""

from typing import NamedTuple

from tests.simulation.kea.operations import OPERATORS_PREFIX
from tests.simulation.neutron import addresses_of, is_guest
from tests.support.kea.answers import DISCOVER, NAK, REBIND, REBOOT, network


class Guest(NamedTuple):
    port: dict
    address: str
    relay: str


class Guests:
    def __init__(self, world, checks):
        self._world, self._checks = world, checks
        #: By port id. A guest boots when its port is ready, and runs until the port changes.
        self._running = {}

    def boot(self, port):
        """It asks each server, and each server's file: any may restart at once."""
        subnets = (
            self._world.neutron.subnets.get(f["subnet_id"].lower()) for f in port["fixed_ips"]
        )
        prefixes = [
            network(subnet["cidr"]) for subnet in subnets if subnet and subnet["enable_dhcp"]
        ]
        if not is_guest(port) or any(p.overlaps(network(OPERATORS_PREFIX)) for p in prefixes):
            return
        guests = []
        for version, relay in {prefix.version: str(prefix[1]) for prefix in prefixes}.items():
            daemons = (daemon for daemon in self._world.daemons if daemon.version == version)
            offers = (daemon.answer(DISCOVER, port["mac_address"], relay) for daemon in daemons)
            if address := next(filter(None, offers), None):
                guests.append(Guest(port, address, relay))
        self._running[port["id"]] = guests
        for daemon in self._world.daemons:
            for kea, place in ((daemon, daemon.url), (daemon.as_after_a_restart(), "a file")):
                self._ask(kea, place, guests)

    def ask(self, daemon, about=""):
        """Those that are named in `about`, or all."""
        ports = self._world.neutron.ports
        self._running = {
            key: guests
            for key, guests in self._running.items()
            if guests and _addressing(ports.get(key)) == _addressing(guests[0].port)
        }
        guests = (guest for each in self._running.values() for guest in each)
        named = [
            g for g in guests if not about or g.port["mac_address"] in about or g.address in about
        ]
        self._ask(daemon, daemon.url, named)

    def stop(self, port_id):
        self._running.pop(port_id, None)

    def _ask(self, kea, place, guests):
        if "DROP" not in kea.classes:
            return
        for port, address, relay in guests:
            if (":" in address) != (kea.version == 6):
                continue
            self._checks.judged["answers"] += 1
            mac, who = port["mac_address"], f"the guest of {port['id']} on {address}"
            offered = kea.answer(DISCOVER, mac, relay)
            is_own = offered in (None, *addresses_of(port))
            self._checks.require(is_own, f"{place} offers {offered} to {who}")
            for kind in (REBIND, REBOOT):
                is_nak = kea.answer(kind, mac, relay, address) == NAK
                self._checks.require(not is_nak, f"{place} sends a NAK for a {kind} of {who}")


def _addressing(port):
    return port and (port["mac_address"], port["fixed_ips"])
