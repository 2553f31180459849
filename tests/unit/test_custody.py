"""Several agents: whose a network is, with our plugin and with a stock server."""

import dataclasses

import pytest

from neutron_lsn.agent.lease import Lease
from neutron_lsn.agent.status import MustWait
from neutron_lsn.db import tables
from neutron_lsn.rpc.errors import NeutronUnreachable
from tests.support.fake_neutron import PLUGIN
from tests.support.payloads import NET, mac, network, port, router_port, subnet
from tests.support.waiting import eventually
from tests.support.world import SETTINGS


def start(world, plugin, **arguments):
    world.neutron.plugin = plugin
    world.put(network(), subnet(), router_port(), port("A"))
    return world.start(**arguments)


@pytest.fixture(params=[PLUGIN, None], ids=["plugin", "stock"])
def plugin(request):
    return request.param


@pytest.fixture
def world(make_world, plugin):
    return start(make_world(), plugin)


def hand_to_peer(world):
    """In silence, as a failover does it."""
    world.neutron.move(NET, "lsn-2")
    peer = world.start_agent("lsn-2")
    eventually(lambda: peer.is_idle() and peer.figures()["networks"] == 1)
    return peer


def writes_of(agent):
    return sum(count for (method, _), count in agent.lsns.client.counts.items() if method != "GET")


def test_a_peer_adopts_the_lsn_as_it_is_and_the_old_agent_keeps_nothing(world):
    lsn, generation = world.lsn(), world.nsx.generation
    hand_to_peer(world)
    world.cast("network.delete.end", {"network_id": NET})
    assert (world.lsn(), world.nsx.generation) == (lsn, generation)
    assert world.agent.pictures.network_ids() == set()

    calls = world.neutron.calls.copy()
    world.notify("port.create.end", {"port": port("B", "192.0.2.11")})
    world.notify("subnet.update.end", {"subnet": subnet()})
    assert (world.neutron.calls, world.nsx.generation) == (calls, generation)


def test_a_cast_that_waited_in_the_queue_does_not_bring_a_lost_network_back(world):
    hand_to_peer(world)
    world.start()
    world.cast("port.create.end", {"port": port("B", "192.0.2.11")})
    world.settle()
    assert writes_of(world.agent) == 0
    assert world.agent.pictures.network_ids() == set()


def test_a_network_that_comes_back_is_read_from_nsx_anew(world):
    peer = hand_to_peer(world)
    world.cast("network.delete.end", {"network_id": NET})
    world.delete("port", "A", tell=False)
    assert peer.control.catch_up(NET) is None
    world.neutron.move(NET, "lsn-1")
    world.put(port("B", "192.0.2.11"))
    assert world.hosts() == {"192.0.2.11": mac("B")}


def test_an_agent_whose_heartbeats_are_missed_writes_nothing_to_what_it_lost(make_world, plugin):
    def time_out():
        raise NeutronUnreachable("no answer")

    world = start(
        make_world(), plugin, settings=dataclasses.replace(SETTINGS, report_interval=0.05)
    )
    agent, lease = world.agent, world.agent.lease
    world.neutron.on_the_way_back["report_state"] = time_out
    beats = len(world.neutron.reports)
    eventually(lambda: len(world.neutron.reports) > beats)
    lease.clock = lambda clock=lease.clock: clock() + 100
    writes = writes_of(agent)
    agent.notifier.notify({}, {"port": port("B", "192.0.2.11")}, "port.create.end")
    eventually(lambda: "missed our heartbeats" in agent.status.waiting.get(NET, ""))

    world.neutron.move(NET, "lsn-2")
    world.neutron.on_the_way_back.clear()
    eventually(lambda: agent.figures()["networks"] == 0)
    assert writes_of(agent) == writes


def test_a_pass_that_began_before_a_lapse_may_not_write_after_it():
    lease = Lease(10, clock=lambda: 0)
    lease.begin_pass()
    lease.begin_term()
    with pytest.raises(MustWait):
        lease.require()
    lease.begin_pass()
    lease.require()


def test_the_lsn_goes_as_soon_as_a_dhcp_agent_takes_the_network_over(make_world):
    world = start(make_world(), plugin=None)
    world.neutron.move(NET, "legacy-1")
    world.cast("network.delete.end", {"network_id": NET})
    assert world.hosts() == {"192.0.2.10": mac("A")}
    [reserved] = world.neutron.dhcp_ports()
    world.neutron.update_dhcp_port({}, reserved["id"], {"port": {"device_id": "dhcp-legacy-1"}})
    world.settle()
    assert world.lsns() == []
    assert world.ipam()["192.0.2.10"] == "A"


def test_with_emptied_tables_a_peer_is_not_taken_for_a_dhcp_agent(make_world):
    world = start(make_world(), plugin=None)
    hand_to_peer(world)
    for table in (tables.lsn_port, tables.lsn, tables.lsn_agent):
        world.database.run(lambda db, table=table: db.execute(table.delete()))
    world.resync()
    assert world.hosts() == {"192.0.2.10": mac("A")}


def test_two_agents_that_both_host_a_network_share_one_lsn_and_one_dhcp_port(make_world):
    world = start(make_world(), plugin=None)
    world.neutron.agent_hosts[NET] = "lsn-2"
    generation = world.nsx.generation
    peer = world.start_agent("lsn-2")
    world.idle()
    assert peer.figures()["networks"] == 1
    assert (world.nsx.generation, len(world.neutron.dhcp_ports())) == (generation, 1)
