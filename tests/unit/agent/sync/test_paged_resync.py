"""With the plugin, a resync reads in pages, and only the ports that have changed."""

import pytest

from tests.support.payloads import NET, mac, network, port, subnet
from tools.lab.neutron.fake_neutron import PLUGIN
from tools.lab.waiting import eventually

A, B = "192.0.2.10", "192.0.2.11"


def note_what_is_sent(neutron):
    def noting_ports(read):
        def call(context, **arguments):
            reply = read(context, **arguments)
            parts = [reply] if "digest" in reply else filter(None, reply.values())
            neutron.sent += [body["id"] for part in parts for body in part.get("ports", ())]
            return reply

        return call

    neutron.read_networks = noting_ports(neutron.read_networks)
    neutron.read_more_ports = noting_ports(neutron.read_more_ports)


@pytest.fixture(params=[1, 2, 4, 1000])
def world(request, make_world):
    """Two networks, in pages of every size."""
    world = make_world()
    world.neutron.plugin, world.neutron.sent = PLUGIN, []
    world.neutron.page_size = request.param
    note_what_is_sent(world.neutron)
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


def test_a_report_about_an_earlier_version_leaves_the_port_waiting_until_that_is_served(world):
    def reattach_first(context, versions):
        del world.neutron.lift_blocks
        world.put(port("D", "192.0.2.12", device_id="the-next", revision_number=9), tell=False)
        changed = world.neutron.lift_blocks(context, versions)
        ready_at_first.extend(world.neutron.ready)
        return changed

    ready_at_first, world.neutron.lift_blocks = [], reattach_first
    world.put(port("D", "192.0.2.12"))
    eventually(lambda: "D" in world.neutron.ready)
    assert "A" in ready_at_first
    assert "D" not in ready_at_first
    assert world.agent.cache.get(NET).state.served["D"].device_id == "the-next"
