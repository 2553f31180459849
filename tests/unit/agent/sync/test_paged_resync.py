"""With today's plugin, a resync reads in pages, and only the ports that have changed."""

import functools

import pytest

from neutron_lsn.rpc.errors import NeutronUnreachable
from tests.support.fake_neutron import PLUGIN
from tests.support.paging_plugin import pager
from tests.support.payloads import NET, mac, network, port, subnet

A, B = "192.0.2.10", "192.0.2.11"
NEW_CALLS = ("read_networks", "read_more_ports", "get_network_ids", "lift_blocks")


def upgrade(neutron, page_size):
    def is_blocked(port_id):
        return port_id not in neutron.ready

    def noting_ports(read):
        def call(context, host=None, **arguments):
            reply = read(**arguments)
            parts = [reply] if "digest" in reply else filter(None, reply.values())
            neutron.sent += [body["id"] for part in parts for body in part.get("ports", ())]
            return reply

        return call

    pages = pager(functools.partial(neutron.get_network_info, {}), is_blocked, page_size)
    neutron.read_networks = noting_ports(pages.read_networks)
    neutron.read_more_ports = noting_ports(pages.read_more_ports)
    neutron.get_network_ids = lambda context: list(neutron.networks)
    neutron.lift_blocks = neutron.dhcp_ready_on_ports


@pytest.fixture(params=[1, 2, 4, 1000])
def world(request, make_world):
    """Two networks, in pages of every size."""
    world = make_world()
    world.neutron.plugin, world.neutron.sent = PLUGIN, []
    upgrade(world.neutron, request.param)
    world.put(network(), subnet(), port("A"), port("B", B), network("net-2"))
    world.put(subnet("subnet-2", "net-2"), port("C", network_id="net-2", subnet_id="subnet-2"))
    world.start().resync()
    forget_calls(world)
    return world


def forget_calls(world):
    world.neutron.sent.clear()
    world.neutron.calls.clear()


def test_an_idle_resync_is_sent_no_port(world):
    world.resync()
    assert world.neutron.sent == []
    assert not {"get_network_info", "lift_blocks", "read_more_ports"} & world.neutron.calls.keys()


def test_a_change_under_the_same_revision_is_found_and_costs_only_its_network(world):
    world.put(port("A", device_id="another"), subnet(dns_nameservers=["198.51.100.9"]), tell=False)
    world.delete("port", "B", tell=False)
    world.resync()
    assert (world.hosts(), world.options()["domain_name_servers"]) == (
        {A: mac("A")},
        "198.51.100.9",
    )
    assert world.agent.cache.get(NET).ports["A"].device_id == "another"
    assert ("A" in world.neutron.sent, "C" in world.neutron.sent) == (True, False)


def test_a_false_event_is_undone_though_the_server_has_nothing_new(world):
    world.cast("port.create.end", {"port": port("ghost", "192.0.2.99")})
    world.cast("port.delete.end", {"port_id": "A", "network_id": NET})
    world.resync()
    assert (world.hosts(), world.neutron.sent) == ({A: mac("A"), B: mac("B")}, [])


def test_drift_is_repaired_though_the_server_has_nothing_new(world):
    world.lsn_port().dhcp_hosts.clear()
    world.driver.get_subnet("subnet-1").deallocate(A)
    world.resync()
    assert (world.hosts(), world.ipam()) == ({A: mac("A"), B: mac("B")}, {A: "A", B: "B"})


def test_a_restart_reports_only_the_blocked_ports(world):
    world.neutron.ready.remove("B")
    before = len(world.neutron.ready)
    world.start()
    assert world.neutron.ready[before:] == ["B"]
    assert "dhcp_ready_on_ports" not in world.neutron.calls


@pytest.mark.parametrize("restarted", [False, True])
def test_a_port_that_is_blocked_again_unchanged_is_reported_again(world, restarted):
    if restarted:
        world.start()
    for _ in range(2):  # The second time, the digest is the same too.
        world.neutron.ready.remove("B")
        world.resync()
        assert "B" in world.neutron.ready


def test_the_agent_follows_the_plugin_back_to_a_released_one_and_forward(world):
    for name in NEW_CALLS:
        delattr(world.neutron, name)
    world.put(port("D", "192.0.2.12"))
    assert "D" in world.neutron.ready
    world.delete("port", "B", tell=False)
    world.resync()
    assert B not in world.hosts()

    upgrade(world.neutron, 1000)
    forget_calls(world)
    world.resync()
    world.put(port("E", "192.0.2.13"))
    assert not {"get_network_info", "dhcp_ready_on_ports"} & world.neutron.calls.keys()
    assert "E" in world.neutron.ready


def test_ports_turn_ready_while_a_removed_plugins_queue_stays_silent(world):
    def time_out(context, port_ids):
        raise NeutronUnreachable("no answer")

    world.neutron.lift_blocks = time_out
    world.put(port("D", "192.0.2.12"))
    assert "D" in world.neutron.ready
