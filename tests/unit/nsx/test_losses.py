"""The real agent's answer to what guests would lose on NSX."""

import pytest

from neutron_lsn.model.lsn import MetadataProxy
from neutron_lsn.model.rules.eligibility import Severity
from neutron_lsn.rpc.errors import NeutronUnreachable
from tests.support.payloads import NET, network, port, router_port, subnet

AGENT = port("D", "192.0.2.2", device_owner="network:dhcp", device_id="dhcp-1")
UNUSABLE = {
    "metadata_shared_secret is empty": MetadataProxy(True, "203.0.113.10", 8775),
    "127.0.0.1, which NSX cannot reach": MetadataProxy(True, "127.0.0.1", 8775, "secret"),
}


@pytest.fixture
def world(make_world):
    """A network on a DHCP agent, with a router and a guest."""
    world = make_world()
    world.put(network(), subnet(), router_port(), port("A"), AGENT)
    world.neutron.agent_hosts[NET] = None
    return world.start(mode="combined")


def losses(world, severity=Severity.LOSS):
    found = world.agent.control.losses([NET])[NET]
    assert {each.severity for each in found} <= {severity}
    return [each.reason for each in found]


def test_an_ordinary_network_loses_nothing_and_nsx_is_not_called(world):
    calls = world.agent.backend.request_counts().copy()
    assert world.agent.control.losses([NET, "gone"]) == {NET: []}
    assert world.agent.backend.request_counts() == calls


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (port("B", "192.0.2.11", extra_dhcp_opts=[{"opt_name": "mtu"}]), "options ('mtu')"),
        (port("B", "192.0.2.11", dns_name="web"), "dns_name as host name: B"),
        (port("B", "192.0.2.11", ("subnet-1", "192.0.2.12")), "192.0.2.11 in place of 192.0.2.12"),
        (port("B", "10.0.0.5", subnet_id="hidden"), "port B: none of its addresses gets DHCP"),
        (subnet(dns_nameservers=["198.51.100.53", "2001:db8::53"]), "'2001:db8::53' is not an"),
    ],
)
def test_a_loss_is_named_even_if_its_event_was_lost(world, change, words):
    world.put(change, tell=False)
    [loss] = losses(world)
    assert words in loss


def test_ports_that_clash_would_not_be_served(world):
    world.put(port("B", "192.0.2.10"), tell=False)
    assert [loss[:24] for loss in losses(world)] == [f"port {p}: it is not served" for p in "AB"]


@pytest.mark.parametrize("words", UNUSABLE)
def test_an_unusable_proxy_is_a_loss_and_unserved_but_is_still_set_up(world, words):
    world.start(mode="combined", proxy=UNUSABLE[words])
    [loss] = losses(world)
    world.delete("port", "D")
    world.neutron.agent_hosts[NET] = "lsn-1"
    world.start(proxy=UNUSABLE[words])
    found = world.agent.control.inspect_port(NET, "A", with_backend=True)
    [broken] = (each.detail for each in found if each.fails)
    assert [words in text for text in (loss, world.unserved(), broken)] == [True] * 3
    assert world.metadata() == {"192.0.2.10": "instance-A"}


@pytest.mark.parametrize("knows_mtu", [True, False])
def test_the_standby_shows_whether_nsx_takes_the_mtu(world, knows_mtu):
    world.nsx.behaviour.knows_mtu, world.neutron.sides[NET] = knows_mtu, "migrating"
    assert world.agent.control.catch_up(NET) is None
    assert ["interface_mtu" in loss for loss in losses(world)] == [True] * (not knows_mtu)


def test_a_server_that_cannot_be_read_is_not_taken_for_no_losses(world):
    def fail():
        raise NeutronUnreachable("it is silent")

    world.neutron.on_the_way_back["get_networks"] = fail
    [unknown] = losses(world, Severity.UNKNOWN)
    assert "it is silent" in unknown
