"""What each kind of event costs, in counts, since times belong to the benchmarks."""

import contextlib
from collections import Counter

import pytest
import sqlalchemy as sa

from tests.support.payloads import network, port, router_port, subnet
from tools.lab.waiting import eventually

READ = {"get_network_info": 1, "get_networks": 1}
READY = {"dhcp_ready_on_ports": 1}


def guest(number):
    return port(f"P{number}", f"10.0.{number // 250 + 1}.{number % 250 + 1}")


@pytest.fixture(params=[3, 150])
def world(request, make_world):
    """The same counts hold on a small network and on a large one."""
    world = make_world()
    pools = [{"start": "10.0.0.2", "end": "10.0.255.254"}]
    world.subnet = subnet(cidr="10.0.0.0/16", gateway_ip="10.0.0.1", allocation_pools=pools)
    world.put(network(), world.subnet, router_port(address="10.0.0.1"))
    world.put(*map(guest, range(request.param)))
    return world.start()


@contextlib.contextmanager
def costing(world):
    statements, costs = Counter(), {}

    def count(connection, cursor, statement, *rest):
        statements[statement.split()[0]] += 1

    requests, calls = world.nsx.requests.copy(), world.neutron.calls.copy()
    sa.event.listen(sa.Engine, "before_cursor_execute", count)
    try:
        yield costs
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", count)
    del statements["BEGIN"]
    costs.update(nsx=world.nsx.requests - requests, sql=statements, rpc=world.neutron.calls - calls)


EVENTS = {
    "a new port": (
        lambda w: w.put(guest(999)),
        ({"POST": 2}, {"SELECT": 1, "INSERT": 1}, READY),
    ),
    "a deleted port": (
        lambda w: w.delete("port", "P1"),
        ({"POST": 2}, {"SELECT": 1, "DELETE": 1}, {}),
    ),
    "a new address": (
        lambda w: w.put(port("P1", "10.0.99.1", revision=2)),
        ({"POST": 4}, {"SELECT": 1, "DELETE": 1, "INSERT": 1}, READY),
    ),
    "a new device": (
        lambda w: w.put(guest(1) | {"device_id": "other", "revision_number": 2}),
        ({"POST": 2}, {"SELECT": 1, "UPDATE": 1}, READY),
    ),
    "a new status": (
        lambda w: w.put(guest(1) | {"status": "ACTIVE", "revision_number": 2}),
        ({}, {}, READY),
    ),
    "a repeated event": (
        lambda w: w.notify("port.create.end", {"port": guest(1)}),
        ({}, {}, {}),
    ),
    "new name servers": (
        lambda w: w.put(w.subnet | {"dns_nameservers": ["198.51.100.9"]}),
        ({"PUT": 1}, {"SELECT": 1}, READ),
    ),
    "a resync": (
        lambda w: w.resync(),
        (
            {"GET": 9},
            {"SELECT": 10},
            {"describe": 1, "get_networks": 2, "get_active_networks_info": 1},
        ),
    ),
}


@pytest.mark.parametrize("event", EVENTS)
def test_the_cost_of(world, event):
    happen, expected = EVENTS[event]
    with costing(world) as costs:
        happen(world)
    assert (costs["nsx"], costs["sql"], costs["rpc"]) == expected


def test_the_events_that_gather_behind_one_request_take_one_pass(world):
    def tell(number):
        world.neutron.learn("port.create.end", payload := {"port": guest(number)})
        world.agent.notifier.notify({}, payload, "port.create.end")

    with costing(world) as costs:
        with world.nsx.lock:
            tell(1000)
            eventually(lambda: "P1000" in world.ipam().values())
            for number in range(1001, 1100):
                tell(number)
        world.idle()
    assert costs["nsx"] == {"POST": 2, "PUT": 2}
    assert costs["rpc"]["dhcp_ready_on_ports"] <= 5
