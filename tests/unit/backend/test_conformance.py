"""NSX, in both dialects, and a back end that is unlike it."""

import pytest

from neutron_lsn.backend.conformance import BackendConformance
from neutron_lsn.nsx.backend import NsxBackend
from neutron_lsn.nsx.persistent import PersistentLsnManager
from neutron_lsn.nsx.records import LsnRecords
from neutron_lsn.nsx.simulator.cluster import Cluster
from tests.support.agent.memory_backend import MemoryBackend
from tools.lab.nsx import PLACEMENT, client_for


class Simulated:
    def __init__(self, cluster):
        self._cluster = cluster

    def addresses(self, network_id, mac_address):
        return {
            address
            for lsn, port in self._plugged(network_id)
            for address, host in port.dhcp_hosts.items()
            if lsn.dhcp_enabled and host["mac_address"] == mac_address
        }

    def instance(self, network_id, ip_address):
        for lsn, port in self._plugged(network_id):
            if lsn.proxy.enabled and ip_address in port.metadata_hosts:
                return port.metadata_hosts[ip_address]["instance_id"]
        return None

    def lose(self, network_id):
        for _, port in self._plugged(network_id):
            port.dhcp_hosts.clear()

    def _plugged(self, network_id):
        lsns = [n for n in self._cluster.state.lsns.values() if n.tag("n_network_id") == network_id]
        return [(lsn, port) for lsn in lsns for port in lsn.ports.values() if port.switch_id]


class TestNsx(BackendConformance):
    @pytest.fixture(params=["4.1", "4.2"])
    def controller(self, request, make_controller):
        return make_controller(Cluster(request.param))

    @pytest.fixture
    def backend(self, controller, database):
        client = client_for(controller.url)
        yield NsxBackend(PersistentLsnManager(client, PLACEMENT, LsnRecords(database)))
        client.close()

    @pytest.fixture
    def servers(self, controller):
        return Simulated(controller.cluster)


class TestMemory(BackendConformance):
    @pytest.fixture
    def backend(self):
        return MemoryBackend()

    @pytest.fixture
    def servers(self, backend):
        return backend
