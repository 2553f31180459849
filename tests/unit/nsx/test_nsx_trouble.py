"""The agent against each reading of what is unknown about NSX, and against its faults."""

import dataclasses

import pytest
import sqlalchemy as sa

from neutron_lsn.db import tables
from neutron_lsn.nsx.simulator.state import Lsn, LsnPort, Resource, Switch
from tests.support.payloads import NET, mac, network, port, router_port, subnet
from tools.lab.nsx import PLACEMENT


def tagged(**tags):
    return {"tags": [{"scope": scope, "tag": tag} for scope, tag in tags.items()]}


def add(collection, resource):
    collection[resource.id] = resource
    return resource


@pytest.mark.parametrize(
    "behaviour",
    [
        {"put_merges": True},
        {"read_status": 404},
        {"read_status": 405},
        {"read_status": 405, "replug_conflicts": True},
        {"page_length": 1},
        {"lost_replies": -1, "match": "^POST"},
        {"lost_replies": 5},
        {"busy": 10},
    ],
    ids=str,
)
def test_a_network_is_served_with_one_of_everything(make_world, behaviour):
    world = make_world()
    world.nsx.behaviour.update(behaviour)
    world.start().add_network()
    world.put(router_port(), port("A"), port("B", "192.0.2.11"))
    world.nsx.expire_sessions()
    world.put(port("A", "192.0.2.12", revision=2))
    world.stop()
    world.delete("port", "B")
    world.start().settle()
    assert world.hosts() == {"192.0.2.12": mac("A")}
    assert world.metadata() == {"192.0.2.12": "instance-A"}
    assert world.options()["routers"] == "192.0.2.1"
    [switch] = world.nsx.state.switches.values()
    assert len(switch.ports) == 1


@pytest.mark.parametrize("status", [400, 404, 409])
def test_when_one_entry_is_refused_the_whole_list_is_written(world, status):
    world.nsx.behaviour.repeat_status = status
    world.put(port("A"), port("B", "192.0.2.11"))
    world.lsn_port().dhcp_hosts.clear()
    world.delete("port", "B")
    assert world.hosts() == {"192.0.2.10": mac("A")}


def test_an_nsx_that_refuses_the_mtu_serves_the_rest_and_a_restart_writes_nothing(make_world):
    world = make_world()
    world.nsx.behaviour.knows_mtu = False
    world.start().add_network()
    world.put(port("A"))
    assert world.hosts() == {"192.0.2.10": mac("A")}
    assert "NSX refuses the option interface_mtu" in world.unserved()
    writes = world.nsx.generation
    world.start()
    assert world.nsx.generation == writes


def test_a_refused_mtu_concerns_one_network_and_is_offered_again(world):
    world.nsx.behaviour.knows_mtu = False
    world.add_network("net-2", "subnet-2")
    world.nsx.behaviour.knows_mtu = True
    world.put(port("A"))
    assert world.options()["interface_mtu"] == "1450"
    world.resync()
    assert world.options("net-2")["interface_mtu"] == "1450"


def test_a_switch_that_another_lsn_is_patched_to_is_not_taken_for_ours(world):
    world.nsx.behaviour.read_status = 405
    ours, other = world.lsn_port(), Lsn(tagged(neutron_lsn="staging", n_network_id=NET))
    add(other.ports, LsnPort({}, switch_id=ours.switch_id))
    add(world.nsx.state.lsns, other)
    ours.switch_id = ours.peer_id = None
    world.resync()
    assert "409" in world.agent.status.waiting[NET]


def test_a_read_only_nsx_is_waited_for(world):
    world.nsx.behaviour.read_only = True
    world.put(port("A"))
    assert "read-only" in world.agent.status.waiting[NET]
    world.nsx.behaviour.read_only = False
    world.settle()
    assert "A" in world.neutron.ready


def test_lost_rows_never_lead_to_a_second_lsn(world):
    lsn_id, writes = world.lsn().id, world.nsx.generation
    world.database.run(lambda db: db.execute(sa.delete(tables.lsn)))
    world.start()
    assert world.lsn().id == lsn_id
    assert world.nsx.generation == writes


def test_an_lsn_that_was_deleted_in_nsx_is_rebuilt(world):
    world.nsx.state.lsns.clear()
    world.put(port("A"))
    world.settle()
    assert world.hosts() == {"192.0.2.10": mac("A")}


def test_an_unmarked_lsn_of_our_network_is_adopted(make_world):
    world = make_world()
    old = add(world.nsx.state.lsns, Lsn(tagged(quantum="2014.1", n_network_id=NET)))
    world.start().add_network()
    assert world.lsn() is old
    assert world.hosts() == {}


def test_another_deployments_lsn_is_neither_used_nor_deleted(make_world):
    world = make_world()
    theirs = add(world.nsx.state.lsns, Lsn(tagged(neutron_lsn="staging", n_network_id=NET)))
    world.start().add_network()
    assert "belongs to deployment 'staging'" in world.agent.status.waiting[NET]
    world.delete("network", NET)
    world.settle()
    assert world.lsns() == [theirs]
    assert world.nsx.generation == 0


@pytest.mark.parametrize("body", [tagged(quantum_net_id=NET), {"uuid": NET}], ids=["new", "old"])
def test_the_l2_plugins_switch_is_waited_for_and_it_and_its_ports_are_kept(make_world, body):
    world = make_world()
    dhcp_port = port("D", "192.0.2.2", device_owner="network:dhcp", device_id="reserved_dhcp_port")
    world.put(network(), subnet(), dhcp_port, port("A"))
    world.start(placement=dataclasses.replace(PLACEMENT, transport_zone_id=None))
    assert "no logical switch" in world.agent.status.waiting[NET]
    assert "A" not in world.neutron.ready

    switch = Switch(body)
    peer = add(switch.ports, Resource(tagged(q_port_id="D")))
    with world.nsx.lock:
        add(world.nsx.state.switches, switch)
    world.settle()
    assert world.lsn_port().peer_id == peer.id
    assert "A" in world.neutron.ready

    world.delete("network", NET)
    assert list(world.nsx.state.switches.values()) == [switch]
    assert list(switch.ports.values()) == [peer]
