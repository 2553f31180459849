"""Which networks are ours, their DHCP ports, and the mode that only keeps IPAM."""

import dataclasses

from neutron_lsn.db.database import DatabaseUnreachable
from neutron_lsn.ipam_drivers.address_requests import Owner, SpecificAddressRequest
from neutron_lsn.ipam_drivers.errors import IPAMUnreachable
from neutron_lsn.nsx.records import LsnRecords
from neutron_lsn.rpc.errors import NeutronUnreachable
from tests.support.payloads import NET, SUBNET, mac, network, port, router_port, subnet
from tools.lab.waiting import eventually


def test_the_agent_reports_as_a_dhcp_agent(world):
    report = world.neutron.reports[0]
    assert (report["agent_type"], report["binary"]) == ("DHCP agent", "neutron-lsn-agent")
    assert (report["host"], report["topic"], report["start_flag"]) == ("lsn-1", "dhcp_agent", True)


def test_a_notification_of_an_unscheduled_subnet_prompts_the_listing(world):
    body = subnet("subnet-2", "net-2")
    world.put(network("net-2"), body, tell=False)
    world.notify("subnet.create.end", {"subnet": body})
    assert world.hosts("net-2") == {}


def test_a_network_that_another_agent_hosts_is_only_recorded(world):
    world.neutron.agent_hosts["net-2"] = None
    theirs = port("B", network_id="net-2", subnet_id="subnet-2")
    world.put(network("net-2"), subnet("subnet-2", "net-2"), theirs, tell=False)
    world.notify("port.create.end", {"port": theirs})
    world.resync()
    assert world.lsns("net-2") == []
    assert world.ipam("subnet-2") == {"192.0.2.10": "B"}
    assert "B" not in world.neutron.ready
    assert "not scheduled to this agent" in world.unserved("net-2")


def test_a_network_without_dhcp_gets_metadata_though_nobody_hosts_it(world):
    world.neutron.agent_hosts["net-2"] = None
    place = {"network_id": "net-2", "subnet_id": "subnet-2"}
    static = subnet("subnet-2", "net-2", enable_dhcp=False)
    world.put(network("net-2"), static, router_port(**place), port("B", **place), tell=False)
    world.notify("router.interface.create", {"router_interface": {"id": "r", **place}})
    assert world.metadata("net-2") == {"192.0.2.10": "instance-B"}


def test_a_network_that_is_taken_off_the_agent_is_neither_deleted_nor_written_to(world):
    world.put(port("A"))
    writes = world.nsx.generation
    world.cast("network.delete.end", {"network_id": NET})
    world.put(port("B", "192.0.2.11"), tell=False)
    world.notify("port.create.end", {"port": port("B", "192.0.2.11")})
    assert world.nsx.generation == writes
    assert world.ipam() == {"192.0.2.10": "A", "192.0.2.11": "B"}

    world.cast("network.create.end", {"network": {"id": NET}})
    assert set(world.hosts()) == {"192.0.2.10", "192.0.2.11"}


def hand_address_to_b(world):
    world.delete("port", "A", tell=False)
    world.put(port("B", "192.0.2.10"), tell=False)
    world.notify("port.create.end", {"port": port("B", "192.0.2.10")})


def test_a_disabled_agent_lets_no_address_keep_its_last_holders_identity(world):
    world.put(router_port(), port("A"))
    world.neutron.agent_enabled = False
    world.resync()
    hand_address_to_b(world)
    assert world.metadata() == {"192.0.2.10": "instance-B"}
    assert "B" not in world.neutron.ready


def test_identities_stay_right_while_the_database_is_down(world, monkeypatch):
    def fail(work):
        raise DatabaseUnreachable("it is down")

    world.put(router_port(), port("A"))
    monkeypatch.setattr(world.database, "run", fail)
    world.agent.triggers.resync.fire()
    eventually(lambda: world.agent.status.waiting)
    world.agent.notifier.observe(
        {}, {"port": port("A", revision=2, device_id="i")}, "port.update.end"
    )
    eventually(lambda: world.metadata() == {"192.0.2.10": "i"})


def test_an_lsn_that_is_begun_while_the_database_is_down_gets_its_row(world, monkeypatch):
    attempts = []

    def fail(work):
        attempts.append(work)
        raise DatabaseUnreachable("it is down")

    with monkeypatch.context() as outage:
        outage.setattr(world.database, "run", fail)
        world.put(network("net-2"))
        first_pass = len(attempts)
        eventually(lambda: len(attempts) > first_pass)
        world.idle()
    world.settle()
    assert LsnRecords(world.database).lsn_id("net-2") == world.lsn("net-2").id


def test_deleting_a_network_releases_all_that_it_held(world):
    world.put(router_port(), port("A"))
    world.delete("network", NET)
    assert world.nsx.state.lsns == world.nsx.state.switches == {}
    assert world.driver.list_subnets() == []
    assert world.agent.configurations()["networks"] == 0


def test_a_reserved_dhcp_port_is_claimed(make_world):
    world = make_world()
    reserved = port("D", device_owner="network:dhcp", device_id="reserved_dhcp_port")
    world.put(network(), subnet(), reserved)
    world.start()
    [claimed] = world.neutron.dhcp_ports()
    assert (claimed["id"], claimed["fixed_ips"]) == ("D", reserved["fixed_ips"])
    assert claimed["device_id"] == f"dhcp96881c18-f158-5333-bdf4-05a5f0b9ec67-{NET}"
    assert world.lsn_port().body["mac_address"] == mac("D")


def test_a_lost_reply_does_not_make_a_second_dhcp_port(make_world):
    def lose_the_reply():
        raise NeutronUnreachable("no answer")

    world = make_world().start()
    world.neutron.on_the_way_back["create_dhcp_port"] = lose_the_reply
    world.add_network()
    world.settle()
    assert len(world.neutron.dhcp_ports()) == 1
    assert world.hosts() == {}


def test_a_deleted_dhcp_port_is_replaced(world):
    world.put(port("A"))
    world.delete("port", world.neutron.dhcp_ports()[0]["id"])
    [replacement] = world.neutron.dhcp_ports()
    assert world.lsn_port().body["mac_address"] == replacement["mac_address"]
    assert world.hosts() == {"192.0.2.10": mac("A")}
    [switch] = world.nsx.state.switches.values()
    assert [peer.tag("q_port_id") for peer in switch.ports.values()] == [replacement["id"]]


def test_agent_mode_keeps_ipam_and_neither_registers_nor_calls_nsx(make_world):
    world = make_world()
    world.put(network(), subnet(), port("A"))
    world.start(mode="agent")
    bulk = [port("B", "192.0.2.11"), port("C", "192.0.2.12")]
    world.put(*bulk, tell=False)
    world.notify("port.create.end", {"ports": bulk})
    assert world.ipam() == {"192.0.2.10": "A", "192.0.2.11": "B", "192.0.2.12": "C"}
    assert set(world.neutron.calls) == {"describe", "get_networks", "get_network_info"}
    assert world.nsx.requests == {}


def test_floating_ips_and_gateways_reach_ipam_through_their_own_notifications(world):
    floating = port("F", device_owner="network:floatingip", device_id="fip-1")
    gateway = router_port("G", "192.0.2.11", "network:router_gateway")
    world.put(floating, tell=False)
    world.notify(
        "floatingip.create.end", {"floatingip": {"id": "fip-1", "floating_network_id": NET}}
    )
    assert world.ipam() == {"192.0.2.10": "F"}
    world.put(gateway, tell=False)
    router = {"id": "router-G", "external_gateway_info": {"network_id": NET}}
    world.notify("router.update.end", {"router": router})
    assert world.ipam() == {"192.0.2.10": "F", "192.0.2.11": "G"}

    world.delete("port", "G", tell=False)
    world.notify("router.update.end", {"router": router | {"external_gateway_info": None}})
    assert world.ipam() == {"192.0.2.10": "F"}
    world.delete("port", "F", tell=False)
    world.notify("floatingip.delete.end", {"floatingip_id": "fip-1"})
    assert world.ipam() == {}


def test_while_ipam_is_down_guests_are_served_but_not_reported_ready(world, monkeypatch):
    def fail(subnet_id):
        raise IPAMUnreachable("the store is down")

    with monkeypatch.context() as patch:
        patch.setattr(world.driver, "get_subnet", fail)
        world.put(port("A"))
        assert world.hosts() == {"192.0.2.10": mac("A")}
        assert "A" not in world.neutron.ready
        assert world.agent.status.waiting == {NET: "the store is down"}
    world.settle()
    assert "A" in world.neutron.ready


def test_an_address_that_ipam_rejects_holds_up_only_its_own_port(world):
    world.put(
        subnet_v6 := subnet("odd", cidr="2001:db8::/64", gateway_ip=None, allocation_pools=[])
    )
    world.put(port("A"), port("B", "192.0.2.11", (subnet_v6["id"], "2001:db9::1")), tell=False)
    world.resync()
    assert "A" in world.neutron.ready
    assert "B" not in world.neutron.ready
    assert "'2001:db9::1' is not a host address of subnet odd" in world.unserved()


def test_a_subnet_that_the_reply_omits_stays_in_ipam_while_a_port_is_on_it(world):
    world.put(port("A"))
    del world.neutron.subnets[SUBNET]
    world.resync()
    assert world.ipam() == {"192.0.2.10": "A"}


def test_where_the_server_allocates_the_agent_changes_only_owners(world):
    details = world.driver.get_subnet(SUBNET).details
    stored = world.driver.update_subnet(dataclasses.replace(details, server_allocates=True))
    stored.allocate(SpecificAddressRequest("192.0.2.10", owner=Owner("A")))
    world.put(port("A"), port("B", "192.0.2.11"))
    [record] = [r for r in stored.list_addresses() if r.owner.device_owner != "network:dhcp"]
    assert record.owner.device_id == "instance-A"
    world.delete("network", NET)
    assert world.ipam() == {"192.0.2.10": "A"}
