"""No port waits for its ready report behind another tenant's, or behind a restart's."""

import contextlib
import threading

import pytest

from neutron_lsn.rpc.errors import NeutronUnreachable
from tests.support.payloads import network, port, subnet
from tools.lab.waiting import eventually

UNBOUND = {"binding:host_id": ""}


def guests(numbers, **fields):
    return [port(f"P{n}", f"192.0.2.{n}", **fields) for n in numbers]


def tell(world, *ports):
    for body in ports:
        world.neutron.learn("port.create.end", {"port": body})
    world.agent.notifier.observe({}, {"ports": list(ports)}, "port.create.end")


@contextlib.contextmanager
def hanging(world, is_slow):
    """Yields the calls that hang, since they name a slow port."""
    calls, released = [], threading.Event()

    def report(context, port_ids):
        if any(map(is_slow, port_ids)):
            calls.append(port_ids)
            released.wait(10)
        world.neutron.ready += port_ids

    world.neutron.dhcp_ready_on_ports = report
    try:
        yield calls
    finally:
        released.set()


def test_unbound_ports_hold_two_of_the_servers_threads_and_no_booting_instance(world):
    with hanging(world, lambda port_id: port_id != "A") as calls:
        tell(world, *guests(range(20, 80), **UNBOUND))
        eventually(lambda: len(calls) == 2)
        tell(world, port("A"))
        eventually(lambda: "A" in world.neutron.ready)
        assert list(map(len, calls)) == [1, 1]
    world.idle()
    assert {f"P{n}" for n in range(20, 80)} <= set(world.neutron.ready)


def test_projects_take_turns_with_their_unbound_ports(world):
    with hanging(world, lambda port_id: True) as calls:
        tell(world, *guests(range(20, 80), **UNBOUND))
        eventually(lambda: len(calls) == 2)
        tell(world, port("A", project_id="another", **UNBOUND))
        tell(world, *guests(range(80, 90), **UNBOUND))
        eventually(lambda: world.agent.configurations()["unreported_ports"] == 71)
    world.idle()
    assert ["A"] in calls[2:5]


def test_a_port_that_gets_its_host_leaves_the_slow_lane(world):
    with hanging(world, lambda port_id: port_id != "A") as calls:
        tell(world, *guests(range(20, 30), **UNBOUND))
        eventually(lambda: len(calls) == 2)
        tell(world, port("A", **UNBOUND))
        tell(world, port("A", revision=2, **{"binding:host_id": "compute-1"}))
        eventually(lambda: "A" in world.neutron.ready)
    world.idle()
    assert world.neutron.ready.count("A") == 1


def test_one_tenants_burst_holds_up_no_other_tenant(world):
    with hanging(world, lambda port_id: port_id != "A") as calls:
        tell(world, *guests(range(20, 200)))
        eventually(lambda: calls)
        tell(world, port("A", project_id="another"))
        eventually(lambda: "A" in world.neutron.ready)
        assert len(calls) == 1


def test_a_restarts_backlog_holds_up_no_new_port_and_running_guests_go_last(make_world):
    world = make_world()
    world.put(
        network(), subnet(), *guests(range(20, 120), status="ACTIVE"), port("B", "192.0.2.11")
    )
    with hanging(world, lambda port_id: port_id.startswith("P")) as calls:
        world.agent = world.start_agent("lsn-1")
        eventually(lambda: calls)
        assert "B" in world.neutron.ready
        tell(world, port("A"))
        eventually(lambda: "A" in world.neutron.ready)
        assert len(calls) == 1


@pytest.mark.parametrize("revision_read", [1, 2])
def test_a_port_that_a_read_has_found_first_leaves_the_backlog_at_its_event(world, revision_read):
    with hanging(world, lambda port_id: port_id != "A") as calls:
        world.put(*guests(range(20, 30)), tell=False)
        world.agent.triggers.resync.fire()
        eventually(lambda: calls)
        world.put(port("A", revision=revision_read), tell=False)
        world.agent.triggers.resync.fire()
        eventually(lambda: world.agent.configurations()["unreported_ports"] == 11)
        tell(world, port("A"))
        eventually(lambda: "A" in world.neutron.ready, timeout=5)


@pytest.mark.parametrize("count", [14, 40])
def test_ports_that_have_lost_their_host_unannounced_are_not_sent_for_ever(world, count):
    def report(context, port_ids):
        if len(port_ids) * 4.5 > 60:
            raise NeutronUnreachable("no answer in time")
        world.neutron.ready += port_ids

    world.neutron.dhcp_ready_on_ports = report
    tell(world, *guests(range(20, 20 + count)))
    eventually(lambda: {f"P{20 + n}" for n in range(count)} <= set(world.neutron.ready))
