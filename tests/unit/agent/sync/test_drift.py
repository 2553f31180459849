"""What a resync repairs, and what `net-sync` calls it."""

import dataclasses
import logging
from unittest import mock

import pytest

from neutron_lsn.db import tables
from neutron_lsn.ipam_drivers.address_requests import Owner, SpecificAddressRequest
from neutron_lsn.nsx.simulator.state import Lsn
from tests.support.agent.inspection import differences
from tests.support.agent.world import SETTINGS
from tests.support.database import empty
from tests.support.payloads import NET, SUBNET, mac, network, port, router_port, subnet
from tools.lab.waiting import eventually


def writes(world):
    rows = world.database.run(lambda db: db.exec_driver_sql("SELECT total_changes()").scalar())
    return world.nsx.generation, rows


def add_double(world):
    double = Lsn({"tags": world.lsn().body["tags"]})
    world.nsx.state.lsns[double.id] = double


def add_stale_address(world):
    world.driver.get_subnet(SUBNET).allocate(SpecificAddressRequest("192.0.2.99", owner=Owner("X")))


DAMAGE = {
    "nsx: it has no LSN": lambda w: w.nsx.state.lsns.clear(),
    "nsx: there is no LSN port for 192.0.2.0/24": lambda w: w.lsn().ports.clear(),
    f"nsx: DHCP hosts differ: {mac('A')}": lambda w: w.lsn_port().dhcp_hosts.clear(),
    "nsx: DHCP options differ: routers": lambda w: w.options().update(routers="192.0.2.9"),
    "nsx: metadata hosts differ: 192.0.2.10": lambda w: (
        w.lsn_port().metadata_hosts["192.0.2.10"].update(instance_id="other")
    ),
    "nsx: DHCP is off": lambda w: setattr(w.lsn(), "dhcp_enabled", False),
    "nsx: the metadata proxy's settings differ": lambda w: setattr(w.lsn().proxy, "server_port", 1),
    "nsx: the LSN port is not plugged in": lambda w: w.unplug(),
    "is a second one": add_double,
    "are missing or wrong": lambda w: empty(w.database, tables.lsn_port, tables.lsn),
    "ipam: 192.0.2.10 is missing": lambda w: w.driver.get_subnet(SUBNET).deallocate("192.0.2.10"),
    "ipam: 192.0.2.99 is stale": add_stale_address,
    f"ipam: {SUBNET} is missing": lambda w: w.driver.remove_subnet(SUBNET),
}


@pytest.mark.parametrize("difference", DAMAGE)
def test_damage_is_named_without_a_write_and_then_repaired(world, difference):
    world.put(router_port(), port("A"))
    DAMAGE[difference](world)
    before = writes(world)
    assert difference in differences(world)
    assert writes(world) == before

    world.resync()
    assert differences(world) == ""
    assert world.hosts() == {"192.0.2.10": mac("A")}
    assert world.metadata() == {"192.0.2.10": "instance-A"}
    assert world.ipam() == {"192.0.2.1": "R", "192.0.2.10": "A"}
    assert world.agent.configurations()["repairs"] > 0


def test_where_nothing_differs_nothing_is_written_or_counted(world):
    world.put(router_port(), port("A"))
    before = writes(world)
    world.resync()
    assert (writes(world), differences(world), world.agent.configurations()["repairs"]) == (
        before,
        "",
        0,
    )


@pytest.mark.parametrize("behaviour", [{"read_status": 405}, {"knows_mtu": False}])
def test_what_a_controller_hides_or_refuses_is_no_difference(make_world, behaviour):
    world = make_world()
    world.nsx.behaviour.update(behaviour)
    world.start().add_network()
    world.put(port("A"))
    world.resync()
    assert (differences(world), world.agent.configurations()["repairs"]) == ("", 0)


def test_a_network_that_is_down_differs_only_if_its_lsn_serves(world):
    world.put(network(admin_state_up=False))
    assert differences(world) == ""
    world.lsn().dhcp_enabled = True
    assert differences(world) == "nsx: it is administratively down, and its LSN serves"


@pytest.fixture
def eight(world):
    ids = [NET, *(f"net-{number}" for number in range(2, 9))]
    for network_id in ids[1:]:
        world.add_network(network_id, f"subnet-of-{network_id}")
    return ids


def test_a_resync_is_paced_and_what_it_found_changed_does_not_wait(world, eight):
    world.start(settings=dataclasses.replace(SETTINGS, resync_rate=0.01))
    last = {"network_id": eight[-1], "subnet_id": f"subnet-of-{eight[-1]}"}
    world.put(port("A", **last), tell=False)
    world.lsn(eight[1]).dhcp_enabled = False
    triggers = world.agent.triggers
    triggers.hurry.wait = pause = mock.Mock(wraps=triggers.hurry.wait)
    world.agent.triggers.resync.fire()
    eventually(lambda: pause.called and "A" in world.neutron.ready and triggers.passes.is_idle())
    pause.assert_called_once_with(100)
    assert not world.lsn(eight[1]).dhcp_enabled
    world.agent.triggers.resync_at_once()
    eventually(lambda: world.lsn(eight[1]).dhcp_enabled)


def test_what_the_first_start_builds_is_no_repair(make_world):
    world = make_world()
    world.put(network(), subnet(), port("A"))
    assert world.start().agent.configurations()["repairs"] == 0


def test_while_nsx_is_down_what_came_and_went_leaves_nothing_in_memory(world, caplog):
    caplog.set_level(logging.ERROR)
    world.nsx.behaviour.busy = -1
    for number in range(10):
        world.add_network(f"brief-{number}", f"subnet-b{number}")
        world.put(port(f"P{number}"))
        world.delete("port", f"P{number}")
        world.delete("network", f"brief-{number}")
    eventually(lambda: world.agent.cache.all().keys() == world.agent.status.waiting.keys())
    eventually(lambda: world.agent.cache.all().keys() == {NET})
    assert world.agent.cache.port_count() == 1
    assert sum(world.agent.triggers.passes.depths().values()) == 1


def test_an_agent_that_is_not_started_repairs_a_network_on_the_callers_thread(make_world):
    world = make_world()
    world.put(network(), subnet(), port("A"))
    agent, _ = world.build_agent("lsn-1")
    assert agent.sync_here(NET, scheduled=True, may_delete=False) is None
    assert (differences(world), "A" in world.neutron.ready) == ("", True)
