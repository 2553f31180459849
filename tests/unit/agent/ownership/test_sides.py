"""The agent's part in combined mode: it acts on the side that the plugin has stored."""

import threading

import pytest

from neutron_lsn.rpc.errors import NeutronUnreachable
from neutron_lsn.rpc.lsn_api import LsnReport
from tests.support.payloads import NET, mac, network, port, router_port, subnet


def legacy_port(port_id, address, device_id):
    return port(port_id, address, device_owner="network:dhcp", device_id=device_id)


@pytest.fixture
def world(make_world):
    """One legacy network, with a router, port A, and two DHCP agents."""
    world = make_world()
    agents = legacy_port("D1", "192.0.2.2", "dhcp-1"), legacy_port("D2", "192.0.2.3", "dhcp-2")
    world.put(network(), subnet(), router_port(), port("A"), *agents)
    world.neutron.agent_hosts[NET] = None
    return world.start(mode="combined")


def tell(world, side, **scheduled):
    world.neutron.sides[NET] = side
    if scheduled:
        world.neutron.agent_hosts[NET] = "lsn-1" if scheduled["scheduled"] else None
    problem = world.agent.control.catch_up(NET, **scheduled)
    world.idle()
    return problem


def reserve(world, port_id):
    world.put(
        world.neutron.ports[port_id] | {"device_id": "reserved_dhcp_port", "revision_number": 2}
    )


def migrate(world):
    tell(world, "migrating")
    reserve(world, "D1")
    reserve(world, "D2")
    assert tell(world, "lsn", scheduled=True) is None


def test_a_legacy_network_reaches_ipam_and_nothing_is_written_to_nsx(world):
    world.put(port("B", "192.0.2.11"), subnet(enable_dhcp=False))
    world.resync()
    assert world.ipam()["192.0.2.11"] == "B"
    assert world.nsx.generation == 0
    assert world.neutron.ready == []


def test_a_port_on_an_external_legacy_network_costs_no_read(world):
    world.put(network(**{"router:external": True}))
    world.put(port("C", "192.0.2.12"), tell=False)
    calls = world.neutron.calls.copy()
    world.notify("port.create.end", {"port": port("C", "192.0.2.12")})
    assert (world.ipam()["192.0.2.12"], world.neutron.calls) == ("C", calls)


def test_while_the_side_cannot_be_told_the_network_waits(world):
    def no_plugin():
        raise NeutronUnreachable("no neutron-server takes get_placements")

    world.neutron.sides["net-2"] = "lsn"
    world.neutron.on_the_way_back["get_placements"] = no_plugin
    world.add_network("net-2", "subnet-2")
    assert "get_placements" in world.agent.status.waiting["net-2"]
    assert world.nsx.generation == 0
    world.neutron.on_the_way_back.clear()
    world.settle()
    assert world.hosts("net-2") == {}


@pytest.mark.parametrize("mode", ["combined", "agent"])
def test_an_event_is_cast_on_once_to_exactly_the_hosts_named(world, mode):
    world.start(mode=mode)
    payload = {"port": port("B", "192.0.2.11")}
    world.neutron.learn("port.create.end", payload)
    world.agent.notifier.relay({}, payload, "port.create.end", ["host-1", "host-2"])
    world.agent.notifier.relay({}, payload, "port.update.end", [])
    world.notify("port.create.end", payload)
    assert world.forwarded == [(host, "port.create.end", payload) for host in ("host-1", "host-2")]
    assert world.ipam()["192.0.2.11"] == "B"


@pytest.mark.parametrize("knows", ["the end of the move", "its start", "nothing"])
def test_late_events_do_not_call_a_dhcp_agent_back_to_a_migrated_network(world, knows):
    if knows == "its start":
        tell(world, "migrating", scheduled=True)
        world.neutron.sides[NET] = "lsn"
    else:
        migrate(world)
    if knows == "nothing":
        world.agent.cache.drop_deleted(NET)
    for name, payload in (
        ("subnet.update.end", {"subnet": subnet()}),
        ("port.create.end", {"port": port("B", "192.0.2.11")}),
        ("port.delete.end", {"port_id": "B", "network_id": NET}),
    ):
        world.agent.notifier.relay({}, payload, name, ["host-1"])
    assert world.forwarded == []


def test_a_backlog_of_late_events_waits_for_a_silent_server_only_once(world):
    def time_out():
        asked.append(threading.current_thread())
        raise NeutronUnreachable("no answer")

    migrate(world)
    asked, world.neutron.on_the_way_back["get_networks"] = [], time_out
    for _ in range(3):
        world.agent.notifier.relay({}, {"subnet": subnet()}, "subnet.update.end", ["host-1"])
    assert (asked.count(threading.current_thread()), world.forwarded) == (1, [])


def test_casting_on_an_event_of_a_legacy_network_costs_no_call(world):
    calls = world.neutron.calls.copy()
    world.agent.notifier.relay({}, {"port": port("A")}, "port.update.end", ["host-1"])
    assert (len(world.forwarded), world.neutron.calls) == (1, calls)


def test_preparing_fails_while_another_lsn_agent_is_bound(world):
    world.neutron.agent_hosts[NET] = "lsn-2"
    assert tell(world, "migrating") == "another LSN agent hosts the network"
    assert world.lsns() == []


def test_an_agent_that_has_not_heard_of_a_rollback_drops_no_event_and_builds_no_lsn(world):
    world.neutron.sides[NET] = "lsn"
    world.put(subnet(enable_dhcp=False), tell=False)
    world.resync()
    world.neutron.sides[NET] = "returned"
    world.agent.notifier.relay({}, {"port": port("A")}, "port.update.end", ["host-1"])
    world.idle()
    assert [host for host, *_ in world.forwarded] == ["host-1"]
    assert world.nsx.generation == 0


def test_the_lsn_is_built_unplugged_and_plugs_in_when_the_last_dhcp_agent_has_left(world):
    assert tell(world, "migrating") is None
    [staged] = world.lsn().ports.values()
    assert (staged.switch_id, list(staged.dhcp_hosts)) == (None, ["192.0.2.10"])
    world.neutron.agent_hosts[NET] = "lsn-1"
    reserve(world, "D1")
    world.put(port("B", "192.0.2.11"))
    assert staged.switch_id is None
    assert world.neutron.ready == []

    writes = world.nsx.generation
    reserve(world, "D2")
    assert world.lsn_port() is staged
    assert world.nsx.generation == writes + 1
    assert world.hosts() == {"192.0.2.10": mac("A"), "192.0.2.11": mac("B")}
    assert {"A", "B"} <= set(world.neutron.ready)
    assert world.neutron.calls["create_dhcp_port"] == 0
    assert world.agent.control.report(NET) == LsnReport(world.lsn().id, [staged.id], [])


def test_preparing_says_what_nsx_said(world):
    world.nsx.behaviour.read_only = True
    assert "read-only" in tell(world, "migrating")


def test_preparing_checks_what_nsx_then_holds(world):
    world.nsx.on_change = lambda state: [p.dhcp_hosts.clear() for p in state.lsn_ports()]
    assert tell(world, "migrating") == "NSX does not show what was written to its LSN"


def test_a_leaving_network_is_served_on_but_gets_no_port_and_no_readiness(world):
    migrate(world)
    tell(world, "leaving")
    world.put(world.neutron.ports["D1"] | {"device_id": "dhcp-1", "revision_number": 9})
    world.put(port("B", "192.0.2.11"))
    assert world.hosts() == {"192.0.2.10": mac("A")}
    assert "B" not in world.neutron.ready
    assert world.neutron.calls["create_dhcp_port"] == 0


def test_a_network_that_returned_while_nsx_and_the_agent_were_down_loses_its_lsn(world):
    migrate(world)
    world.stop()
    world.neutron.sides[NET] = "returned"
    world.nsx.behaviour.busy = -1
    world.start(mode="combined")
    world.nsx.behaviour.busy = 0
    world.settle()
    assert world.lsns() == []
    assert world.ipam()["192.0.2.10"] == "A"


def test_an_lsn_from_agentless_days_survives_a_network_with_no_stored_side(make_world):
    world = make_world().start()
    world.add_network()
    world.start(mode="combined")
    assert world.hosts() == {}


def test_a_clash_on_a_network_of_dhcp_agents_is_not_reported_as_unserved(world):
    world.put(port("B", "192.0.2.11"), port("C", "192.0.2.11"), tell=False)
    world.resync()
    assert not any(state.unserved for state in world.agent.status.states())
