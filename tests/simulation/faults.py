"""Faults that last a while. Those of a single message or request are drawn where it is sent."""

from neutron_lsn.db import tables
from neutron_lsn.nsx.simulator.state import Lsn, Proxy
from tests.simulation.neutron import is_guest
from tests.support.database import empty


def momentary(parties):
    """With the chance of each, where the seed has turned it on."""
    return {
        "event is lost": 0.08,
        "event is late": 0.15,
        "event is doubled": 0.08,
        "server dies": 0.05,
        "ready report is late": 0.2,
        **{f"{party} {fault}": 0.005 for party in parties for fault in ("fails", "is slow")},
        **{f"{party} loses a reply": 0.003 for party in parties},
    }


def lasting(of_backend):
    first = ("kill", "pause", "outage", "empty_tables", "empty_neutron")
    return (*first, *of_backend, "malformed_port", "unreadable_network")


class Faults:
    def __init__(self, world):
        self._world, self._chance = world, world.chance

    def maybe_strike(self):
        for name in self._world.lasting:
            if name in self._world.faults and self._chance.random() < 0.025:
                self._world.log("fault", f"{name}: {getattr(self, name)()}")

    def kill(self):
        """Soon after an operation, and so between any two steps of the work on it."""
        node, scheduler = self._node(), self._world.scheduler
        process, seconds = node.process, self._chance.choice([1, 5, 30, 250])

        def restart():
            if node.process is process:
                node.start()

        def kill():
            if process.is_alive:
                node.kill()
                scheduler.after(seconds, restart)

        scheduler.after(self._chance.uniform(0, 0.2), kill)
        return f"{node.host}, for {seconds} s"

    def pause(self):
        process, seconds = self._node().process, self._chance.choice([2, 60, 120, 250])
        end = self._world.now + seconds
        delay = self._chance.uniform(0, 0.2)
        self._world.scheduler.after(delay, lambda: setattr(process, "paused_until", end))
        return f"{process.name}, for {seconds} s"

    def outage(self):
        party, seconds = self._chance.choice(self._world.parties), self._chance.choice([3, 30, 200])
        hangs = self._chance.random() < 0.5
        self._world.outages[party] = self._world.now + seconds, hangs
        return f"{party} {'hangs' if hangs else 'is down'} for {seconds} s"

    def empty_tables(self):
        chosen = self._chance.choice(
            [
                [tables.lsn_port, tables.lsn],
                [tables.ipam_address],
                [tables.lsn_port, tables.lsn, tables.lsn_agent, tables.ipam_subnet],
            ]
        )
        empty(self._world.database, *chosen)
        if tables.ipam_subnet in chosen:  # A call that is under way then fails.
            self._world.checks.on_fault("ipam loses its subnets")
        return ", ".join(table.name for table in chosen)

    def empty_neutron(self, seconds=None):
        """With the plugin, a new database has a new id. One whose tables were emptied has not."""
        neutron, seconds = self._world.neutron, seconds or self._chance.choice([5, 40, 350])
        neutron.is_emptied, neutron.cloud_id = (
            True,
            self._chance.choice(["ours", "ours", "another"]),
        )
        self._world.checks.once_absent |= neutron.networks.keys()
        for node in self._world.nodes.values():
            if node.agent:
                node.agent.triggers.resync_at_once()
        self._world.scheduler.run_for(seconds)
        neutron.is_emptied, neutron.cloud_id = False, "ours"
        for network_id in neutron.networks:
            self._world.note_handover(network_id)
        return f"for {seconds} s"

    def edit_nsx(self):
        lsns = self._world.nsx.state.lsns
        if not (ours := self._world.our_lsns()):
            return "nothing to edit"
        lsn = self._chance.choice(ours)
        edits = {
            "delete the LSN": lambda: lsns.pop(lsn.id),
            "double it": lambda: lsns.update({(new := Lsn({"tags": lsn.body["tags"]})).id: new}),
            "delete its port": lsn.ports.clear,
            "turn DHCP off": lambda: setattr(lsn, "dhcp_enabled", False),
            "turn the proxy off": lambda: setattr(lsn, "proxy", Proxy()),
        }
        for port in lsn.ports.values():
            edits["unplug"] = lambda port=port: vars(port).update(switch_id=None, peer_id=None)
            edits["clear the leases"] = port.dhcp_hosts.clear
            for host in port.metadata_hosts.values():
                edits["forge an identity"] = lambda host=host: host.update(instance_id="forged")
                edits["drop a tenant_id"] = lambda host=host: host.pop("tenant_id", None)
        name = self._chance.choice(list(edits))
        edits[name]()
        self._world.note_tampering(lsn.tag("n_network_id"))
        return f"{name}, on {lsn.tag('n_network_id')}"

    def malformed_port(self):
        neutron = self._world.neutron
        if not (guests := [key for key, port in neutron.ports.items() if is_guest(port)]):
            return "there is none"
        neutron.malformed.add(port_id := self._chance.choice(guests))
        return port_id

    def unreadable_network(self):
        self._world.unreadable_network = self._chance.choice([None, *self._world.neutron.networks])
        return self._world.unreadable_network

    def _node(self):
        return self._chance.choice(list(self._world.nodes.values()))
