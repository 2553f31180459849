"""A served network stays served, whatever gets past the plugin. A new one is served at once."""

import pytest

from neutron_lsn.rpc.errors import NeutronRefused
from tests.support.agent.inspection import differences
from tests.support.payloads import NET, SUBNET, mac, network, port, router_port, subnet

A, B = "192.0.2.10", "192.0.2.11"
EXTERNAL = {"router:external": True}


def show_only_local_segments(world):
    """Each segment is named after the one host that reaches it."""
    read = world.neutron.get_network_info

    def get_network_info(context, network_id, host=None, **_):
        info = read(context, network_id)
        subnets = info.pop("subnets")
        local = [each for each in subnets if each.get("segment_id") in (None, host)]
        return info | {
            "subnets": local,
            "non_local_subnets": [s for s in subnets if s not in local],
        }

    world.neutron.get_network_info = get_network_info
    world.neutron.get_active_networks_info = lambda context, host, **_: [
        get_network_info(context, key, host) for key in world.neutron.networks
    ]


def test_a_subnet_that_gets_a_segment_is_served_on_and_reported(world):
    show_only_local_segments(world)
    world.put(port("A"), subnet(segment_id="rack-2"))
    world.start()
    assert world.hosts() == {A: mac("A")}
    assert "its LSN serves on, though its segment is not reachable" in world.unserved()
    world.put(subnet(segment_id="rack-2", enable_dhcp=False))
    assert not world.lsn().dhcp_enabled


def test_a_subnet_that_the_server_stops_showing_is_served_on_and_reported(world):
    world.put(port("A"))
    del world.neutron.subnets[SUBNET]
    world.resync()
    assert world.hosts() == {A: mac("A")}
    assert "no longer shows its subnet" in world.unserved()


def test_agents_in_two_racks_serve_one_subnet_and_write_nothing_when_idle(make_world):
    world = make_world()
    show_only_local_segments(world)
    older = subnet("subnet-2", prefix="10.0.0", segment_id="lsn-2", created_at="2020-01-01")
    world.put(network(), subnet(segment_id="lsn-1"), older, port("A"))
    world.start()
    peer = world.start_agent("lsn-2")
    world.idle()
    writes = world.nsx.generation
    for agent in (world.agent, peer) * 2:
        agent.triggers.resync.fire()
        world.idle()
    assert (world.hosts(), world.nsx.generation) == ({A: mac("A")}, writes)
    assert "subnet 10.0.0.0/24: its segment is not reachable" in world.unserved()
    assert "10.0.0.0/24: an LSN serves one subnet" in " ".join(peer.status.describe(NET))


def test_a_network_that_turns_external_keeps_its_lsn_until_the_last_guest_leaves(world):
    world.put(router_port(), port("A"), network(**EXTERNAL))
    world.start()
    assert (world.hosts(), world.metadata()) == ({A: mac("A")}, {A: "instance-A"})
    assert "has turned external" in world.unserved()
    assert differences(world) == ""
    world.delete("port", "A")
    assert world.lsns() == world.neutron.dhcp_ports() == []
    world.put(port("B"))
    assert world.lsns() == []


def test_a_new_dhcp_subnet_takes_no_metadata_from_the_guests_of_another(world):
    world.put(subnet(enable_dhcp=False), router_port(), port("A"))
    world.put(subnet("subnet-2", prefix="10.0.0"))
    assert world.metadata() == {A: "instance-A"}
    assert "subnet 10.0.0.0/24: an LSN serves one subnet" in world.unserved()
    world.delete("port", "A")
    assert world.lsn_port().body["ip_address"] == "10.0.0.0/24"


@pytest.mark.parametrize("kind", ["IpAddressGenerationFailure", "OverQuota"])
def test_guests_keep_their_leases_when_the_dhcp_port_is_deleted_and_no_other_is_given(world, kind):
    def refuse(*arguments, **more):
        raise NeutronRefused("create_dhcp_port", kind, "no")

    world.put(port("A"))
    world.neutron.create_dhcp_port = refuse
    world.delete("port", world.neutron.dhcp_ports()[0]["id"])
    assert world.hosts() == {A: mac("A")}
    assert NET in world.agent.status.waiting


def test_of_several_reserved_ports_the_one_with_the_lsns_mac_is_claimed(world):
    lsn_port = world.lsn_port()
    world.neutron.move(NET, "lsn-1")
    spare = port("0", B, device_owner="network:dhcp", device_id="reserved_dhcp_port")
    world.put(spare, tell=False)
    assert world.start().lsn_port() is lsn_port


def test_a_second_dhcp_port_of_ours_does_not_stay(world):
    [ours] = world.neutron.dhcp_ports()
    world.put(port("A"), port("late", B, device_owner="network:dhcp", device_id=ours["device_id"]))
    [only] = world.neutron.dhcp_ports()
    assert (world.lsn_port().body["mac_address"], world.hosts()) == (
        only["mac_address"],
        {A: mac("A")},
    )


def test_a_network_that_no_subnet_notification_told_of_is_claimed_at_its_first_port(world):
    place = {"network_id": "auto", "subnet_id": "subnet-2"}
    world.put(network("auto"), subnet(**place), first := port("A", **place), tell=False)
    world.notify("port.create.end", {"port": first})
    assert world.hosts("auto") == {A: mac("A")}


def test_a_network_that_the_server_does_not_give_us_is_asked_for_once(world):
    place = {"network_id": "theirs", "subnet_id": "subnet-2"}
    world.neutron.agent_hosts["theirs"] = None
    world.put(network("theirs"), subnet(**place), tell=False)
    listings = world.neutron.calls["get_active_networks_info"]
    for body in (port("A", **place), port("B", B, **place)):
        world.put(body, tell=False)
        world.notify("port.create.end", {"port": body})
    assert world.neutron.calls["get_active_networks_info"] == listings + 1
