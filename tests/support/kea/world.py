"""The real agent between a fake Neutron with our plugin, and the models of Kea and HAProxy."""

from neutron_lsn.agent.core import Agent
from neutron_lsn.haproxy.settings import HaproxySettings
from neutron_lsn.kea.backend import KeaBackend
from neutron_lsn.kea.settings import KeaSettings
from neutron_lsn.rpc.neutron import NeutronClient
from tests.support import payloads
from tests.support.agent.world import SETTINGS, World
from tests.support.haproxy.model import HaproxyModel
from tests.support.kea.model import KeaModel, addresses_in
from tests.support.payloads import NET, SUBNET
from tools.lab.neutron.fake_neutron import PLUGIN


class KeaWorld(World):
    def __init__(self):
        super().__init__()
        self.neutron.plugin = PLUGIN
        self.kea, self.proxy = KeaModel(4, "http://kea-1:8004/"), HaproxyModel("/run/lsn.sock")

    def build_agent(self, host, *_, **services):
        haproxy = HaproxySettings((self.proxy.name,), ("rack1",), 600)
        options = KeaSettings({4: [self.kea.url]}, ("rack1",), haproxy=haproxy)
        backend = KeaBackend(options, self.database, lambda *_: self.kea, lambda *_: self.proxy)
        neutron = NeutronClient(self.neutron, host)
        return (Agent(SETTINGS, neutron, self.driver, backend, self.cloud_records),)

    def add_network(self, network_id=NET, subnet_id=SUBNET, **subnet_fields):
        network = payloads.network(network_id, **{"provider:physical_network": "rack1"})
        self.put(network, payloads.subnet(subnet_id, network_id, **subnet_fields))

    def leases(self):
        hosts = (host for subnet in self.kea.hosts.values() for host in subnet.values())
        return {address for host in hosts for address in addresses_in(host)}

    def identities(self):
        return {address for address, _ in self.proxy.rows} - {"0.0.0.0"}

    def stamps(self):
        marks = (body["user-context"]["neutron-lsn"] for body in self.kea.by_id.values())
        return {mark.get("cloud") for mark in marks} | set(self._mark()[4:] or [None])

    def remove_stamps(self):
        """As the release before the stamps left it."""
        for body in self.kea.by_id.values():
            del body["user-context"]["neutron-lsn"]["cloud"]
        self.proxy.admin(f"set map {self.proxy.map} 0.0.0.0 {':'.join(self._mark()[:4])}")

    def share_servers_of(self, other):
        self.kea, self.proxy = other.kea, other.proxy

    def _mark(self):
        return dict(self.proxy.rows)["0.0.0.0"].split(":")
