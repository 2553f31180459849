"""What Kea and the proxies must hold once faults stop. It shares no code with the back end."""

import ipaddress
from collections import defaultdict
from urllib.parse import unquote

from neutron_lsn.haproxy.records import IdentityRecords
from tests.simulation.agreement import Agreement, is_rejected, require
from tests.simulation.kea.invariants import (
    answers,
    is_signpost,
    our_subnets,
    overlap,
    served_subnets,
)
from tests.simulation.kea.operations import REFUSED_BY_KEA, WITH_METADATA
from tests.simulation.neutron import addresses_of, identities_of, is_guest
from tests.support.kea.model import addresses_in

_ON_AGENTS = ("legacy", "returned")


def _rows(proxy):
    """Triples of address, instance and project, by network id."""
    found = defaultdict(set)
    for address, value in proxy.rows:
        if address != "0.0.0.0":
            instance, project, _, network_id = map(unquote, value.split(":"))
            found[network_id].add((address, instance, project))
    return found


class KeaAgreement(Agreement):
    def check_recovery(self):
        world = self._world
        world.log("calm", "a server restarts")
        world.chance.choice(world.daemons).restart()
        for proxy in world.proxies.values():
            proxy.restart()
        world.scheduler.run_for(10)
        self.check()
        self._check_expiry()

    def _check_expiry(self):
        world, ttl = self._world, self._world.identity_ttl
        world.log("calm", "every agent dies")
        served = world.checks.served_by_proxies()
        for node in world.nodes.values():
            node.kill()
        world.scheduler.run_for(0.8 * ttl or 2000)
        require(world.checks.served_by_proxies() == served, "metadata ends before its time")
        world.scheduler.run_for(0.2 * ttl + 1)
        for proxy in world.proxies.values() if ttl else ():
            statuses = {proxy.ask(address) for address, _ in proxy.rows}
            require(statuses <= {503}, f"{proxy.name} serves on, with no agent")

    def _held_in_backend(self):
        daemons = self._world.daemons
        return {
            "subnets": {mark["network"] for d in daemons for mark in our_subnets(d).values()},
            "shared networks": {
                name.split(":")[2] for d in daemons for name in d.links if ":" in name
            }
            - self._world.second_cloud,
            "identities": {key for proxy in self._world.proxies.values() for key in _rows(proxy)},
            "identity records": IdentityRecords(self._world.database, "kea").network_ids(),
        }

    def _check_network(self, network_id):
        neutron, side = self._neutron, self._neutron.sides[network_id]
        has_writer = any(map(neutron.is_available, neutron.agents))
        if side in _ON_AGENTS and has_writer:
            is_held = any(network_id in held for held in self._held_in_backend().values())
            require(not is_held, f"{network_id} is in Kea beside its DHCP agent")
        elif side == "lsn" and neutron.active_hosts(network_id):
            for daemon in self._world.daemons:
                self._check_subnets(network_id, daemon)
                self._check_signposts(network_id, daemon)
                self._check_reservations(network_id, daemon)
            for proxy in self._world.proxies.values():
                self._check_identities(network_id, proxy)
        elif side == "lsn" and not neutron.hosts[network_id]:
            require(not has_writer, f"{network_id} has no agent")

    def _check_subnets(self, network_id, daemon):
        held = self._held(network_id, daemon)
        wanted = {s["id"]: s for s in self._with_dhcp(network_id, daemon)}
        require(held.keys() <= wanted.keys(), f"{daemon.url} has stale subnets of {network_id}")
        for subnet_id, subnet in wanted.items():
            if (key := held.get(subnet_id)) is None:
                cidrs = (
                    body["subnet"]
                    for d in self._world.daemons
                    for body in served_subnets(d).values()
                    if subnet_id not in str(body.get("user-context"))
                )
                is_taken = any(overlap(subnet["cidr"], cidr) for cidr in cidrs)
                is_down = not self._neutron.networks[network_id]["admin_state_up"]
                is_claimed = self._has_frozen_network()
                require(is_taken or is_down or is_claimed, f"{daemon.url} lacks {subnet['cidr']}")
                continue
            link = ":".join(filter(None, (network_id, subnet.get("segment_id"))))
            require((daemon.link_of(key) or "").endswith(link), f"{subnet['cidr']} is off its link")
            for server in subnet["dns_nameservers"]:
                options = [option["data"] for option in daemon.by_id[key]["option-data"]]
                require(ipaddress.ip_address(server).packed.hex() in options, "options are old")
            require("neutron-lsn-ipxe" in daemon.classes, f"{daemon.url} lacks our classes")
            for other, mark in our_subnets(daemon).items():
                is_clash = other != key and overlap(subnet["cidr"], daemon.by_id[other]["subnet"])
                require(
                    not (is_clash and self._is_kept(mark["network"])), f"{subnet['cidr']} overlaps"
                )

    def _check_signposts(self, network_id, daemon):
        subnets = self._neutron.subnets_on(network_id)
        for body in filter(is_signpost, daemon.by_id.values()):
            if body["user-context"]["neutron-lsn"]["network"] == network_id:
                own = (s["cidr"] for s in subnets if not s["enable_dhcp"])
                require(any(overlap(body["subnet"], c) for c in own), f"{body['subnet']} is stale")
                for other in served_subnets(daemon).values():
                    require(not overlap(body["subnet"], other["subnet"]), "a relay is captured")

    def _check_reservations(self, network_id, daemon):
        neutron, held = self._neutron, self._held(network_id, daemon)
        is_up = neutron.networks[network_id]["admin_state_up"]
        guests = list(filter(is_guest, neutron.ports_on(network_id))) if is_up else []
        reserved = {
            (host.get("hw-address"), address)
            for key in held.values()
            for host in daemon.hosts[key].values()
            for address in addresses_in(host) or [None]
        }
        if not (neutron.malformed and is_up):
            true = {(port["mac_address"], a) for port in guests for a in addresses_of(port)}
            require(reserved <= true, f"{daemon.url} has the stale {reserved - true}")
        given = answers(daemon)
        for port in guests:
            if self._is_uncertain(port) or is_rejected(port):
                continue
            if port["mac_address"].startswith(REFUSED_BY_KEA):
                continue
            own = {
                (network_id, port["mac_address"], a) for s in held for a in addresses_of(port, s)
            }
            require(own & given or not own, f"{daemon.url} does not answer {port['id']}")
            if own and self._is_served_everywhere(network_id):
                require(port["id"] not in neutron.blocked, f"{port['id']} is not ready")

    def _check_identities(self, network_id, proxy):
        neutron, network = self._neutron, self._neutron.networks[network_id]
        is_on = network["admin_state_up"] and network["provider:physical_network"] == WITH_METADATA
        subnet_ids = {key for d in self._world.daemons for key in self._held(network_id, d)}
        allowed, needed = set(), set()
        for port in neutron.ports_on(network_id) if is_on else ():
            addresses = [address for key in subnet_ids for address in addresses_of(port, key)]
            own = {entry for entry in identities_of(port) if entry[0] in addresses}
            allowed |= own
            needed |= set() if self._is_uncertain(port) or is_rejected(port) else own
        held = _rows(proxy).get(network_id, set())
        require(held <= allowed, f"{proxy.name} has the stale {held - allowed}")
        for address, *identity in needed:
            answer = proxy.ask(address)
            is_right = not isinstance(answer, int) and list(answer[:2]) == identity
            require(is_right, f"{proxy.name} answers {address} with {answer}")

    def _held(self, network_id, daemon):
        """Kea's ids, by Neutron's."""
        marks = our_subnets(daemon).items()
        return {mark["subnet"]: key for key, mark in marks if mark["network"] == network_id}

    def _with_dhcp(self, network_id, daemon):
        subnets = self._neutron.subnets_on(network_id)
        return [
            s for s in subnets if s["enable_dhcp"] and (":" in s["cidr"]) == (daemon.version == 6)
        ]

    def _is_served_everywhere(self, network_id):
        return all(
            subnet["id"] in self._held(network_id, daemon)
            for daemon in self._world.daemons
            for subnet in self._with_dhcp(network_id, daemon)
        )

    def _is_kept(self, network_id):
        """Whether an agent keeps the network's subnets in step."""
        neutron = self._neutron
        is_readable = (
            network_id in neutron.networks and network_id != self._world.unreadable_network
        )
        return (
            is_readable and neutron.sides[network_id] == "lsn" and neutron.active_hosts(network_id)
        )

    def _has_frozen_network(self):
        """One that no agent can look after keeps its prefixes, even if Kea has lost them."""
        on_lsn = (k for k in self._neutron.networks if self._neutron.sides[k] not in _ON_AGENTS)
        return self._world.unreadable_network or not all(map(self._is_kept, on_lsn))
