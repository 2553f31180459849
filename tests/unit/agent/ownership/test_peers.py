"""Several agents: whose a network is, with our plugin and with a stock server."""

import contextlib
import dataclasses
import threading
import time
from unittest import mock

import pytest

from neutron_lsn.agent.cache.store import NetworkCache
from neutron_lsn.agent.ownership.fence import WriteFence
from neutron_lsn.agent.runtime.triggers import Triggers
from neutron_lsn.agent.runtime.work_queue import Backoff
from neutron_lsn.backend.errors import RetryLater
from neutron_lsn.backend.null import NullBackend
from neutron_lsn.db import tables
from neutron_lsn.kea.addresses.former_records import FormerRecords
from neutron_lsn.rpc.errors import NeutronUnreachable
from neutron_lsn.rpc.neutron import NeutronClient
from tests.support.agent.world import SETTINGS
from tests.support.database import empty
from tests.support.kea.world import KeaWorld
from tests.support.payloads import NET, mac, network, port, router_port, subnet
from tools.lab.neutron.fake_neutron import PLUGIN
from tools.lab.waiting import eventually

QUICK_BEATS = dataclasses.replace(SETTINGS, report_interval=0.05)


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
    eventually(lambda: peer.is_idle() and peer.configurations()["networks"] == 1)
    return peer


def writes_of(agent):
    return sum(
        count
        for (method, _), count in agent.backend.manager.client.counts.items()
        if method != "GET"
    )


def test_a_peer_adopts_the_lsn_as_it_is_and_the_old_agent_keeps_nothing(world):
    lsn, generation = world.lsn(), world.nsx.generation
    hand_to_peer(world)
    world.cast("network.delete.end", {"network_id": NET})
    assert (world.lsn(), world.nsx.generation) == (lsn, generation)
    assert world.agent.cache.all() == {}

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
    assert world.agent.cache.all() == {}


def test_a_network_that_comes_back_is_read_from_nsx_anew(world):
    peer = hand_to_peer(world)
    world.cast("network.delete.end", {"network_id": NET})
    world.delete("port", "A", tell=False)
    assert peer.control.sync(NET, may_delete=True) is None
    world.neutron.move(NET, "lsn-1")
    world.put(port("B", "192.0.2.11"))
    assert world.hosts() == {"192.0.2.11": mac("B")}


@pytest.mark.parametrize("has_had_a_pass", [True, False])
def test_kea_is_not_refilled_from_before_a_peer_had_the_network(has_had_a_pass):
    with contextlib.closing(KeaWorld()) as world:
        world.add_network()
        cache = world.start().agent.cache
        [server], dhcp = (
            world.agent.backend.dhcp.shared.servers,
            world.agent.backend.dhcp.shared.written[NET],
        )
        world.neutron.move(NET, "lsn-2")
        if has_had_a_pass:
            world.cast("network.delete.end", {"network_id": NET})
        else:
            cache.merge_schedule([], cache.begin_read())
            cache.merge_schedule([NET], cache.begin_read())
        world.stop()
        server.forget()
        assert not dhcp.needs_refill(server)


@pytest.mark.parametrize("takes_over", [True, False])
def test_keas_former_reservations_are_read_again_only_after_a_takeover(takes_over, monkeypatch):
    with contextlib.closing(KeaWorld()) as world:
        world.add_network()
        writer = world.start().agent.writer
        monkeypatch.setattr(FormerRecords, "read", read := mock.Mock(return_value=set()))
        world.delete("network", NET)
        if takes_over:
            with mock.patch.object(world.neutron, "passive_hosts", {"lsn-1"}):
                writer.renew()
            writer.renew()
        world.add_network("other", "other-subnet", prefix="10.2.0")
        world.settle()
        assert world.kea.by_id
        assert read.called == takes_over


def fall_silent(world, agent):
    """Until the returned function is called, no heartbeat renews its lapsed write fence."""
    report_state, failed = world.neutron.report_state, threading.Event()

    def report(context, agent_state, time):
        if agent_state["agent_state"]["host"] == "lsn-1":
            failed.set()
            raise NeutronUnreachable("no answer")
        return report_state(context, agent_state, time)

    world.neutron.report_state = report
    assert failed.wait(10)
    agent.fence.clock = lambda clock=agent.fence.clock: clock() + 100
    return lambda: setattr(world.neutron, "report_state", report_state)


def test_an_agent_whose_heartbeats_are_missed_writes_to_neither_nsx_nor_ipam(make_world, plugin):
    world = start(make_world(), plugin, settings=QUICK_BEATS)
    agent = world.agent
    come_back, writes = fall_silent(world, agent), writes_of(agent)
    world.delete("port", "A", tell=False)
    world.put(port("C", "192.0.2.10"), tell=False)
    hand_to_peer(world)
    agent.notifier.notify({}, {"port_id": "A", "network_id": NET}, "port.delete.end")
    eventually(lambda: "missed our heartbeats" in agent.status.waiting.get(NET, ""))
    come_back()
    eventually(lambda: agent.cache.is_released(NET))
    assert (writes_of(agent), world.ipam()["192.0.2.10"]) == (writes, "C")


def test_a_listing_from_before_a_lapse_proves_nothing(world):
    cache = NetworkCache(NullBackend(), Triggers(1, Backoff()))
    neutron = NeutronClient(world.neutron, "lsn-1")
    began, snapshot = cache.begin_read(), neutron.read_network(NET)
    cache.mark_all_stale()
    cache.merge(snapshot, began)
    cache.merge_schedule({NET}, began)
    assert cache.get(NET).needs_read
    assert not cache.view(NET).schedule_confirmed


def test_a_slow_listing_does_not_bring_back_a_network_that_has_gone_to_a_peer(world):
    began = world.agent.cache.begin_read()
    hand_to_peer(world)
    world.cast("network.delete.end", {"network_id": NET})
    assert world.agent.cache.merge_schedule({NET}, began) == set()
    assert world.agent.cache.is_released(NET)


def test_a_plugin_that_is_slow_to_answer_is_not_taken_for_absent(make_world):
    def time_out():
        raise NeutronUnreachable("no answer")

    world = start(make_world(), PLUGIN)
    world.neutron.on_the_way_back["describe"] = time_out
    world.resync()
    assert world.neutron.calls["get_active_networks_info"] == 0


def test_a_pass_that_began_before_a_lapse_may_not_write_after_it():
    fence = WriteFence(10, clock=lambda: 0)
    fence.begin_pass()
    fence.begin_term()
    with pytest.raises(RetryLater):
        fence.require()
    fence.begin_pass()
    fence.require()


@pytest.mark.parametrize("lost", [(), (tables.lsn_port, tables.lsn)], ids=["rows", "no rows"])
def test_the_lsn_goes_as_soon_as_a_dhcp_agent_takes_the_network_over(make_world, lost):
    world = start(make_world(), plugin=None)
    empty(world.database, *lost)
    world.neutron.move(NET, "legacy-1")
    world.cast("network.delete.end", {"network_id": NET})
    assert world.hosts() == {"192.0.2.10": mac("A")}
    [reserved] = world.neutron.dhcp_ports()
    world.neutron.update_dhcp_port({}, reserved["id"], {"port": {"device_id": "dhcp-legacy-1"}})
    world.settle()
    assert world.lsns() == []
    assert world.ipam()["192.0.2.10"] == "A"


@pytest.mark.parametrize("lost", ["the table of hosts", "the port's description"])
def test_either_sign_tells_a_peer_from_a_dhcp_agent(make_world, lost):
    world = start(make_world(), plugin=None)
    hand_to_peer(world)
    if lost == "the table of hosts":
        empty(world.database, tables.lsn_agent)
    else:
        world.neutron.dhcp_ports()[0]["description"] = "a tenant's note"
    world.resync()
    assert world.hosts() == {"192.0.2.10": mac("A")}


@pytest.fixture
def pair(make_world):
    """Two agents with a stock server, and a function by which both hear of a new resource."""
    world = make_world().start()
    agents = world.agent, world.start_agent("lsn-2")
    world.idle()

    def create(kind, body):
        world.neutron.learn(f"{kind}.create.end", {kind: body})
        for agent in agents:
            agent.notifier.observe({}, {kind: body}, f"{kind}.create.end")

    return world, create


@pytest.mark.parametrize("requests_before", range(0, 9, 2))
def test_a_slow_bystander_does_not_undo_what_the_host_of_a_new_network_wrote(pair, requests_before):
    world, create = pair
    world.neutron.agent_hosts[NET] = "lsn-2"
    client, resume, sent = world.agent.backend.manager.client, threading.Event(), []

    def attempt(*request, send=client._attempt):
        sent.append(request)
        assert len(sent) <= requests_before or resume.wait(10)
        return send(*request)

    client._attempt = attempt
    create("network", network())
    eventually(lambda: len(sent) > requests_before or world.agent.is_idle())
    create("subnet", subnet())
    create("port", port("A"))
    eventually(lambda: "A" in world.neutron.ready)
    resume.set()
    world.settle()
    assert world.hosts() == {"192.0.2.10": mac("A")}


def test_agents_that_both_keep_the_metadata_of_networks_without_dhcp_come_to_agree(pair):
    world, create = pair
    world.nsx.behaviour.delay = 0.003
    for number in range(5):
        place = {"network_id": f"net-{number}", "subnet_id": f"subnet-{number}"}
        world.neutron.agent_hosts[place["network_id"]] = None
        create("network", network(place["network_id"]))
        time.sleep(0.01 * number)
        create("subnet", subnet(**place, enable_dhcp=False))
        create("port", router_port(f"R{number}", **place))
        create("port", port(f"P{number}", **place))
    world.settle()
    for number in range(5):
        assert world.metadata(f"net-{number}") == {"192.0.2.10": f"instance-P{number}"}


def test_two_agents_that_both_host_a_network_share_one_lsn_and_one_dhcp_port(make_world):
    world = start(make_world(), plugin=None)
    world.neutron.agent_hosts[NET] = "lsn-2"
    generation = world.nsx.generation
    peer = world.start_agent("lsn-2")
    world.idle()
    assert peer.configurations()["networks"] == 1
    assert (world.nsx.generation, len(world.neutron.dhcp_ports())) == (generation, 1)


def test_a_network_that_goes_to_a_peer_before_its_first_pass_stays_released(make_world):
    world = start(make_world(), plugin=None)
    world.stop()
    agent, _ = world.build_agent("lsn-1")
    agent.resyncs.list_scheduled()
    hand_to_peer(world)
    agent.cache.mark_stale(NET, scheduled=False)
    agent.cache.merge(
        NeutronClient(world.neutron, "lsn-1").read_network(NET), agent.cache.begin_read()
    )
    agent.cache.get(NET).may_lack_ports = True
    world.run(agent)
    world.idle()
    assert (agent.cache.all(), agent.cache.is_released(NET)) == ({}, True)


def test_a_port_that_was_deleted_at_a_peer_is_not_revived_by_a_late_event(world):
    hand_to_peer(world)
    world.cast("network.delete.end", {"network_id": NET})
    world.delete("port", "A", tell=False)
    world.notify("port.delete.end", {"port_id": "A", "port": port("A")})
    world.neutron.move(NET, "lsn-1")
    world.cast("network.create.end", {"network": {"id": NET}})
    world.notify("port.update.end", {"port": port("A", revision=2)})
    assert (world.hosts(), world.metadata()) == ({}, {})
