"""The agent on a back end that is unlike NSX, of which it knows nothing."""

import pytest
from prometheus_client import CollectorRegistry

from neutron_lsn.agent.core import Agent
from neutron_lsn.agent.monitoring.health import Health
from neutron_lsn.agent.monitoring.metrics import AgentMetrics
from neutron_lsn.agent.monitoring.probes import probes
from neutron_lsn.agent.sync.drift import Inspector
from neutron_lsn.backend.errors import RetryLater
from neutron_lsn.model.capabilities import Capabilities
from neutron_lsn.model.resources import DhcpOption
from neutron_lsn.rpc.broker.intake import Intake
from neutron_lsn.rpc.bus import Bus
from neutron_lsn.rpc.neutron import NeutronClient
from tests.support.agent.memory_backend import EVERYTHING, MemoryBackend
from tests.support.agent.world import SETTINGS
from tests.support.payloads import NET, mac, network, port, subnet, subnet_v6
from tools.lab.neutron.fake_neutron import PLUGIN

A = "192.0.2.10"


def agent_on(world, host, backend):
    neutron = NeutronClient(world.neutron, host)
    return Agent(SETTINGS, neutron, world.driver, backend, world.cloud_records)


@pytest.fixture
def backend():
    return MemoryBackend()


@pytest.fixture
def world(make_world, backend):
    world = make_world()
    world.neutron.plugin = PLUGIN
    world.put(network(), subnet(), port("A"))
    world.agent = agent_on(world, "lsn-1", backend)
    world.run(world.agent)
    world.idle()
    return world


def test_subnets_dhcpv6_and_options_of_an_external_network_are_served_without_a_dhcp_port(
    world, backend
):
    world.put(network(**{"router:external": True}))
    world.put(subnet("second", prefix="203.0.113"), subnet_v6(mode="dhcpv6-stateful"))
    addresses = ("second", "203.0.113.5"), ("subnet-v6", "2001:db8:1::5")
    world.put(
        port(
            "B",
            *addresses,
            extra_dhcp_opts=[{"opt_name": "59", "opt_value": "a,b", "ip_version": 6}],
        )
    )
    for server in backend.servers.values():
        assert server[NET] == {
            (mac("A"), A): (),
            **{(mac("B"), address): (DhcpOption("59", "a,b", 6),) for _, address in addresses},
        }
    assert set(world.neutron.ready) == {"A", "B"}
    assert world.neutron.dhcp_ports() == []


def test_the_heartbeat_carries_its_capabilities(world):
    reported = world.neutron.reports[-1]["configurations"]
    assert reported["backend"] == "memory"
    assert Capabilities.from_dict(reported["capabilities"]) == EVERYTHING


def test_with_one_server_down_ports_are_served_and_health_is_degraded(world, backend):
    del backend.servers["two"]
    world.put(port("B", "192.0.2.11"))
    assert "B" in world.neutron.ready
    with pytest.raises(RetryLater, match="degraded: two is down"):
        probes(world.agent, Bus(None, "lsn-1"), world.database)["memory"]()


def test_a_server_that_restarts_is_refilled_without_an_event(world, backend):
    backend.restart("two")
    world.idle()
    assert backend.servers["two"] == {NET: {(mac("A"), A): ()}}
    registry = CollectorRegistry()
    registry.register(
        AgentMetrics(world.agent, Intake(lambda: None, on_refusal=lambda: None), Health({}, 10))
    )
    assert registry.get_sample_value("neutron_lsn_repairs_total", {"store": "memory"}) == 1


def test_drift_and_orphans_are_named_and_then_repaired(world, backend):
    inspector = Inspector(world.driver, backend, SETTINGS.services)
    snapshot = NeutronClient(world.neutron, "lsn-1").read_network(NET)
    backend.lose(NET)
    backend.servers["one"]["orphan"] = {}
    assert {drift.store for drift in inspector.inspect(NET, snapshot)} == {"memory"}
    assert inspector.inspect("orphan", None)
    world.resync()
    assert inspector.inspect(NET, snapshot) == inspector.inspect("orphan", None) == []


def test_networks_that_vanish_during_an_outage_are_not_deleted_unconfirmed(world, backend):
    for number in range(7):
        world.add_network(f"net-{number + 2}", f"subnet-{number + 2}")
    servers, backend.servers = backend.servers, {}
    for stored in world.driver.list_subnets():  # Or IPAM's own count would hold them back.
        world.driver.remove_subnet(stored.details.subnet_id)
    for network_id in list(world.neutron.networks):
        world.delete("network", network_id, tell=False)
    world.resync()
    backend.servers = servers
    world.resync()
    assert len(backend.network_ids()) == len(world.agent.orphans.held_back) == 8


def test_a_network_that_is_deleted_during_an_outage_is_removed_after_it(world, backend):
    servers, backend.servers = backend.servers, {}
    world.delete("network", NET)
    assert world.agent.status.waiting == {NET: "both servers are down"}
    backend.servers = servers
    world.settle()
    assert backend.network_ids() == set()


def test_a_passive_agent_writes_nothing_until_it_is_the_writer(world, backend):
    world.neutron.passive_hosts, world.neutron.agent_hosts[NET] = {"lsn-1"}, None
    backend.servers["one"]["orphan"] = {}
    world.put(network(admin_state_up=False), tell=False)
    world.agent.writer.renew()  # As each heartbeat does.
    world.resync()
    assert (backend.addresses(NET, mac("A")), backend.network_ids()) == ({A}, {NET, "orphan"})
    world.neutron.passive_hosts = set()
    world.resync()
    world.settle()
    assert (backend.addresses(NET, mac("A")), backend.network_ids()) == (set(), {NET})


def test_an_agent_has_caught_up_after_its_passes_and_never_while_it_stands_by(world, backend):
    assert backend.agent.has_caught_up()
    other = MemoryBackend()
    peer = agent_on(world, "lsn-2", other)
    assert not other.agent.has_caught_up()
    world.neutron.passive_hosts = {"lsn-2"}
    world.run(peer)
    world.idle()
    assert (backend.agent.has_caught_up(), other.agent.has_caught_up()) == (True, False)


def test_the_agent_starts_and_stops_its_back_end(world, backend):
    assert backend.is_running
    world.stop()
    assert not backend.is_running
