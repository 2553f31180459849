"""Running guests, which ask the servers after each write that concerns them and after a restart."""

from collections import Counter
from typing import NamedTuple

import sqlalchemy as sa

from neutron_lsn.db.tables import former_reservation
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
        self._writer = None
        #: Triples of server, MAC and address, of which the present writer had no way to learn.
        self._unknowable = set()

    def note_writer(self, process):
        """A new writer that cannot reach a server knows only its peer, and the database."""
        if process is self._writer:
            return
        self._writer, query = process, sa.select(former_reservation.c["client", "address"])
        stored = self._world.database.run(lambda db: set(map(tuple, db.execute(query))))
        held = {daemon.url: _reserved(daemon) - stored for daemon in self._world.daemons}
        copies = Counter(pair for pairs in held.values() for pair in pairs)
        self._unknowable = {(url, *pair) for url in held for pair in held[url] if copies[pair] == 1}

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
            offers = ((kea, kea.answer(DISCOVER, port["mac_address"], relay)) for kea in daemons)
            fair = (offer for kea, offer in offers if not self._is_excused(kea, port, offer))
            if address := next(filter(None, fair), None):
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

    def _is_excused(self, kea, port, offered):
        is_unknowable = (kea.url, port["mac_address"], offered) in self._unknowable
        return is_unknowable and offered not in addresses_of(port)

    def _ask(self, kea, place, guests):
        if "DROP" not in kea.classes:
            return
        for port, address, relay in guests:
            if (":" in address) != (kea.version == 6):
                continue
            self._checks.judged["answers"] += 1
            mac, who = port["mac_address"], f"the guest of {port['id']} on {address}"
            offered = kea.answer(DISCOVER, mac, relay)
            if self._is_excused(kea, port, offered):
                self._checks.judged["excused offers"] += 1
                continue
            is_own = offered in (None, *addresses_of(port))
            self._checks.require(is_own, f"{place} offers {offered} to {who}")
            for kind in (REBIND, REBOOT):
                is_nak = kea.answer(kind, mac, relay, address) == NAK
                self._checks.require(not is_nak, f"{place} sends a NAK for a {kind} of {who}")


def _reserved(daemon):
    hosts = (host for table in daemon.hosts.values() for host in table.values())
    return {
        (host.get("hw-address"), address)
        for host in hosts
        for address in host.get("ip-addresses") or [host.get("ip-address")]
    }


def _addressing(port):
    return port and (port["mac_address"], port["fixed_ips"])
