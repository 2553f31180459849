"""All the parties of one run, and what the seed has decided about them."""

import contextlib
import dataclasses
import itertools
import json
import logging
import random
import re
import types
from unittest import mock

from neutron_lsn.db import tables
from neutron_lsn.db.database import EngineDatabase
from neutron_lsn.ipam_drivers.sql.subnet import SqlSubnet
from neutron_lsn.nsx.settings import Placement
from neutron_lsn.nsx.simulator.cluster import Cluster
from neutron_lsn.nsx.simulator.state import Lsn, Switch
from tests.simulation import faults
from tests.simulation.agreement import Agreement
from tests.simulation.invariants import FOREIGN_HOST, Invariants
from tests.simulation.moves import Moves
from tests.simulation.neutron import Neutron
from tests.simulation.node import Node
from tests.simulation.operations import REFUSED_BY_NSX, Operations
from tests.simulation.rpc import Endpoint
from tests.simulation.scheduler import Scheduler
from tests.support.payloads import PROJECT
from tools.lab.nsx import PLACEMENT

_LSN_IN_PATH = re.compile(r"/lservices-node/([^/?]+)")


@dataclasses.dataclass(frozen=True)
class Setup:
    mode: str
    hosts: list[str]
    has_notifications: bool
    has_l2_agents: bool
    isolated_metadata: bool
    workers: int
    placement: Placement
    nsx_version: str
    nsx_behaviour: dict
    page_size: int

    @classmethod
    def draw(cls, chance):
        mode = chance.choice(["stock", "plugin", "combined"])
        zone = chance.choice([PLACEMENT.transport_zone_id, None])
        return cls(
            mode=mode,
            hosts=["lsn-1", "lsn-2"][: chance.choice([1, 2])],
            has_notifications=mode == "stock" or chance.random() < 0.5,
            has_l2_agents=chance.random() < 0.5,
            isolated_metadata=chance.random() < 0.5,
            workers=chance.choice([1, 2, 4]),
            placement=dataclasses.replace(PLACEMENT, transport_zone_id=zone),
            nsx_version=chance.choice(["4.1", "4.2"]),
            nsx_behaviour={
                "read_status": chance.choice([200] * 7 + [405]),
                "repeat_status": chance.choice([200, 404, 409]),
                "put_merges": chance.random() < 0.5,
                "knows_mtu": chance.random() < 0.9,
            },
            page_size=chance.choice([3, 10, 1000]),
        )

    @property
    def has_plugin(self):
        return self.mode != "stock"


class World(contextlib.ExitStack):
    """With NSX. Another back end replaces these parts."""

    backend_parties, backend_faults = ("nsx",), ("edit_nsx",)
    Neutron, Endpoint, Node = Neutron, Endpoint, Node
    Operations, Faults = Operations, faults.Faults
    Invariants, Agreement = Invariants, Agreement

    def __init__(self, seed):
        super().__init__()
        random.seed(seed)  # For the agent's own jitter.
        self.chance = chance = random.Random(seed)
        self.scheduler, self.setup, self.steps = Scheduler(chance), self.draw_setup(), []
        self.parties = ("neutron", *self.backend_parties, "database", "ipam")
        self.momentary, self.lasting = (
            faults.momentary(self.parties),
            faults.lasting(self.backend_faults),
        )
        # Each run has only some kinds of fault: with all at once, few would get far.
        self.faults = [name for name in (*self.momentary, *self.lasting) if chance.random() < 0.5]
        self.loses_events = bool({"event is lost", "kill"} & set(self.faults))
        self.outages, self.unreadable_network, self.in_flight = {}, None, 0
        self._numbers = itertools.count(1)
        #: The networks that other clouds have on the same servers, with a stamp and without.
        self.second_cloud = set()
        self.checks = self.Invariants(self)
        self.neutron = self.Neutron(self)
        self.endpoint, self.moves = self.Endpoint(self), Moves(self)
        self.nodes = {host: self.Node(self, host) for host in self.setup.hosts}
        #: The node whose agent is being built.
        self.starting = None

    def __enter__(self):
        self.enter_context(self.scheduler.installed())
        self._patch("neutron_lsn.nsx.client.Controller", lambda url, settings: self.starting)
        self._patch(
            "neutron_lsn.nsx.simulator.state.uuid", types.SimpleNamespace(uuid4=self.new_id)
        )
        tokens = types.SimpleNamespace(token_hex=lambda size: self.chance.randbytes(size).hex())
        self._patch("neutron_lsn.model.cloud_id.secrets", tokens)
        self._patch("neutron_lsn.model.sharded_map._SHARD_SIZE", 2)  # These networks are small.
        self._open_database()
        self._open_backend()
        self._watch_log()
        self.log("setup", f"{self.setup}; faults: {', '.join(self.faults)}")
        self.callback(self.moves.stop)
        for node in self.nodes.values():
            node.start()
            self.callback(node.kill)
        self._fail_over_now_and_then()
        return self

    @property
    def now(self):
        return self.scheduler.now

    def draw_setup(self):
        return Setup.draw(self.chance)

    def backend_writes(self):
        """What a controller does not show is written anew at every resync."""
        return self.nsx.generation if self.setup.nsx_behaviour["read_status"] == 200 else None

    def log(self, who, what):
        self.steps.append(f"{self.now:9.3f} {who:8} {what}")

    def idling(self):
        """For a long wait in which nothing fails."""
        return contextlib.nullcontext()

    def latency(self):
        return self.chance.uniform(0.0005, 0.01)

    def strikes(self, fault):
        if fault in self.faults and self.chance.random() < self.momentary[fault]:
            self.log("fault", fault)
            self.checks.on_fault(fault)
            return True
        return False

    def is_down(self, party):
        if is_down := self.outages.get(party, (0,))[0] > self.now:
            self.checks.on_fault(f"{party} fails")
        return is_down

    def hangs(self, party):
        return self.is_down(party) and self.outages[party][1]

    def new_id(self):
        return f"{next(self._numbers):08x}-0000-4000-8000-abcdefabcdef"

    def new_mac(self):
        return "fa:16:3e:" + next(self._numbers).to_bytes(3).hex(":")

    def new_port(self, network_id, owner):
        body = {"id": self.new_id(), "network_id": network_id, "mac_address": self.new_mac()}
        body["binding:host_id"] = self.chance.choice(["", "compute-1", "compute-1"])
        return body | {"device_owner": owner, "project_id": PROJECT, "fixed_ips": []}

    def send(self, host, method, name, payload):
        def deliver():
            self.in_flight -= 1
            self.nodes[host].enqueue(method, name, payload)

        copies = 0 if self.strikes("event is lost") else 1 + self.strikes("event is doubled")
        for _ in range(copies):
            self.in_flight += 1
            if self.strikes("event is late"):
                self.scheduler.after(self.chance.choice([0.02, 0.2, 5, 60]), deliver)
            else:
                deliver()

    def note_handover(self, network_id):
        self.checks.handed_over_at[network_id] = self.now

    def note_tampering(self, network_id):
        self.checks.on_tampering(network_id)

    def add_switch(self, network_id):
        """As the L2 plugin would, where the agent does not make switches."""
        if self.setup.placement.transport_zone_id is None:
            switch = Switch({"tags": [{"scope": "quantum_net_id", "tag": network_id}]})
            self.nsx.state.switches[switch.id] = switch
            self.checks.foreign.append((self.nsx.state.switches, switch))

    def our_lsns(self, network_id=None):
        lsns = self.nsx.state.lsns.values()
        ours = (lsn for lsn in lsns if lsn.tag("n_network_id") not in self.second_cloud)
        return [lsn for lsn in ours if network_id in (None, lsn.tag("n_network_id"))]

    def leases(self):
        hosts = (host for port in self.nsx.state.lsn_ports() for host in port.dhcp_hosts.values())
        return {(host["mac_address"], host["ip_address"]) for host in hosts}

    def lsn_at(self, target):
        found = _LSN_IN_PATH.search(target)
        return self.nsx.state.lsns.get(found[1]) if found else None

    def ask_nsx(self, node, method, target, body, took):
        lsn = self.lsn_at(target)
        reply = self.nsx.handle("nsx", method, target, self._headers, json.dumps(body))
        if method != "GET":
            self.log(node.host, f"{method} {target} {body}: {reply.status}")
        self.checks.on_nsx_reply(node, method, target, lsn, reply, took)
        return reply

    def _patch(self, target, stand_in):
        self.enter_context(mock.patch(target, stand_in))

    def _open_database(self):
        self.database = EngineDatabase("sqlite://")
        self.callback(self.database.close)
        self.database.run(tables.metadata.create_all)
        take = SqlSubnet._take

        def take_unless_foreign(subnet, connection, address, owner):
            return not address.endswith(FOREIGN_HOST) and take(subnet, connection, address, owner)

        self.enter_context(mock.patch.object(SqlSubnet, "_take", take_unless_foreign))

    def _open_backend(self):
        self.nsx = Cluster(self.setup.nsx_version)
        self.nsx.behaviour.update(self.setup.nsx_behaviour | {"refuse": REFUSED_BY_NSX})
        self.nsx.behaviour.match = "$^"  # The simulator's own faults would sleep.
        login = self.nsx.handle("nsx", "POST", "/ws.v1/login", {}, "username=admin&password=admin")
        self._headers = {"cookie": login.headers["Set-Cookie"], "content-type": "application/json"}
        for deployment_id, stamp in (("other", ""), ("default", "staging"), ("default", "")):
            self.second_cloud.add(network_id := self.new_id())
            tags = {"neutron_lsn": deployment_id, "n_network_id": network_id}
            tags |= {"neutron_lsn_cloud": stamp} if stamp else {}
            theirs = Lsn({"tags": [{"scope": scope, "tag": tag} for scope, tag in tags.items()]})
            self.nsx.state.lsns[theirs.id] = theirs
            self.checks.foreign.append((self.nsx.state.lsns, theirs))

    def _watch_log(self):
        def emit(record):
            self.log("log", record.getMessage())
            if record.exc_info:  # The agent has caught an error that it did not expect.
                self.scheduler.fail(record.exc_info[1])

        handler, logger = logging.Handler(), logging.getLogger("neutron_lsn")
        handler.emit = emit
        self.enter_context(mock.patch.multiple(logger, handlers=[handler], propagate=False))

    def _fail_over_now_and_then(self):
        if self.now > 150:  # Neutron gives agents time to report after its own start.
            self.neutron.fail_over()
        self.scheduler.after(37, self._fail_over_now_and_then)
