"""Late, lost and repeated events, and the resync that repairs them."""

import dataclasses
import threading

import pytest

from neutron_lsn.agent.cache.tombstones import Tombstones
from neutron_lsn.rpc.errors import NeutronUnreachable
from neutron_lsn.rpc.neutron import NeutronClient
from tests.support.agent.world import SETTINGS
from tests.support.payloads import NET, SUBNET, mac, network, port, router_port, subnet, subnet_v6
from tools.lab.waiting import eventually


def time_out():
    raise NeutronUnreachable("no answer")


def test_an_older_revision_does_not_undo_a_newer_one(world):
    world.put(port("A", "192.0.2.11", revision=7))
    world.cast("port.update.end", {"port": port("A", "192.0.2.10", revision=6)})
    assert world.hosts() == {"192.0.2.11": mac("A")}
    assert world.ipam() == {"192.0.2.11": "A"}


def test_of_two_versions_with_one_revision_the_server_says_which_is_right(world):
    world.put(port("A", "192.0.2.11"))
    world.cast("port.update.end", {"port": port("A", "192.0.2.10")})
    assert world.hosts() == {"192.0.2.11": mac("A")}


def test_a_subnet_change_with_an_equal_revision_is_followed(world):
    world.put(subnet(dns_nameservers=["198.51.100.55"]))
    assert world.options()["domain_name_servers"] == "198.51.100.55"


def test_a_late_update_does_not_revive_a_deleted_port(world):
    world.put(port("A"))
    world.delete("port", "A")
    world.cast("port.update.end", {"port": port("A", revision=2)})
    assert world.hosts() == world.ipam() == {}


def during_the_listing(world, event_type, payload):
    def happen():
        world.neutron.on_the_way_back.clear()
        world.neutron.learn(event_type, payload)
        world.agent.notifier.notify({}, payload, event_type)

    world.neutron.on_the_way_back["get_active_networks_info"] = happen
    world.resync()


def test_a_slow_read_does_not_revive_a_deleted_port(world):
    world.put(port("A"))
    during_the_listing(world, "port.delete.end", {"port_id": "A", "network_id": NET})
    assert world.hosts() == world.ipam() == {}


def test_a_slow_read_does_not_lose_a_new_port(world):
    during_the_listing(world, "port.create.end", {"port": port("A")})
    assert world.hosts() == {"192.0.2.10": mac("A")}


def test_a_slow_read_does_not_revive_a_deleted_subnet(world):
    during_the_listing(world, "subnet.delete.end", {"subnet_id": SUBNET, "network_id": NET})
    assert world.lsn().ports == {}
    assert world.driver.list_subnets() == []


def test_a_slow_read_does_not_revive_a_deleted_network(world):
    during_the_listing(world, "network.delete.end", {"network_id": NET})
    assert world.lsns() == world.driver.list_subnets() == []


@pytest.mark.parametrize("cast_comes", ["before the stale read", "after it"])
def test_a_read_that_was_overtaken_by_an_earlier_one_does_not_bury_a_port(world, cast_comes):
    cache, neutron = world.agent.cache, NeutronClient(world.neutron, "lsn-1")
    first, second = cache.begin_read(), cache.begin_read()
    without_it = neutron.read_network(NET)
    world.put(port("A"), tell=False)
    cache.merge(neutron.read_network(NET), first)
    if cast_comes == "before the stale read":
        world.put(port("A"))
    cache.merge(without_it, second)
    if cast_comes == "after it":
        world.put(port("A"))
    world.put(port("B", "192.0.2.11"))
    assert set(world.hosts()) == {"192.0.2.10", "192.0.2.11"}


def test_a_late_update_does_not_revive_a_port_whose_deletion_was_lost(world):
    world.put(port("A"), port("B", "192.0.2.11"))
    world.delete("port", "A", tell=False)
    world.resync()
    world.cast("port.update.end", {"port": port("A", revision=2)})
    assert world.hosts() == {"192.0.2.11": mac("B")}


def test_the_memory_of_deleted_ids_is_bounded():
    tombstones = Tombstones(capacity=100)
    for number in range(1000):
        tombstones.add(f"port-{number}", number)
    assert [n for n in range(1000) if f"port-{n}" in tombstones] == list(range(900, 1000))


def test_a_router_port_that_outlives_its_deletion_event_stays_in_ipam(world):
    world.put(router_port())
    world.cast("port.delete.end", {"port_id": "R", "network_id": NET})
    assert world.ipam() == {"192.0.2.1": "R"}


@pytest.mark.parametrize("kind", ["port", "subnet", "network"])
@pytest.mark.parametrize("parent", [{}, {"network_id": NET}, {"network_id": "unknown"}])
def test_deleting_something_unknown_does_nothing(world, kind, parent):
    before = world.neutron.calls.copy(), world.nsx.requests.copy()
    world.cast(f"{kind}.delete.end", parent | {f"{kind}_id": "unknown"})
    assert (world.neutron.calls, world.nsx.requests) == before
    assert world.agent.status.waiting == {}


def test_deletions_and_projects_in_the_shape_of_older_servers_are_followed(world):
    old = port("A", tenant_id="old-tenant", project_id=None, revision_number=None)
    world.put(router_port(), old)
    assert world.lsn_port().metadata_hosts["192.0.2.10"]["tenant_id"] == "old-tenant"
    world.delete("port", "A", network_id=None)
    assert world.hosts() == {}
    world.delete("subnet", SUBNET, network_id=None)
    assert world.lsn().ports == {}


def test_two_ports_on_one_address_cause_a_read(world):
    world.put(port("A"))
    world.delete("port", "A", tell=False)
    world.put(port("B", "192.0.2.10"))
    assert world.hosts() == {"192.0.2.10": mac("B")}
    assert world.ipam() == {"192.0.2.10": "B"}


def test_a_port_on_an_unknown_network_causes_a_read(world):
    world.put(network("net-2"), subnet("subnet-2", "net-2"), tell=False)
    world.put(port("B", network_id="net-2", subnet_id="subnet-2"))
    assert world.hosts("net-2") == {"192.0.2.10": mac("B")}


def test_addresses_that_a_slaac_subnet_gives_silently_reach_ipam(world):
    world.put(port("A"))
    world.put(port("A", "192.0.2.10", ("subnet-v6", "2001:db8:1::a")), tell=False)
    world.put(subnet_v6())
    assert world.ipam("subnet-v6") == {"2001:db8:1::a": "A"}


def test_no_port_is_ready_until_nsx_recovers_and_then_all_are(world):
    world.nsx.behaviour.busy = -1
    ports = [port(f"P{n}", f"192.0.2.{n + 10}") for n in range(150)]
    for body in ports[:100]:
        world.neutron.learn("port.create.end", {"port": body})
        world.agent.notifier.notify({}, {"port": body}, "port.create.end")
    world.put(*ports[100:], tell=False)
    world.resync()
    ids = {body["id"] for body in ports}
    assert "503" in world.agent.status.waiting[NET]
    assert not ids & set(world.neutron.ready)

    world.nsx.behaviour.busy = 0
    world.settle()
    assert len(world.hosts()) == 150
    assert ids <= set(world.neutron.ready)


def test_a_port_that_changes_before_it_is_reported_waits_for_nsx_again(world):
    world.neutron.on_the_way_back["dhcp_ready_on_ports"] = time_out
    world.neutron.learn("port.create.end", {"port": port("A")})
    world.agent.notifier.notify({}, {"port": port("A")}, "port.create.end")
    eventually(lambda: "A" in world.neutron.ready)
    world.nsx.behaviour.busy = -1
    world.put(port("A", "192.0.2.11", revision=2))
    world.neutron.ready.clear()
    world.neutron.on_the_way_back.clear()
    world.resync()
    assert "A" not in world.neutron.ready

    world.nsx.behaviour.busy = 0
    world.settle()
    assert "A" in world.neutron.ready


def test_the_first_restart_mends_what_was_missed_and_the_second_writes_nothing(world):
    world.add_network("net-2", "subnet-2")
    world.put(router_port(), port("A"))
    world.stop()
    world.delete("network", "net-2")
    world.put(port("B", "192.0.2.11"))

    world.start()
    assert world.lsns("net-2") == world.driver.list_subnets("net-2") == []
    assert world.hosts() == {"192.0.2.10": mac("A"), "192.0.2.11": mac("B")}
    assert world.ipam() == {"192.0.2.1": "R", "192.0.2.10": "A", "192.0.2.11": "B"}

    def writes():
        rows = world.database.run(lambda db: db.exec_driver_sql("SELECT total_changes()").scalar())
        return world.nsx.generation, rows, world.neutron.calls["create_dhcp_port"]

    before = writes()
    world.start()
    assert writes() == before


def test_a_listing_that_times_out_deletes_nothing(world):
    world.put(port("A"))
    world.neutron.on_the_way_back["get_active_networks_info"] = time_out
    listings = world.neutron.calls["get_active_networks_info"]
    world.agent.triggers.resync.fire()
    eventually(lambda: world.neutron.calls["get_active_networks_info"] > listings + 2)
    assert world.hosts() == {"192.0.2.10": mac("A")}
    assert world.ipam() == {"192.0.2.10": "A"}


def test_empty_listings_delete_nothing(world):
    world.put(port("A"))
    world.neutron.agent_enabled = False
    world.neutron.get_networks = lambda context, **_: []
    world.start()
    assert world.hosts() == {"192.0.2.10": mac("A")}
    assert world.ipam() == {"192.0.2.10": "A"}


def test_enabling_the_agent_causes_a_resync(world):
    world.put(port("A"), tell=False)
    world.agent.notifier.agent_updated({}, {"admin_state_up": True})
    world.idle()
    assert world.hosts() == {"192.0.2.10": mac("A")}


def test_a_revived_agent_resyncs(world):
    world.start(settings=dataclasses.replace(SETTINGS, report_interval=0.02))
    world.put(port("A"), tell=False)
    world.neutron.agent_status = "revived"
    assert eventually(world.hosts) == {"192.0.2.10": mac("A")}


def test_resyncs_repeat_by_themselves(world):
    world.stop()
    # On a busy machine this agent is never idle, which `start` would wait for.
    agent = world.start_agent("lsn-1", settings=dataclasses.replace(SETTINGS, resync_interval=0.1))
    eventually(lambda: agent.resyncs.completed)
    world.put(port("A"), tell=False)
    assert eventually(world.hosts) == {"192.0.2.10": mac("A")}


def test_failing_networks_say_why_and_do_not_delay_the_others(world):
    world.add_network("failing", "subnet-f")
    world.nsx.behaviour.update({"match": world.lsn("failing").id, "busy": -1})
    world.put(port("F", network_id="failing", subnet_id="subnet-f"))
    tiny = subnet("subnet-t", "full", cidr="10.0.0.0/30", gateway_ip="10.0.0.1")
    last = port("T", "10.0.0.2", network_id="full", subnet_id="subnet-t")
    world.put(network("full"), tiny | {"allocation_pools": []}, last, tell=False)
    world.cast("network.create.end", {"network": {"id": "full"}})

    world.put(port("A"))
    assert "A" in world.neutron.ready
    assert not {"F", "T"} & set(world.neutron.ready)
    assert "503" in world.agent.status.waiting["failing"]
    assert world.agent.status.waiting["full"] == "10.0.0.0/30 has no address left for a DHCP port"
    assert "port T: none of its addresses gets DHCP" in world.unserved("full")
    assert world.ipam("subnet-t") == {"10.0.0.2": "T"}


def test_heartbeats_and_events_go_on_during_a_long_resync(world):
    world.start(settings=dataclasses.replace(SETTINGS, report_interval=0.02))
    listing, finish = threading.Event(), threading.Event()
    world.neutron.on_the_way_back["get_active_networks_info"] = lambda: (
        listing.set(),
        finish.wait(10),
    )
    world.agent.triggers.resync.fire()
    assert listing.wait(10)
    beats = len(world.neutron.reports)
    world.neutron.learn("port.create.end", {"port": port("A")})
    world.agent.notifier.notify({}, {"port": port("A")}, "port.create.end")
    eventually(lambda: "A" in world.neutron.ready and len(world.neutron.reports) > beats + 2)
    finish.set()
    world.idle()
    assert world.hosts() == {"192.0.2.10": mac("A")}


def test_a_malformed_event_is_logged_and_counted_and_its_network_is_read(world, caplog):
    world.put(port("A"), tell=False)
    world.cast("port.create.end", {"port": port("A", "192.0.2.300")})
    assert "Malformed port.create.end" in caplog.text
    assert "payload.port.fixed_ips[0].ip_address is not an IP address" in caplog.text
    assert world.agent.configurations()["malformed_events"] == 1
    assert world.hosts() == {"192.0.2.10": mac("A")}


def test_a_malformed_event_that_names_no_network_causes_a_resync(world):
    world.put(port("A"), tell=False)
    world.cast("port.create.end", "nonsense")
    assert world.hosts() == {"192.0.2.10": mac("A")}


def test_stopping_finishes_the_work_in_hand(world):
    world.nsx.behaviour.delay = 0.1
    world.neutron.learn("port.create.end", {"port": port("A")})
    world.agent.notifier.notify({}, {"port": port("A")}, "port.create.end")
    world.stop()
    assert world.hosts() == {"192.0.2.10": mac("A")}
    assert "A" in world.neutron.ready
