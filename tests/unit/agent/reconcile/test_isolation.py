"""One bad port costs that port, and one bad network that network. Both show."""

import dataclasses
import time

import pytest

from neutron_lsn.agent.reconcile import ready_reports
from neutron_lsn.agent.runtime import triggers
from neutron_lsn.ipam_drivers.errors import IPAMUnreachable
from neutron_lsn.ipam_drivers.sql.subnet import SqlSubnet
from neutron_lsn.ipam_drivers.sync.subnet_sync import Sync
from neutron_lsn.rpc.errors import NeutronRefused, NeutronUnreachable
from neutron_lsn.rpc.neutron import NeutronClient
from tests.support.agent.world import SETTINGS
from tests.support.payloads import NET, SUBNET, mac, network, port, router_port, subnet
from tools.lab.neutron.fake_neutron import PLUGIN
from tools.lab.waiting import eventually

A, B, C = "192.0.2.10", "192.0.2.11", "192.0.2.12"
MULTICAST = "01:00:5e:00:00:01"


def left_out(world):
    return {fault: n for fault, n in world.agent.status.unserved_ports().items() if n}


@pytest.mark.parametrize("read_status", [200, 405])
@pytest.mark.parametrize("others", [1, 40])
def test_a_lease_that_nsx_refuses_costs_only_its_port(world, others, read_status):
    world.nsx.behaviour.update({"refuse": MULTICAST, "read_status": read_status})
    world.put(router_port(), port("A"))
    good = [port(f"P{n}", f"192.0.2.{n + 20}") for n in range(others)]
    world.put(port("M", B, mac_address=MULTICAST), *good, tell=False)
    leases_of_a = []
    world.nsx.on_change = lambda state: leases_of_a.append(world.hosts().get(A))
    world.resync()
    world.put(port("C", C))
    world.resync()
    assert set(leases_of_a) == {mac("A")}
    assert len(world.hosts()) == others + 2
    assert {body["id"] for body in good} | {"C"} <= set(world.neutron.ready)
    assert "M" not in world.neutron.ready
    assert "port M: its lease is refused: NSX answers" in world.unserved()
    assert (world.agent.status.waiting, left_out(world)) == ({}, {"nsx": 1})

    world.put(port("M", B, revision=2))
    assert (world.hosts()[B], left_out(world)) == (mac("M"), {})


def test_a_refused_entry_is_offered_again_only_at_a_resync_which_writes_nothing(world):
    world.nsx.behaviour.refuse = f"{MULTICAST}|odd-instance"
    world.put(router_port(), port("M", B, mac_address=MULTICAST, device_id="odd-instance"))
    requests = world.nsx.requests.total()
    world.put(port("A"))
    assert world.nsx.requests.total() == requests + 2
    writes = world.nsx.generation
    world.resync()
    assert world.nsx.generation == writes
    world.nsx.behaviour.refuse = ""
    world.resync()
    assert (world.hosts()[B], world.metadata()[B]) == (MULTICAST, "odd-instance")


def test_an_identity_that_nsx_refuses_does_not_keep_the_one_before(world):
    world.nsx.behaviour.refuse = "odd-instance"
    world.put(router_port(), port("A"), port("B", B))
    world.put(port("A", revision=2, device_id="odd-instance"))
    assert world.metadata() == {B: "instance-B"}
    assert "port A: its identity is refused" in world.unserved()


def test_a_network_does_not_migrate_if_nsx_refuses_one_of_its_guests(make_world):
    world = make_world()
    world.nsx.behaviour.refuse = MULTICAST
    reserved = port("D", "192.0.2.2", device_owner="network:dhcp", device_id="dhcp-1")
    world.put(network(), subnet(), reserved, port("M", mac_address=MULTICAST))
    world.neutron.agent_hosts[NET], world.neutron.sides[NET] = None, "migrating"
    assert "port M: its lease is refused" in world.start(mode="combined").agent.control.catch_up(
        NET
    )


@pytest.mark.parametrize(
    "defect",
    [
        {"mac_address": "nonsense"},
        {"fixed_ips": [{"subnet_id": SUBNET, "ip_address": "192.0.2.300"}]},
        {"device_id": 7},
    ],
    ids=lambda defect: next(iter(defect)),
)
def test_a_malformed_port_loses_its_identity_and_nothing_else(world, defect, caplog):
    world.put(router_port(), port("A"))
    world.neutron.ports["A"] |= defect
    world.put(port("B", B), tell=False)
    world.resync()
    world.put(subnet(name="read anew"), port("C", C))
    assert world.hosts() == {A: mac("A"), B: mac("B"), C: mac("C")}
    assert world.metadata() == {B: "instance-B", C: "instance-C"}
    assert world.ipam() == {"192.0.2.1": "R", A: "A", B: "B", C: "C"}
    assert Sync(world.driver, NeutronClient(world.neutron, "lsn-1"), 0).compare(NET) == []
    assert {"B", "C"} <= set(world.neutron.ready)
    assert caplog.text.count(f"port A: it is not served, since its {next(iter(defect))}") == 1
    assert (world.agent.status.waiting, left_out(world)) == ({}, {"neutron": 1})

    world.neutron.ports["A"] = port("A")
    world.resync()
    assert (world.metadata()[A], left_out(world)) == ("instance-A", {})


@pytest.mark.parametrize("defect", [{"mac_address": "nonsense"}, {"revision_number": "two"}])
def test_a_late_event_gives_a_malformed_port_no_old_identity(world, defect):
    world.put(router_port(), port("A"), port("A", revision=2, device_id="later"))
    world.neutron.ports["A"] |= defect
    world.resync()
    world.cast("port.create.end", {"port": port("A")})
    assert world.metadata() == {}


def test_a_malformed_ports_address_passes_to_the_next_port(world):
    world.put(port("A"))
    world.neutron.ports["A"]["mac_address"] = "nonsense"
    world.resync()
    world.delete("port", "A")
    world.put(port("B", A))
    assert (world.hosts(), world.ipam()) == ({A: mac("B")}, {A: "B"})


def test_a_port_that_neutron_shows_with_anothers_mac_takes_nothing_from_that_one(world):
    world.put(router_port(), port("A", B))
    world.put(port("twin", A, mac_address=mac("A")), port("C", C))
    assert world.hosts() == {B: mac("A"), C: mac("C")}
    assert "twin" not in world.neutron.ready
    assert left_out(world) == {"neutron": 2}


@pytest.mark.parametrize("plugin", [None, PLUGIN], ids=["stock", "plugin"])
def test_a_malformed_network_waits_alone_and_keeps_its_lsn(world, plugin):
    world.neutron.plugin = plugin
    world.add_network("net-2", "subnet-2")
    world.put(port("A"))
    world.neutron.networks[NET]["router:external"] = "perhaps"
    world.put(port("B", network_id="net-2", subnet_id="subnet-2"), tell=False)
    world.resync()
    assert "router:external is not true or false" in world.agent.status.waiting[NET]
    assert (world.hosts(), world.hosts("net-2")) == ({A: mac("A")}, {A: mac("B")})


@pytest.fixture
def foreign(monkeypatch):
    """The addresses that IPAM says are someone else's."""
    addresses, take = set(), SqlSubnet._take

    def take_unless_foreign(self, connection, address, owner):
        return address not in addresses and take(self, connection, address, owner)

    monkeypatch.setattr(SqlSubnet, "_take", take_unless_foreign)
    return addresses


def test_a_new_port_on_someone_elses_address_gets_no_lease_even_while_ipam_is_down(
    world, foreign, monkeypatch
):
    def fail(*arguments):
        raise IPAMUnreachable("it is down")

    foreign.add(A)
    world.put(router_port(), port("A", status="ACTIVE"), port("B", B))
    assert (world.hosts(), world.metadata()) == ({B: mac("B")}, {B: "instance-B"})
    assert (left_out(world), "A" in world.neutron.ready) == ({"ipam": 1}, False)
    with monkeypatch.context() as patch:
        patch.setattr(world.driver, "get_subnet", fail)
        world.put(port("C", C))
        assert set(world.hosts()) == {B, C}
    foreign.clear()
    world.resync()
    world.settle()
    assert (world.hosts()[A], "A" in world.neutron.ready) == (mac("A"), True)


def test_a_lease_given_while_ipam_was_down_is_taken_back_if_it_refuses(world, foreign, monkeypatch):
    def fail(*arguments):
        raise IPAMUnreachable("it is down")

    foreign.add(A)
    with monkeypatch.context() as patch:
        patch.setattr(world.driver, "get_subnet", fail)
        world.put(router_port(), port("A"), port("B", B))
        eventually(lambda: set(world.hosts()) == {A, B})
    world.settle()
    assert (world.hosts(), world.metadata()) == ({B: mac("B")}, {B: "instance-B"})


def test_a_running_guest_keeps_its_lease_when_ipam_gives_its_address_away(world, foreign):
    world.put(router_port(), port("A"))
    world.driver.get_subnet(SUBNET).deallocate(A)
    foreign.add(A)
    world.start()
    assert (world.hosts(), world.metadata()) == ({A: mac("A")}, {A: "instance-A"})
    assert left_out(world) == {"ipam": 1}


def test_a_new_lsn_serves_the_guests_that_run_already_whatever_ipam_says(make_world, foreign):
    foreign.update([A, B])
    world = make_world()
    world.put(network(), subnet(), port("A", status="ACTIVE"), port("B", B, status="DOWN"))
    assert world.start().hosts() == {A: mac("A")}


def test_a_port_whose_ready_report_the_server_refuses_holds_up_no_other(world, monkeypatch):
    def refuse_a(context, port_ids):
        if "A" in port_ids:
            raise NeutronRefused("dhcp_ready_on_ports", "DBError", "of A")
        world.neutron.ready += port_ids

    monkeypatch.setattr(ready_reports, "_POSTPONED_SECONDS", 0.2)
    world.neutron.dhcp_ready_on_ports = refuse_a
    world.put(port("A"), port("B", B), tell=False)
    world.resync()
    world.put(port("C", C))
    assert {"B", "C"} <= set(world.neutron.ready)
    assert world.agent.configurations()["unreported_ports"] == 1
    del world.neutron.dhcp_ready_on_ports
    eventually(lambda: "A" in world.neutron.ready)


def test_a_port_that_needed_no_dhcp_is_not_reported_once_it_does(world):
    def time_out(context, port_ids):
        raise NeutronUnreachable("no answer")

    world.put(subnet(enable_dhcp=False))
    world.neutron.dhcp_ready_on_ports = time_out
    world.neutron.learn("port.create.end", payload := {"port": port("A")})
    world.agent.notifier.notify({}, payload, "port.create.end")
    eventually(lambda: world.agent.configurations()["unreported_ports"])
    world.nsx.behaviour.busy = -1
    world.neutron.learn("subnet.update.end", payload := {"subnet": subnet()})
    world.agent.notifier.notify({}, payload, "subnet.update.end")
    eventually(lambda: world.agent.status.waiting)
    del world.neutron.dhcp_ready_on_ports
    world.idle()
    assert "A" not in world.neutron.ready
    world.nsx.behaviour.busy = 0
    eventually(lambda: "A" in world.neutron.ready)


def test_a_network_whose_read_times_out_holds_up_no_resync(make_world):
    world = make_world()
    world.neutron.plugin, read = PLUGIN, world.neutron.get_network_info

    def time_out_on_the_first(context, network_id, **more):
        if network_id == NET:
            raise NeutronUnreachable("no answer")
        return read(context, network_id, **more)

    world.neutron.get_network_info = time_out_on_the_first
    world.add_network()
    world.add_network("net-2", "subnet-2")
    world.start()
    assert world.agent.status.waiting == {NET: "no answer"}
    assert (world.hosts("net-2"), world.agent.resyncs.completed) == ({}, 1)


def test_a_network_made_between_the_two_listings_of_a_start_is_served(make_world):
    def create():
        world.neutron.on_the_way_back.clear()
        world.put(network(), subnet(), port("A"), tell=False)

    world = make_world()
    world.neutron.on_the_way_back["get_networks"] = create
    assert world.start().hosts() == {A: mac("A")}


def test_malformed_events_cause_one_resync_at_once_and_one_more_later(make_world, monkeypatch):
    monkeypatch.setattr(triggers, "_FORCED_RESYNC_SECONDS", 1)
    world = make_world().start()
    began, resyncs = time.monotonic(), world.agent.resyncs
    world.cast("port.create.end", "nonsense")
    assert resyncs.completed == 2
    world.put(network(), subnet(), port("A"), tell=False)
    for _ in range(50):
        world.cast("port.create.end", "nonsense")
    eventually(lambda: "A" in world.neutron.ready)
    seconds = time.monotonic() - began
    assert seconds >= 1
    assert resyncs.completed <= 3 + seconds - 1


def test_listings_that_events_ask_for_take_at_most_half_of_the_time(make_world):
    world = make_world().start(settings=dataclasses.replace(SETTINGS, workers=1))
    world.neutron.agent_hosts[NET], starts = None, []
    world.neutron.on_the_way_back["get_active_networks_info"] = lambda: (
        starts.append(time.monotonic()),
        time.sleep(0.1),
    )
    world.put(network(), subnet(), tell=False)

    def ask_until_listed_twice():
        world.agent.notifier.observe({}, {"subnet": subnet()}, "subnet.update.end")
        return len(starts) > 1

    eventually(ask_until_listed_twice, pause=0.01)
    assert starts[1] - starts[0] >= 0.2
