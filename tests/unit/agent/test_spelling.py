"""Neutron on MySQL echoes an id as its caller spelled it. We know each by one spelling."""

import dataclasses

import pytest

from neutron_lsn.agent.sync import upper_case
from neutron_lsn.agent.sync.net_sync import DriftCheck
from neutron_lsn.ipam_drivers.errors import IPAMError
from neutron_lsn.ipam_drivers.sync import spelling
from neutron_lsn.model.lsn import PortSpec
from neutron_lsn.model.messages.fields import Fields
from neutron_lsn.model.messages.parsing import parse_port, parse_subnet
from neutron_lsn.model.resources import Network
from neutron_lsn.nsx.records import LsnRecords
from neutron_lsn.rpc.lsn_api import AgentSilent, ControlEndpoint
from neutron_lsn.rpc.neutron import NeutronClient, dhcp_device_id
from tests.support.agent.inspection import differences
from tests.support.payloads import mac, network, port, router_port, subnet

NET = "aaaaaaaa-0000-4000-8000-00000000000a"
SUBNET = "bbbbbbbb-0000-4000-8000-00000000000b"
PLACE = {"network_id": NET, "subnet_id": SUBNET}
SHOUTED = {key: value.upper() for key, value in PLACE.items()}


@pytest.fixture
def world(make_world):
    world = make_world()
    world.put(network(NET), subnet(**PLACE), router_port(**PLACE), port("A", **PLACE))
    return world.start()


def test_every_id_inside_a_resource_is_folded_but_no_guests_device():
    more = {"subnetpool_id": NET.upper(), "segment_id": NET.upper()}
    parsed = parse_subnet(Fields(subnet(**SHOUTED, **more), "subnet"))
    assert {parsed.network_id, parsed.subnetpool_id, parsed.segment_id} == {NET}
    for owner, given, expected in (
        ("network:dhcp", dhcp_device_id("lsn-1", NET.upper()), dhcp_device_id("lsn-1", NET)),
        ("network:router_interface", NET.upper(), NET),
        ("compute:nova", NET.upper(), NET.upper()),
    ):
        body = port(device_owner=owner, device_id=given, **SHOUTED)
        parsed = parse_port(Fields(body, "port"))
        assert (parsed.network_id, parsed.fixed_ips[0].subnet_id) == (NET, SUBNET)
        assert parsed.device_id == expected


def test_a_port_with_ids_in_upper_case_is_served_and_makes_no_twin(world):
    world.cast("port.create.end", {"port": port("B", "192.0.2.11", **SHOUTED)})
    assert world.metadata(NET) == {"192.0.2.10": "instance-A", "192.0.2.11": "instance-B"}
    assert (world.agent.cache.all().keys(), len(world.nsx.state.lsns)) == ({NET}, 1)
    assert ControlEndpoint(world.agent.control).report({}, NET.upper())["lsn_id"]


def omit_b_from_listings(world):
    listing = world.neutron.get_active_networks_info
    world.neutron.get_active_networks_info = lambda *arguments, **more: [
        info | {"ports": [each for each in info["ports"] if each["id"] != "B"]}
        for info in listing(*arguments, **more)
    ]


def test_a_network_that_comes_back_is_read_for_the_ports_that_the_listing_omits(world):
    omit_b_from_listings(world)
    world.put(port("B", "192.0.2.11", **PLACE), tell=False)
    world.agent.cache.merge_absence(NET, world.agent.cache.begin_read())
    world.resync()
    assert world.metadata(NET)["192.0.2.11"] == "instance-B"


@pytest.mark.parametrize("witness", ["IPAM", "NSX"])
def test_a_port_that_the_listing_omits_for_its_spelling_stays_served(world, witness):
    omit_b_from_listings(world)
    world.put(port("B", "192.0.2.11", **PLACE))
    writes = world.nsx.generation
    world.resync()
    assert world.nsx.generation == writes
    if witness == "NSX":
        world.driver.get_subnet(SUBNET).deallocate("192.0.2.11")
    leases = []
    world.nsx.on_change = lambda state: leases.append(world.hosts(NET).get("192.0.2.11"))
    world.start()
    assert {*leases, world.hosts(NET)["192.0.2.11"]} == {mac("B")}
    assert world.metadata(NET)["192.0.2.11"] == "instance-B"
    assert world.ipam(SUBNET)["192.0.2.11"] == "B"


def test_a_deletion_by_a_url_in_another_spelling_withdraws_the_identity(world):
    world.delete("port", "A", tell=False)
    world.notify(
        "port.delete.end",
        {"port_id": "\N{LATIN CAPITAL LETTER A WITH ACUTE}", "port": port("A", **PLACE)},
    )
    assert (world.metadata(NET), world.agent.configurations()["malformed_events"]) == ({}, 0)


def net_sync(world, *, confirm=False, silent=False):
    def repair(network_id, host, *, may_delete):
        if silent:
            raise AgentSilent("it does not answer")
        world.agent.control.sync(network_id, may_delete=may_delete)

    check = DriftCheck(NeutronClient(world.neutron, "lsn-1"), world.agent.inspector(), print, list)
    findings = check.run(None, repair, confirm_deletions=confirm)
    world.settle()
    return findings


def leave_a_twin(world):
    """As the release did, when it heard of the network under an id in upper case."""
    lsns, twin = world.agent.backend.manager, NET.upper()
    lsn_port = lsns.create_port(lsns.create_lsn(twin), PortSpec(SUBNET, "192.0.2.0/24", mac("T")))
    lsns.plug_port(Network(twin), lsn_port, "T")
    details = world.driver.get_subnet(SUBNET).details
    world.driver.update_subnet(dataclasses.replace(details, network_id=twin))


def test_what_the_release_held_under_another_spelling_is_merged_or_removed(world):
    leave_a_twin(world)
    twin_device = dhcp_device_id("lsn-1", NET.upper())
    world.put(
        port("T", "192.0.2.9", device_owner="network:dhcp", device_id=twin_device, **PLACE),
        tell=False,
    )
    release = world.neutron.release_dhcp_port
    world.neutron.release_dhcp_port = lambda context, device_id, **_: [
        release(context, spelling)
        for spelling in (device_id, twin_device)  # As MySQL compares.
    ]
    world.start().settle()
    [twin] = [each for each in net_sync(world) if "upper case" in each.detail]
    assert (twin.network_id, twin.store, twin.is_repaired) == (NET, "nsx", True)
    assert (len(world.nsx.state.lsns), len(world.nsx.state.switches)) == (1, 1)
    assert LsnRecords(world.database).network_ids() == {NET}
    assert [each.details.subnet_id for each in world.driver.list_subnets(NET)] == [SUBNET]
    assert (world.hosts(NET), len(world.neutron.dhcp_ports())) == ({"192.0.2.10": mac("A")}, 1)
    assert differences(world, NET) == ""


def test_a_subnet_that_the_server_recorded_under_another_spelling_keeps_its_addresses(world):
    details, held = world.driver.get_subnet(SUBNET).details, world.ipam(SUBNET)
    changes = {"network_id": NET.upper(), "server_allocates": True}
    world.driver.update_subnet(dataclasses.replace(details, **changes))
    [misspelt] = upper_case.in_ipam(world.driver, world.driver.list_subnets())
    assert misspelt.network_id == NET
    assert all(each.is_repaired for each in net_sync(world.start()))
    [stored] = world.driver.list_subnets(NET)
    assert (stored.details.server_allocates, world.ipam(SUBNET)) == (True, held)


def test_the_twin_of_a_network_that_is_gone_goes_too(world):
    leave_a_twin(world)
    world.stop()
    world.delete("network", NET)
    world.start().settle()
    net_sync(world, confirm=True)  # It had the only guests.
    assert (world.nsx.state.lsns, world.nsx.state.switches) == ({}, {})
    assert (world.driver.list_subnets(), LsnRecords(world.database).network_ids()) == ([], set())


def test_a_twin_stays_while_no_agent_could_build_the_right_lsn(world):
    leave_a_twin(world)
    assert {each.is_repaired for each in net_sync(world, silent=True)} == {False}
    assert world.agent.backend.network_ids() == {NET, NET.upper()}


def test_a_refused_correction_is_listed_and_holds_up_no_other(world, monkeypatch, capsys):
    def refuse(driver, subnet_id):
        raise IPAMError("the store refuses it")

    monkeypatch.setattr(spelling, "respell", refuse)
    details = world.driver.get_subnet(SUBNET).details
    world.driver.update_subnet(dataclasses.replace(details, subnetpool_id=NET.upper()))
    world.agent.backend.manager.create_lsn(NET.upper())
    repaired = {d.store: d.is_repaired for d in net_sync(world) if "upper case" in d.detail}
    assert repaired == {"ipam": False, "nsx": True}
    assert "the store refuses it" in capsys.readouterr().out
