"""The agent keeps out of what is another's: a namesake's DHCP port, and OVN's networks."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from neutron_lsn.agent.admission import require_own_host, require_same_setup_as_peers
from neutron_lsn.conf.loading import ConfigError
from neutron_lsn.model.capabilities import Capabilities
from neutron_lsn.model.cloud_id import CloudId
from neutron_lsn.rpc.neutron import dhcp_device_id
from neutron_lsn.rpc.plugin_api import RegisteredAgent
from tests.support.payloads import NET, network, port, subnet
from tools.lab.neutron.fake_neutron import cloud_facts
from tools.lab.waiting import eventually


def bus_with(queues):
    return SimpleNamespace(consumers=queues.get)


def registered(*hosts, lsn=False):
    return cloud_facts(dhcp_agents=[RegisteredAgent(host, lsn) for host in hosts])


@pytest.mark.parametrize(
    ("host", "queues", "facts"),
    [
        ("ctl1.lsn", {"dhcp_agent.ctl1": 1}, None),
        ("ctl1.lsn", {}, registered("ctl1.example.org")),
        ("ctl1", {}, registered("ctl1.example.org")),
        ("ctl1.b", {"dhcp_agent.ctl1.a": 1}, registered("ctl1.a", lsn=True)),
        ("ctl1", {"dhcp_agent.ctl1": 1}, None),
    ],
    ids=["running", "stopped", "longer", "another LSN agent", "the very same"],
)
def test_a_host_that_neutron_takes_for_another_agents_is_refused(host, queues, facts):
    with pytest.raises(ConfigError, match=r"^host: .* such as ctl1-lsn$"):
        require_own_host(bus_with(queues), host, facts)


@pytest.mark.parametrize(
    ("host", "queues", "facts"),
    [
        ("ctl1-lsn", {"dhcp_agent.ctl1": 1}, registered("ctl1")),
        ("ctl1", {"dhcp_agent.ctl1": 0}, registered("ctl1")),
        ("ctl1.b", {"dhcp_agent.ctl1.a": 0}, registered("ctl1.a", lsn=True)),
    ],
    ids=["its own", "that of a DHCP agent which it replaces", "renamed"],
)
def test_other_hosts_are_accepted(host, queues, facts):
    assert require_own_host(bus_with(queues), host, facts) is None


PAIR = Capabilities(writer_group="pair", servers=("k1", "k2"), proxies=("p1", "p2"))


def admit_beside(theirs, *, is_running=True, database="ours", last=None, cloud="cloud"):
    told = {"lsn-2": {"capabilities": theirs.as_dict(), "database": database}}
    agents = told | ({"lsn-1": {"database": last}} if last else {})
    facts = cloud_facts(
        cloud_id=CloudId(cloud),
        dhcp_agents=[RegisteredAgent(host, True, each) for host, each in agents.items()],
    )
    ask = told.get if is_running else lambda host: None
    return require_same_setup_as_peers(ask, "lsn-1", PAIR, "ours", facts)


@pytest.mark.parametrize(
    ("changes", "peer", "complaint"),
    [
        ({}, {"database": "theirs"}, "has another database"),
        ({}, {"database": "theirs", "is_running": False}, "has another database"),
        ({}, {"database": "theirs", "last": "ours"}, "has another database"),
        ({}, {"database": "old", "is_running": False, "last": "old"}, "has another database"),
        ({"proxies": ("p1",)}, {}, "other servers or proxies"),
        ({"servers": ("k1",)}, {}, "other servers or proxies"),
        ({"servers": ("k1", "k3"), "writer_group": "other"}, {}, "other servers or proxies"),
    ],
)
def test_an_agent_that_could_not_take_over_from_its_peer_is_refused(changes, peer, complaint):
    with pytest.raises(ConfigError, match=f"the agent on lsn-2 .* {complaint}"):
        admit_beside(replace(PAIR, **changes), **peer)


@pytest.mark.parametrize(
    ("changes", "peer"),
    [
        ({}, {}),
        ({"proxies": ("p1",)}, {"is_running": False}),
        ({}, {"database": "theirs", "is_running": False, "last": "ours"}),
        ({}, {"database": "old", "is_running": False, "last": "old", "cloud": "ours"}),
        ({"writer_group": "other", "servers": ("k3",), "proxies": ()}, {"database": "theirs"}),
    ],
    ids=["alike", "stopped for a change", "we came first", "a restored id", "other servers"],
)
def test_other_peers_are_accepted(changes, peer):
    assert admit_beside(replace(PAIR, **changes), **peer) is None


def test_a_namesakes_dhcp_port_is_neither_used_nor_deleted(make_world):
    world = make_world()
    fields = {"device_owner": "network:dhcp", "binding:host_id": "lsn-1.example.org"}
    theirs = port("D", "192.0.2.2", device_id=dhcp_device_id("lsn-1", NET), **fields)
    world.put(network(), subnet(), theirs)
    world.agent = world.start_agent("lsn-1")
    waiting = eventually(lambda: world.agent.status.waiting.get(NET))
    assert "host: Neutron cuts hosts at the first dot" in str(waiting)
    world.neutron.learn("subnet.update.end", off := {"subnet": subnet(enable_dhcp=False)})
    world.agent.notifier.notify({}, off, "subnet.update.end")
    world.stop()
    assert world.neutron.dhcp_ports() == [theirs]
    assert not any(lsn.ports for lsn in world.lsns())


OVN_PORT = port("M", "192.0.2.3", device_owner="network:distributed", device_id=f"ovnmeta-{NET}")


def test_a_network_of_ovn_gets_no_lsn_and_is_reported(make_world):
    world = make_world()
    world.put(network(), subnet(), OVN_PORT, port("A"))
    world.start()
    assert (world.lsns(), world.neutron.dhcp_ports()) == ([], [])
    assert "OVN answers DHCP and metadata itself" in world.unserved()
    assert world.ipam()["192.0.2.10"] == "A"


def test_a_port_that_looks_like_ovns_takes_no_guests_service_away(world, caplog):
    world.put(OVN_PORT)
    world.resync()
    world.put(port("A"))
    assert "192.0.2.10" in world.hosts()
    assert caplog.text.count("has an LSN and OVN's metadata port") == 1
