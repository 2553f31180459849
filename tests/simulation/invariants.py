"""What must hold after every step. Only a request to NSX or a ready report can break any of it.

NSX has no fencing, so three things can spoil an LSN behind its agent's back: an edit, a request
that lands late, and a write by the agent that hosted the network before. The ports of such a
network are excused until its host has read the LSN again.
"""

import math
from collections import defaultdict

from tests.simulation.neutron import addresses_of, is_guest, network_of

#: In every subnet, IPAM says that the address with this end is someone else's.
FOREIGN_HOST = ".9"
#: For a withdrawal, from hearing of a port's deletion, whatever the database and IPAM do.
WITHDRAWAL_SECONDS = 5


class Violation(Exception):
    pass


def entry_of(host):
    return host["ip_address"], host["instance_id"], host.get("tenant_id")


class Invariants:
    #: The parties that hold identities.
    identity_servers = ("nsx",)

    def __init__(self, world):
        self._world = world
        #: Pairs of a collection of NSX and an object in it that is not ours.
        self.foreign = []
        #: The networks that were taken off an agent, which is cast as their deletion.
        self.unbound = set()
        #: Those that an emptied Neutron has lacked. If they have no guests, they may be deleted.
        self.once_absent = set()
        self.handed_over_at = defaultdict(float)
        #: By network id. It is infinite while its host has not read the LSN again.
        self._spoilt_until = defaultdict(lambda: -math.inf)
        self._rereading = set()
        #: Triples of network id, MAC and address that a working LSN has held.
        self._ever_leased = set()
        #: By party, when a request last met a fault.
        self._failed_at = defaultdict(lambda: -math.inf)
        #: How often each check had something to judge.
        self.judged = defaultdict(int)

    def require(self, condition, complaint):
        if not condition:
            self._world.scheduler.fail(Violation(complaint))

    def on_fault(self, name):
        self._failed_at[name.split()[0]] = self._world.now

    def on_tampering(self, network_id):
        self._spoilt_until[network_id] = math.inf
        self._rereading.discard(network_id)

    def on_event(self, node, name, payload):
        if name == "network.delete.end":
            self.unbound.add(payload["network_id"])
        elif name == "port.delete.end":
            node.heard[payload["port_id"]] = math.inf
            self._expect_withdrawal(node, payload["network_id"], payload["port_id"])
        elif name.startswith("port."):
            port = payload["port"]
            node.heard[port["id"]] = max(node.heard.get(port["id"], 0), port["revision_number"])

    def on_nsx_write(self, node, method, target, body):
        """As it is sent: no write brings back an identity that the agent knows to be stale."""
        lsn = self._world.lsn_at(target)
        if lsn and method == "DELETE" and target.endswith(lsn.id):
            self.require_deletion_was_announced(node, lsn.tag("n_network_id"), lsn)
        if not (lsn and "/lport/" in target and "/metadata-proxy" in target):
            return
        network_id = lsn.tag("n_network_id")
        held = {entry_of(h) for port in lsn.ports.values() for h in port.metadata_hosts.values()}
        hosts = [body] if target.endswith("add_host") else body.get("hosts", [])
        for entry in (entry for entry in map(entry_of, hosts) if entry not in held):
            self.require_current(node, network_id, entry)

    def require_deletion_was_announced(self, node, network_id, lsn):
        """An emptied Neutron lacks every network, and that must cost no guest its lease."""
        if network_id in self._world.neutron.networks and not node.agent.cache.view(network_id):
            has_leases = any(port.dhcp_hosts for port in lsn.ports.values())
            is_excused = network_id in self.unbound or not has_leases
            self.require(
                is_excused, f"{node.host} deletes the LSN of {network_id}, which has guests"
            )

    def require_current(self, node, network_id, entry):
        self.judged["identities"] += 1
        port_id, ended_by = self._world.neutron.bearers[network_id, entry]
        was_told = ended_by and node.heard.get(port_id, 0) >= ended_by
        self.require(not was_told, f"{node.host} writes {entry}, and was told that it is stale")
        known = self._ports_known_to(node, network_id).values()
        holders = [p.id for p in known if any(f.ip_address == entry[0] for f in p.fixed_ips)]
        self.require(len(holders) < 2, f"{node.host} writes {entry}, held by both {holders}")

    def on_nsx_reply(self, node, method, target, lsn, reply, took):
        world = self._world
        network_id = lsn and lsn.tag("n_network_id")
        is_host = bool(lsn) and node.host in world.neutron.active_hosts(network_id)
        if method == "GET":
            if is_host:
                self._note_read(network_id, lsn, target)
            return
        self.require(reply.status != 400 or self._is_refusal_due(reply), f"NSX says: {reply.body}")
        for collection, theirs in self.foreign:
            self.require(theirs.id in collection, f"{node.host} deletes the foreign {theirs.id}")
            self.require(theirs is not lsn, f"{node.host} writes to the foreign {theirs.id}")
        if lsn and (took > 1 or not is_host):
            self.on_tampering(network_id)
        if lsn and reply.status < 300:
            self._note_leases(node, network_id, lsn)

    def on_ready(self, node, port_ids):
        """No port is reported unless it is served, nor while its address has another's identity."""
        neutron, reported = self._world.neutron, {}
        for port_id in port_ids:
            network_id = network_of(neutron.versions[port_id, 1].body)
            known = self._ports_known_to(node, network_id).get(port_id)
            self.require(known, f"{node.host} reports {port_id}, and knows that it is gone")
            if not known or known.defect:
                self.require(not known, f"{node.host} reports the malformed {port_id}")
                continue
            number, since, port = neutron.versions[port_id, known.revision]
            addresses, reported[port_id] = addresses_of(port), port
            is_rejected = any(address.endswith(FOREIGN_HOST) for address in addresses)
            self.require(not is_rejected, f"{node.host} reports {port_id}, which IPAM rejects")
            if is_guest(port) and since > self._spoilt_until[network_id]:
                self.judged["ready reports"] += 1
                self._require_served(node, network_id, port)
                self._require_no_older_identity(node, network_id, port, number)
        return reported

    def on_lifted(self, node, port_ids, reported):
        """However late a report arrives, it readies a port only as it is now."""
        for port_id in port_ids:
            now, served = self._world.neutron.ports[port_id], reported[port_id]
            is_same = all(
                now[key] == served[key] for key in ("device_id", "mac_address", "fixed_ips")
            )
            self.require(is_same, f"{node.host} readies {port_id}, which has changed since")

    def _require_served(self, node, network_id, port):
        subnets = node.agent.cache.view(network_id).snapshot.subnets
        on = [subnets.get(fixed["subnet_id"].lower()) for fixed in port["fixed_ips"]]
        leases = {(network_id, port["mac_address"], address) for address in addresses_of(port)}
        needs_dhcp = any(subnet and subnet.needs_dhcp for subnet in on)
        is_served = leases & self._ever_leased or not needs_dhcp
        self.require(is_served, f"{node.host} reports {port['id']}, which has never had a lease")

    def _require_no_older_identity(self, node, network_id, port, number):
        neutron = self._world.neutron
        for entry in self.identities_served(network_id):
            if entry[0] in addresses_of(port):
                bearer = neutron.bearers[network_id, entry]
                is_older = bearer[1] and neutron.versions[bearer].number <= number
                self.require(not is_older, f"{node.host} reports {port['id']} despite {entry}")

    def _expect_withdrawal(self, node, network_id, port_id):
        world, process, heard_at = self._world, node.process, self._world.now
        view = node.agent.cache.view(network_id)

        def check():
            quiet_since = heard_at - 100  # The longest that a request and a retry may take.
            if not (
                process.is_alive
                and network_id in world.neutron.visible_networks
                and node.agent.fence.is_confirmed
                and node.host in world.neutron.active_hosts(network_id)
                and process.paused_until < quiet_since
                and all(self._failed_at[party] < quiet_since for party in self.identity_servers)
                and self.handed_over_at[network_id] < quiet_since
                and self._spoilt_until[network_id] < quiet_since
            ):
                return
            self.judged["withdrawals"] += 1
            for entry in self.identities_served(network_id):
                is_left = world.neutron.bearers[network_id, entry] == (port_id, math.inf)
                self.require(not is_left, f"{entry} stands {WITHDRAWAL_SECONDS} s after its end")

        if view and port_id in view.snapshot.ports:
            world.scheduler.after(WITHDRAWAL_SECONDS, check)

    def identities_served(self, network_id):
        return [
            entry_of(host)
            for lsn in self._world.our_lsns(network_id)
            for port in lsn.ports.values()
            if lsn.proxy.enabled and port.switch_id
            for host in port.metadata_hosts.values()
        ]

    def _note_read(self, network_id, lsn, target):
        """Only a whole read of an LSN asks for these two, at its start and at its end."""
        if target.endswith("/attachment"):
            self._rereading.add(network_id)
        elif target.endswith(f"{lsn.id}/dhcp") and network_id in self._rereading:
            self._spoilt_until[network_id] = min(self._spoilt_until[network_id], self._world.now)

    def _note_leases(self, node, network_id, lsn):
        """No address is held twice: not by two guests, nor by a guest and IPAM's other user."""
        leases = [
            (network_id, host["mac_address"], host["ip_address"])
            for each in self._world.our_lsns(network_id)
            for port in each.ports.values()
            if each.dhcp_enabled and port.switch_id
            for host in port.dhcp_hosts.values()
        ]
        addresses = [address for *_, address in leases]
        self.require(len(set(addresses)) == len(addresses), f"an address is leased twice: {leases}")
        # While IPAM does not answer, guests are served without it.
        is_foreign = any(address.endswith(FOREIGN_HOST) for address in addresses)
        is_excused = self._failed_at["ipam"] >= 0
        self.require(is_excused or not is_foreign, f"{node.host} leases another's address")
        self._ever_leased.update(leases)

    def _is_refusal_due(self, reply):
        return "not accepted" in reply.body or "interface_mtu" in reply.body

    def _ports_known_to(self, node, network_id):
        cached = node.agent.cache.get(network_id)
        return cached.ports if cached else {}
