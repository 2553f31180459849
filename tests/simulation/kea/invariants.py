"""What must hold at every write to Kea or a proxy, and at every ready report."""

import functools
import re
from urllib.parse import unquote

from tests.simulation.invariants import FOREIGN_HOST, Invariants
from tests.simulation.kea.guests import Guests
from tests.simulation.neutron import addresses_of
from tests.support.kea.answers import network
from tests.support.kea.model import addresses_in

#: The ids of the subnets that other clouds have on each IPv4 server.
SECOND_CLOUD = (1, 2)


@functools.cache
def overlap(one, other):
    return network(one).overlaps(network(other))


def is_signpost(body):
    """It stands for a subnet without DHCP, and gives way to any other."""
    return "/" in body.get("user-context", {}).get("neutron-lsn", {}).get("subnet", "")


def served_subnets(daemon):
    return {key: body for key, body in daemon.by_id.items() if not is_signpost(body)}


def our_subnets(daemon):
    """Their marks, by Kea's id."""
    marks = ((key, body.get("user-context")) for key, body in served_subnets(daemon).items())
    return {key: mark["neutron-lsn"] for key, mark in marks if mark and key not in SECOND_CLOUD}


def answers(daemon):
    """Triples of network id, MAC and address that a guest would be given."""
    return {
        (mark["network"], host["hw-address"], address)
        for key, mark in our_subnets(daemon).items()
        for host in daemon.hosts[key].values()
        for address in addresses_in(host)
        for lease in [daemon.leases.get(address, {"state": 0, **host})]
        if lease["state"] != 1 and lease["hw-address"] == host["hw-address"]
    }


class KeaInvariants(Invariants):
    identity_servers = ("proxy-1", "proxy-2")

    def __init__(self, world):
        super().__init__(world)
        #: The subnets whose DHCP has been switched, and the networks that have been moved.
        self.may_go = set()
        #: Triples of proxy, address and instance that were written late, or not by their owner.
        self._unfenced = set()
        self.guests = Guests(world, self)

    def on_tampering(self, network_id):
        """An edit of Kea excuses no identity, and the leases that it had count for ever."""

    def on_lifted(self, node, port_ids, reported):
        super().on_lifted(node, port_ids, reported)
        self.guests.note_writer(node.process)
        for port_id in port_ids:
            self.guests.boot(reported[port_id])

    def before_write(self, node, daemon, command, arguments, took):
        world = self._world
        if command.startswith(("network", "subnet")) and command.endswith("-add"):
            [link] = arguments.get("shared-networks", [arguments])
            # Only with a second writer or a late request can a listing be out of date.
            is_alone = len(world.nodes) == 1 and self._failed_at[daemon.machine] < world.now - 30
            for new in link.get(f"subnet{daemon.version}", ()):
                self.judged["subnets"] += 1
                for held in served_subnets(daemon).values():
                    if overlap(new["subnet"], held["subnet"]):
                        is_excused = "user-context" in held and not is_alone
                        is_excused |= self._has_restarted(daemon)
                        self.require(is_excused, f"{node.host} adds {new}, over {held}")
        elif command == f"subnet{daemon.version}-del" and took < 1:
            self._require_reason_to_go(node, daemon, arguments["id"])

    def after_write(self, node, daemon):
        for theirs, reservations in self.foreign:
            is_intact = list(theirs.hosts.get(105, {}).values()) == reservations
            self.require(is_intact, f"{node.host} touches the operator's subnet")
        for key in SECOND_CLOUD if daemon.version == 4 else ():
            is_intact = daemon.link_of(key) and len(daemon.by_id[key]) == 3
            self.require(is_intact, f"{node.host} touches another cloud's subnet")
        given = answers(daemon)
        self._ever_leased |= given
        is_foreign = any(address.endswith(FOREIGN_HOST) for *_, address in given)
        is_excused = self._failed_at["ipam"] >= 0
        self.require(is_excused or not is_foreign, f"{node.host} reserves another's address")

    def before_proxy_write(self, node, line):
        """As it is sent: no write brings back an identity that the agent knows to be stale."""
        for address, value in re.findall(r"add map \S+ (?!0\.0\.0\.0)(\S+) ([^;]+)", line):
            instance, project, _, network_id = map(unquote, value.split(":"))
            self.require_current(node, network_id, (address, instance, project))

    def after_proxy_write(self, node, proxy, added, is_late):
        """HAProxy has no fencing. The end of the run shows that these entries are corrected."""
        for address, value in added:
            network_id = value.rpartition(":")[2]
            if is_late or node.host not in self._world.neutron.active_hosts(network_id):
                self._unfenced.add((proxy.name, address, unquote(value.partition(":")[0])))

    def served_by_proxies(self):
        """What Nova would be told now, also by a proxy that no agent can reach."""
        return [
            (entry[3], (address, *entry[:2]))
            for proxy in self._world.proxies.values()
            for address, _ in proxy.rows
            if address != "0.0.0.0" and not isinstance(entry := proxy.entry(address), int)
            if entry[0] != "forged" and (proxy.name, address, entry[0]) not in self._unfenced
        ]

    def identities_served(self, network_id):
        return [entry for key, entry in self.served_by_proxies() if key == network_id]

    def _require_no_older_identity(self, node, network_id, port, number):
        """Another network may have had the prefix."""
        subnets = node.agent.cache.view(network_id).snapshot.subnets.values()
        own = [a for s in subnets if self._has_served(s) for a in addresses_of(port, s.id)]
        self.judged["identities at ready"] += bool(own and self._world.proxies)
        for key, entry in self.served_by_proxies():
            if entry[0] in own:
                bearer = self._world.neutron.bearers[key, entry]
                is_older = bearer[1] and self._world.neutron.versions[bearer].number <= number
                self.require(not is_older, f"{node.host} reports {port['id']} despite {entry}")

    def _has_served(self, subnet):
        marks = (mark for daemon in self._world.daemons for mark in our_subnets(daemon).values())
        return subnet.needs_dhcp and any(mark["subnet"] == subnet.id for mark in marks)

    def _require_served(self, node, network_id, port):
        for daemon in self._world.daemons:
            self._ever_leased |= answers(daemon)
        subnets = node.agent.cache.view(network_id).snapshot.subnets.values()
        wanted = [a for s in subnets if s.needs_dhcp for a in addresses_of(port, s.id)]
        is_served = any((network_id, port["mac_address"], a) in self._ever_leased for a in wanted)
        self.require(is_served or not wanted, f"{node.host} reports the unserved {port['id']}")

    def _has_restarted(self, daemon):
        """Its file may then have brought back a subnet since the agent's listing."""
        return self._world.persist is not False and daemon.ask("status-get")["reload"] < 15

    def _require_reason_to_go(self, node, daemon, key):
        """A subnet that is served is never given up for a later one."""
        if (mark := our_subnets(daemon).get(key)) is None:
            return
        self.judged["deletions"] += 1
        cidr = daemon.by_id[key]["subnet"]
        is_shared = any(
            overlap(cidr, other.by_id[number]["subnet"]) and theirs["subnet"] != mark["subnet"]
            for other in self._world.daemons
            for number, theirs in our_subnets(other).items()
        )
        is_gone = mark["subnet"] not in self._world.neutron.subnets
        if mark["network"] in self.once_absent:
            is_gone |= mark["network"] in self.unbound or not daemon.hosts.get(key)
        has_reason = is_gone or is_shared or {mark["subnet"], mark["network"]} & self.may_go
        self.require(has_reason, f"{node.host} deletes {cidr}, which {mark['network']} still has")
