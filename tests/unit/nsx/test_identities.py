"""No guest gets another's identity, whatever else fails."""

import contextlib
import dataclasses
import threading

import pytest

from neutron_lsn.db import tables
from neutron_lsn.nsx.simulator.state import Lsn
from tests.support.agent.world import SETTINGS
from tests.support.database import empty
from tests.support.payloads import NET, mac, network, port, router_port, subnet
from tools.lab.neutron.fake_neutron import PLUGIN
from tools.lab.waiting import eventually

A = "192.0.2.10"


@pytest.fixture
def world(world):
    world.put(router_port(), port("A"))
    return world


def tell(world, event_type, payload):
    """By notification, and without waiting for the agent."""
    world.neutron.learn(event_type, payload)
    world.agent.notifier.observe({}, payload, event_type)


def hand_address_to_b(world):
    tell(world, "port.delete.end", {"port_id": "A", "network_id": NET})
    tell(world, "port.create.end", {"port": port("B", A)})


@contextlib.contextmanager
def hanging(holder, method):
    """Yields an event that is set once a call hangs."""
    real, entered, over = getattr(holder, method), threading.Event(), threading.Event()

    def hang(*arguments, **more):
        entered.set()
        assert over.wait(30)
        return real(*arguments, **more)

    setattr(holder, method, hang)
    try:
        yield entered
    finally:
        setattr(holder, method, real)
        over.set()


def test_an_identity_is_corrected_while_every_worker_hangs_on_the_database(world):
    world.start(settings=dataclasses.replace(SETTINGS, workers=1))
    with hanging(world.database, "run") as entered:
        tell(world, "port.create.end", {"port": port("C", "192.0.2.12")})
        assert entered.wait(10)
        hand_address_to_b(world)
        eventually(lambda: world.metadata() == {A: "instance-B"})
    world.idle()
    assert world.metadata() == {A: "instance-B", "192.0.2.12": "instance-C"}


def test_a_pass_that_has_hung_does_not_write_the_identity_of_a_port_deleted_meanwhile(world):
    seen = []
    world.nsx.on_change = lambda state: seen.extend(world.metadata().values())
    with hanging(world.database, "run") as entered:
        tell(world, "port.create.end", {"port": port("C", "192.0.2.12")})
        assert entered.wait(10)
        tell(world, "port.delete.end", {"port_id": "C", "network_id": NET})
    world.idle()
    assert set(seen) == {"instance-A"}


def test_a_retry_does_not_write_an_identity_that_has_gone_stale_since_the_first_try(world):
    handle, seen = world.nsx.handle, []

    def delete_c_and_say_busy(controller, method, target, headers, body):
        if "instance-C" in body and "C" in world.neutron.ports:
            tell(world, "port.delete.end", {"port_id": "C", "network_id": NET})
            world.nsx.behaviour.busy = 1
        return handle(controller, method, target, headers, body)

    world.nsx.handle = delete_c_and_say_busy
    world.nsx.on_change = lambda state: seen.extend(world.metadata().values())
    world.put(port("C", "192.0.2.12"))
    assert set(seen) == {"instance-A"}


@pytest.mark.parametrize(("plugin", "read_status"), [(None, 200), (PLUGIN, 200), (PLUGIN, 405)])
def test_a_disabled_agent_withdraws_while_the_database_hangs(world, plugin, read_status):
    world.neutron.plugin, world.neutron.agent_enabled = plugin, False
    world.nsx.behaviour.read_status = read_status
    world.start()
    with hanging(world.database, "run"):
        tell(world, "port.delete.end", {"port_id": "A", "network_id": NET})
        eventually(lambda: world.metadata() == {})


@pytest.mark.parametrize("plugin", [None, PLUGIN], ids=["stock", "plugin"])
def test_a_resync_withdraws_an_identity_while_the_database_hangs(world, plugin):
    world.neutron.plugin = plugin
    world.start(settings=dataclasses.replace(SETTINGS, workers=1))
    with hanging(world.database, "run") as entered:
        tell(world, "port.create.end", {"port": port("C", "192.0.2.12")})
        assert entered.wait(10)
        world.delete("port", "A", tell=False)
        world.agent.triggers.resync.fire()
        eventually(lambda: world.metadata() == {})


def test_an_agent_that_comes_back_writes_no_old_identity_over_the_new_hosts(world):
    world.neutron.plugin = PLUGIN
    world.put(port("C", "192.0.2.12"), port("D", "192.0.2.13"))
    world.start(settings=dataclasses.replace(SETTINGS, report_interval=0.05))
    world.delete("port", "A", tell=False)
    world.put(port("B", A), tell=False)
    world.neutron.move(NET, "lsn-2")
    world.lsn_port().metadata_hosts[A]["instance_id"] = "instance-B"
    with hanging(world.neutron, "get_networks") as resyncing:
        world.neutron.agent_status = "revived"
        assert resyncing.wait(10)
        for port_id, left in (("C", 2), ("D", 1)):
            tell(world, "port.delete.end", {"port_id": port_id, "network_id": NET})
            eventually(lambda left=left: len(world.metadata()) == left)
    eventually(lambda: world.agent.cache.is_released(NET))
    assert world.metadata() == {A: "instance-B"}


def test_a_network_that_is_released_during_a_withdrawal_keeps_its_other_identities(world):
    def drop_and_write():
        world.agent.cache.drop_deleted(NET)
        before_write()

    world.put(port("B", "192.0.2.11"))
    client = world.agent.backend.manager.client
    before_write, client.before_write = client.before_write, drop_and_write
    with hanging(world.database, "run"):
        tell(world, "port.delete.end", {"port_id": "A", "network_id": NET})
        eventually(lambda: not world.agent.cache.get(NET))
    world.idle()
    assert world.metadata()["192.0.2.11"] == "instance-B"


def test_an_identity_is_corrected_while_nsx_fails_on_dhcp(world):
    world.nsx.behaviour.update({"match": r"^(POST|PUT) \S*/dhcp", "busy": -1})
    hand_address_to_b(world)
    eventually(lambda: world.metadata() == {A: "instance-B"})
    assert "B" not in world.neutron.ready


@pytest.mark.parametrize("damage", ["a lost row", "the row of a double"])
def test_a_disabled_agent_finds_the_lsn_that_serves_despite(world, damage):
    serving = world.lsn()
    empty(world.database, tables.lsn_port, tables.lsn)
    if damage == "the row of a double":
        double = Lsn({"tags": serving.body["tags"]})
        world.nsx.state.lsns[double.id] = double
        row = {"lsn_id": double.id, "net_id": NET}
        world.database.run(lambda db: db.execute(tables.lsn.insert(), row))
    world.stop()
    world.neutron.agent_enabled = False
    world.delete("port", "A")
    world.put(port("B", A))
    world.start()
    [lsn_port] = serving.ports.values()
    assert lsn_port.metadata_hosts[A]["instance_id"] == "instance-B"

    tell(world, "network.update.end", {"network": network(admin_state_up=False)})
    world.idle()
    assert (serving.dhcp_enabled, serving.proxy.enabled) == (False, False)


def test_a_metadata_host_without_a_project_has_the_list_written_anew(world):
    del world.lsn_port().metadata_hosts[A]["tenant_id"]
    world.resync()
    assert world.lsn_port().metadata_hosts[A]["tenant_id"] == "project-1"
    assert world.agent.status.waiting == {}


def test_a_deleted_ports_create_that_arrives_during_a_read_gets_no_identity(world):
    def arrive():
        world.neutron.on_the_way_back.clear()
        world.agent.notifier.notify({}, {"port": port("gone", A)}, "port.create.end")

    seen = []
    world.nsx.on_change = lambda state: seen.extend(world.metadata().values())
    world.neutron.on_the_way_back["get_network_info"] = arrive
    world.put(subnet(dns_nameservers=["198.51.100.9"]))
    assert "instance-gone" not in seen
    assert "gone" not in world.neutron.ready
    assert (world.metadata(), world.hosts()) == ({A: "instance-A"}, {A: mac("A")})


def test_a_rollback_in_progress_keeps_identities_right(make_world):
    world = make_world()
    world.put(network(), subnet(), router_port(), port("A"))
    world.neutron.sides[NET] = "lsn"
    world.start(mode="combined")
    world.neutron.sides[NET] = "leaving"
    world.neutron.move(NET, None)
    [taken] = world.neutron.dhcp_ports()
    world.neutron.update_dhcp_port({}, taken["id"], {"port": {"device_id": "dhcp-agent"}})
    world.delete("port", "A", tell=False)
    world.put(port("B", A), tell=False)
    world.resync()
    assert world.metadata() == {A: "instance-B"}
