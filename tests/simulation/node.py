"""One machine with the real agent on it, and its unreliable links to everything else."""

import json
from collections import deque

from urllib3 import HTTPHeaderDict

from neutron_lsn.agent.core import Agent, AgentSettings
from neutron_lsn.db.cloud_records import CloudRecords
from neutron_lsn.db.database import DatabaseUnreachable
from neutron_lsn.http_client.connections import Reply
from neutron_lsn.ipam_drivers.contract import DriverContext
from neutron_lsn.ipam_drivers.sql.driver import NeutronIPAM
from neutron_lsn.model.serving import ServiceSettings
from neutron_lsn.model.sides import Side
from neutron_lsn.nsx import errors as nsx_errors
from neutron_lsn.nsx.backend import NsxBackend
from neutron_lsn.nsx.client import NsxClient
from neutron_lsn.nsx.persistent import PersistentLsnManager
from neutron_lsn.nsx.records import LsnRecords
from neutron_lsn.nsx.settings import ConnectionSettings
from neutron_lsn.rpc.errors import NeutronError, NeutronUnreachable
from neutron_lsn.rpc.neutron import NeutronClient
from tests.simulation.scheduler import Process

RESYNC_SECONDS = 300
_TIMEOUTS = {"neutron": 60, "nsx": 30, "database": 120, "ipam": 120}


class Node:
    def __init__(self, world, host):
        self.host, self._world = host, world
        self.process = self.agent = None
        #: By the notifier's method. As on a broker, they outlive the agent.
        self._queues = {feed: deque() for feed in ("notify", "observe", "relay")}
        self._consumers = {}
        #: By port id, the latest revision that an event has told this process of.
        self.heard = {}

    def start(self):
        self.process, self.agent, self.heard = Process(self.host), None, {}
        self._world.scheduler.spawn(self.process, self._run)

    def kill(self):
        self._world.scheduler.kill(self.process)
        self.agent = None

    def enqueue(self, method, name, payload):
        feed = "notify" if method == "agent_updated" else method
        self._queues[feed].append((method, name, payload))
        if idle := self._consumers.pop(feed, None):
            self._world.scheduler.wake(idle)

    def has_backlog(self):
        return any(self._queues.values())

    def ask(self, call):
        """Returns a list, which gets the answer if the agent ever gives one."""
        answers = []
        if agent := self.agent:
            self._world.scheduler.spawn(self.process, lambda: answers.append(call(agent.control)))
        return answers

    def call(self, topic, version, method, /, **arguments):
        """As `NeutronClient` calls the bus."""
        world = self._world
        reported, delay = {}, 0
        if method in ("dhcp_ready_on_ports", "lift_blocks"):
            reported = world.checks.on_ready(
                self, arguments.get("versions") or arguments["port_ids"]
            )
            delay = (
                world.chance.choice([0.1, 2, 50]) if world.strikes("ready report is late") else 0
            )
        named = arguments.get("digests") or [arguments.get("network_id", "")]
        if method.startswith(("get_network_info", "read_")) and world.unreadable_network in named:
            world.scheduler.wait(_TIMEOUTS["neutron"])
            raise NeutronUnreachable("the reply is too large")

        def serve():
            blocked = world.neutron.blocked.copy()
            try:
                reply = getattr(world.endpoint, method)(**arguments)
            except NeutronError as error:
                reply = error
            if method == "lift_blocks":
                world.checks.on_lifted(self, blocked - world.neutron.blocked, reported)
            if "dhcp" in method or method == "lift_blocks":
                outcome = reply["id"] if isinstance(reply, dict) else reply
                world.log(self.host, f"{method} {arguments}: {outcome}")
            return reply

        reply = self._request("neutron", serve, NeutronUnreachable, NeutronUnreachable, delay=delay)
        if isinstance(reply, NeutronError):
            raise reply
        return reply

    def send(self, method, target, body, headers):
        """As `NsxClient` calls a controller."""
        world, began = self._world, self._world.now
        if method != "GET":
            world.checks.on_nsx_write(self, method, target, body)
        reply = self._request(
            "nsx",
            lambda: world.ask_nsx(self, method, target, body, world.now - began),
            nsx_errors.NsxUnreachable,
            nsx_errors.ReplyTimedOut,
        )
        headers = HTTPHeaderDict(reply.headers, Server=world.nsx.server_header)
        return Reply(reply.status, headers, json.dumps(reply.body).encode() if reply.body else b"")

    def _request(self, party, serve, refused, lost, timeout=None, delay=0):
        """`serve` runs when the request arrives, whatever has become of the agent by then."""
        world, scheduler, replies = self._world, self._world.scheduler, []
        timeout = timeout or _TIMEOUTS[party]
        there, back = world.latency() + delay, world.latency()
        if world.is_down(party) or world.strikes(f"{party} fails"):
            scheduler.wait(timeout if world.hangs(party) else there)
            raise refused(f"{party} is down")
        if world.strikes(f"{party} is slow"):
            delay = world.chance.uniform(1, 1.5 * timeout)
            there, back = world.chance.choice([(delay, back), (there, delay)])
        if world.strikes(f"{party} loses a reply"):
            back = timeout
        world.in_flight += 1

        def arrive():
            world.in_flight -= 1
            replies.append(serve())

        scheduler.after(there, arrive)
        scheduler.wait(min(there + back, timeout))
        if there + back > timeout:
            raise lost(f"{party} did not answer")
        return replies[0]

    def _backend(self, database):
        self._world.starting = self
        client = NsxClient(ConnectionSettings(("https://nsx.example.org",), "admin", "admin"))
        placement, records = self._world.setup.placement, LsnRecords(database)
        return NsxBackend(PersistentLsnManager(client, placement, records, host=self.host))

    def _run(self):
        world, setup = self._world, self._world.setup
        backend = self._backend(_Database(self, world, "database"))
        driver = NeutronIPAM(DriverContext(None, _Database(self, world, "ipam")))
        settings = AgentSettings(
            ServiceSettings(isolated_metadata=setup.isolated_metadata),
            workers=setup.workers,
            resync_interval=RESYNC_SECONDS,
            resync_rate=10,
        )
        is_combined = setup.mode == "combined"
        neutron = NeutronClient(self, self.host, side=None if is_combined else Side.LSN)
        forward = (lambda *cast: None) if is_combined else None
        records = CloudRecords(world.database)  # The daemon reads them as it starts.
        self.agent = Agent(settings, neutron, driver, backend, records, forward)
        self._consumers = {}
        for feed in self._queues:
            self._consume(feed)
        self.agent.start()

    def _consume(self, feed):
        scheduler, queue, notifier = self._world.scheduler, self._queues[feed], self.agent.notifier

        def consume():
            while True:
                if not queue:
                    self._consumers[feed] = fiber
                    scheduler.wait()
                scheduler.wait(self._world.latency())
                method, name, payload = queue.popleft()
                self._world.log(self.host, f"{method} {name} {_subject(payload)}")
                self._world.checks.on_event(self, name, payload)
                more = {"agent_updated": (), "relay": (name, ())}.get(method, (name,))
                getattr(notifier, method)({}, payload, *more)

        fiber = scheduler.spawn(self.process, consume)


class _Database:
    def __init__(self, node, world, party):
        self._node, self._world, self._party = node, world, party

    def run(self, work):
        def serve():
            try:
                return self._world.database.run(work), None
            except Exception as error:  # noqa: BLE001 (the caller raises it again)
                return None, error

        errors = DatabaseUnreachable, DatabaseUnreachable
        result, error = self._node._request(self._party, serve, *errors)
        if error:
            raise error
        return result


def _subject(payload):
    first = next(iter(payload.values()))
    return f"{first['id']} {first.get('revision_number', '')}" if isinstance(first, dict) else first
