"""The real agent, with its threads, between a fake Neutron, SQLite and the simulator."""

import dataclasses

from neutron_lsn.agent.core import Agent, AgentSettings
from neutron_lsn.agent.runtime.work_queue import Backoff
from neutron_lsn.backend.null import NullBackend
from neutron_lsn.db.cloud_records import CloudRecords
from neutron_lsn.ipam_drivers.contract import DriverContext
from neutron_lsn.ipam_drivers.sql.driver import NeutronIPAM
from neutron_lsn.model.lsn import MetadataProxy
from neutron_lsn.model.serving import ServiceSettings
from neutron_lsn.model.sides import Side
from neutron_lsn.nsx.backend import NsxBackend
from neutron_lsn.nsx.persistent import PersistentLsnManager
from neutron_lsn.nsx.records import LsnRecords
from neutron_lsn.nsx.simulator.cluster import Cluster
from neutron_lsn.nsx.simulator.server import ControllerServer
from neutron_lsn.rpc.neutron import NeutronClient
from tests.support import payloads
from tests.support.database import database_in_memory
from tests.support.payloads import NET, SUBNET
from tools.lab.neutron.fake_neutron import PLUGIN, FakeNeutron
from tools.lab.nsx import PLACEMENT, client_for
from tools.lab.waiting import eventually

SETTINGS = AgentSettings(workers=4, resync_interval=None, backoff=Backoff(0.02, 0.05))
PROXY = MetadataProxy(True, "203.0.113.10", 8775, "secret")


class World:
    def __init__(self, nsx_version="4.1"):
        self.neutron = FakeNeutron()
        self.nsx = Cluster(nsx_version)
        self.controller = ControllerServer(self.nsx)
        self.database = database_in_memory()
        self.driver = NeutronIPAM(DriverContext(None, self.database))
        self.cloud_records = CloudRecords(self.database)
        self.agent = None
        self.forwarded = []
        self._running = []

    def start(self, *, mode="agentless", placement=PLACEMENT, settings=SETTINGS, **services):
        """Start the agent, or restart it. It keeps nothing but the database."""
        self.stop()
        self.agent = self.start_agent("lsn-1", mode, placement, settings, **services)
        self.idle()
        return self

    def start_agent(
        self, host, mode="agentless", placement=PLACEMENT, settings=SETTINGS, **services
    ):
        return self.run(*self.build_agent(host, mode, placement, settings, **services))

    def build_agent(
        self, host, mode="agentless", placement=PLACEMENT, settings=SETTINGS, **services
    ):
        client = client_for(self.controller.url)
        manager = PersistentLsnManager(client, placement, LsnRecords(self.database), host=host)
        settings = dataclasses.replace(
            settings, services=ServiceSettings(**{"proxy": PROXY} | services)
        )
        side = {"agent": Side.LEGACY, "agentless": Side.LSN, "combined": None}[mode]
        if mode == "combined":
            self.neutron.plugin = self.neutron.plugin or PLUGIN
        neutron = NeutronClient(self.neutron, host, side=side)
        forward = None if mode == "agentless" else lambda *cast: self.forwarded.append(cast[1:])
        backend = NullBackend() if mode == "agent" else NsxBackend(manager)
        agent = Agent(settings, neutron, self.driver, backend, self.cloud_records, forward)
        return agent, client

    def run(self, agent, *clients):
        self._running.append((agent, clients))
        agent.start()
        return agent

    def stop(self):
        while self._running:
            agent, clients = self._running.pop()
            agent.stop()
            for client in clients:
                client.close()
        self.agent = None

    def close(self):
        self.stop()
        self.controller.stop()
        self.database.close()

    def idle(self):
        eventually(lambda: all(agent.is_idle() for agent, _ in self._running))

    def settle(self):
        """Wait until no network waits any more."""

        def settled():
            agents = [agent for agent, _ in self._running]
            assert [agent.status.waiting for agent in agents if agent.status.waiting] == []
            return all(agent.is_idle() and not agent.status.waiting for agent in agents)

        eventually(settled)

    def resync(self):
        self.agent.triggers.resync.fire()
        self.idle()

    def put(self, *resources, tell=True):
        """Create or update resources in Neutron. Without `tell`, the cast is lost."""
        for body in resources:
            kind = "port" if "mac_address" in body else "subnet" if "cidr" in body else "network"
            self._happen(f"{kind}.update.end", {kind: body}, tell)

    def delete(self, kind, resource_id, network_id=NET, *, tell=True):
        payload = {"network_id": network_id, f"{kind}_id": resource_id}
        self._happen(f"{kind}.delete.end", payload, tell)

    def add_network(self, network_id=NET, subnet_id=SUBNET, **subnet_fields):
        subnet = payloads.subnet(subnet_id, network_id, **subnet_fields)
        self.put(payloads.network(network_id), subnet)

    def cast(self, method, payload):
        """Only the message: Neutron's state does not change."""
        self.agent.notifier.notify({}, payload, method)
        self.idle()

    def notify(self, event_type, payload):
        self.agent.notifier.observe({}, payload, event_type)
        self.idle()

    def lsns(self, network_id=NET):
        with self.nsx.lock:
            return [n for n in self.nsx.state.lsns.values() if n.tag("n_network_id") == network_id]

    def lsn(self, network_id=NET):
        [lsn] = self.lsns(network_id)
        return lsn

    def lsn_port(self, network_id=NET):
        [port] = self.lsn(network_id).ports.values()
        assert port.switch_id, "the LSN port is not plugged in"
        return port

    def unplug(self):
        held = self.lsn_port()
        held.switch_id = held.peer_id = None

    def options(self, network_id=NET):
        return self.lsn_port(network_id).dhcp_options

    def hosts(self, network_id=NET):
        """MACs by address."""
        assert self.lsn(network_id).dhcp_enabled
        return {ip: h["mac_address"] for ip, h in self.lsn_port(network_id).dhcp_hosts.items()}

    def metadata(self, network_id=NET):
        """Instances by address."""
        assert self.lsn(network_id).proxy.enabled
        return {ip: h["instance_id"] for ip, h in self.lsn_port(network_id).metadata_hosts.items()}

    def ipam(self, subnet_id=SUBNET):
        """Port ids by address, without DHCP ports."""
        records = self.driver.get_subnet(subnet_id).list_addresses()
        return {
            record.ip_address: record.owner.port_id
            for record in records
            if record.owner.device_owner != "network:dhcp"
        }

    def leases(self):
        """The addresses that guests of any network would be given."""
        return {address for port in self.nsx.state.lsn_ports() for address in port.dhcp_hosts}

    def identities(self):
        return {address for port in self.nsx.state.lsn_ports() for address in port.metadata_hosts}

    def stamps(self):
        return {resource.tag("neutron_lsn_cloud") for resource in self._resources()}

    def remove_stamps(self):
        """As the releases before the stamps left it."""
        for resource in self._resources():
            resource.set_tags(
                [t for t in resource.body["tags"] if t["scope"] != "neutron_lsn_cloud"]
            )

    def share_servers_of(self, other):
        self.controller.stop()
        self.nsx, self.controller = other.nsx, ControllerServer(other.nsx)

    def unserved(self, network_id=NET):
        cached = self.agent.cache.get(network_id)
        return "\n".join(map(str, cached.state.unserved if cached else ()))

    def _resources(self):
        parents = [*self.nsx.state.lsns.values(), *self.nsx.state.switches.values()]
        return [*parents, *(port for parent in parents for port in parent.ports.values())]

    def _happen(self, event_type, payload, tell):
        self.neutron.learn(event_type, payload)
        if tell and self.agent:
            self.cast(event_type, payload)
