"""Comparing and repairing while the cloud changes."""

import dataclasses

import pytest

from neutron_lsn.ipam_drivers import errors
from neutron_lsn.ipam_drivers.address_requests import Owner, SpecificAddressRequest
from neutron_lsn.ipam_drivers.sql.subnet import SqlSubnet
from neutron_lsn.ipam_drivers.sync.recording import held_owners, subnet_request
from neutron_lsn.ipam_drivers.sync.subnet_sync import Sync
from neutron_lsn.model.resources import Network, Subnet
from neutron_lsn.rpc.neutron import NeutronClient
from tests.support.payloads import NET, SUBNET, port, subnet
from tools.lab.neutron.fake_neutron import FakeNeutron


@pytest.fixture
def neutron():
    neutron = FakeNeutron()
    neutron.learn("subnet.create.end", {"subnet": subnet()})
    neutron.learn("port.create.end", {"port": port("A")})
    return neutron


@pytest.fixture
def sync(driver, neutron):
    return lambda grace=0: Sync(driver, NeutronClient(neutron, "host"), grace)


@pytest.fixture
def stored(driver, sync):
    sync().repair(NET)
    return driver.get_subnet(SUBNET)


def brief(differences):
    return {(difference.kind, difference.ip_address) for difference in differences}


def ports_of(stored):
    return {address: owner.port_id for address, owner in held_owners(stored).items()}


def after_read(neutron, number, action):
    """Run `action` once the `number`th read from now has its answer."""
    target = neutron.calls["get_network_info"] + number
    neutron.on_the_way_back["get_network_info"] = lambda: (
        neutron.calls["get_network_info"] == target and action()
    )


def test_a_cloud_that_predates_the_driver_is_recorded_once(sync, driver):
    expected = {("missing", None), ("missing", "192.0.2.10")}
    assert brief(sync().compare(NET)) == expected
    assert driver.list_subnets() == []
    first, second = sync().repair(NET), sync().repair(NET)
    assert (brief(first.mended), first.left) == (expected, [])
    assert (second.mended, second.left) == ([], [])
    assert ports_of(driver.get_subnet(SUBNET)) == {"192.0.2.10": "A"}


def test_stale_and_conflicting_records_are_mended_unless_they_are_young(sync, stored):
    stored.allocate(SpecificAddressRequest("192.0.2.11", owner=Owner("gone")))
    stored.set_owner("192.0.2.10", Owner("other"))
    patient = sync(grace=300)
    assert (patient.repair(NET).mended, len(patient.too_young)) == ([], 2)
    assert ports_of(stored) == {"192.0.2.10": "other", "192.0.2.11": "gone"}
    assert brief(sync().repair(NET).mended) == {
        ("stale", "192.0.2.11"),
        ("conflicting", "192.0.2.10"),
    }
    assert ports_of(stored) == {"192.0.2.10": "A"}


def test_other_pools_conflict_and_the_servers_mark_survives_the_mend(sync, stored, driver):
    right = dataclasses.replace(stored.details, server_allocates=True)
    driver.update_subnet(dataclasses.replace(right, allocation_pools=[]))
    assert brief(sync().repair(NET).mended) == {("conflicting", None)}
    assert driver.get_subnet(SUBNET).details == right


def test_the_subnets_of_a_deleted_network_are_stale_unless_they_are_young(
    sync, stored, neutron, driver
):
    neutron.learn("network.delete.end", {"network_id": NET})
    assert sync(grace=300).compare(NET) == []
    assert brief(sync().repair(NET).mended) == {("stale", None)}
    assert driver.list_subnets() == []


def test_a_subnet_that_the_reply_omits_is_kept_while_a_port_is_on_it(sync, stored, neutron):
    del neutron.subnets[SUBNET]
    assert sync().repair(NET).mended == []
    assert ports_of(stored) == {"192.0.2.10": "A"}


def test_an_address_scope_changes_only_on_the_word_of_someone_who_knows(sync, stored, driver):
    scoped = driver.update_subnet(dataclasses.replace(stored.details, address_scope_id="scope"))
    sync().repair(NET)
    assert driver.get_subnet(SUBNET).details.address_scope_id == "scope"
    from_tables = Subnet(SUBNET, NET, "192.0.2.0/24", address_scope_id="")
    assert subnet_request(from_tables, Network(NET), scoped).address_scope_id is None


def test_a_new_device_is_copied_and_is_no_fault(sync, stored, neutron):
    neutron.ports["A"]["device_id"] = "another"
    assert sync().compare(NET) == sync().repair(NET).mended == []
    assert held_owners(stored)["192.0.2.10"].device_id == "another"


def test_a_port_that_is_made_during_the_comparison_is_not_missing(sync, stored, neutron):
    neutron.learn("port.create.end", {"port": port("B", "192.0.2.11")})
    owner = Owner("B", "project-1", "instance-B", "compute:nova")
    after_read(
        neutron, 1, lambda: stored.allocate(SpecificAddressRequest("192.0.2.11", owner=owner))
    )
    assert sync().compare(NET) == []


def test_an_address_that_changes_hands_during_the_comparison_is_kept(sync, stored, neutron):
    neutron.learn("port.delete.end", {"port_id": "A"})

    def give_it_to_a_port_that_is_not_committed_yet():
        stored.deallocate("192.0.2.10")
        stored.allocate(SpecificAddressRequest("192.0.2.10", owner=Owner("B")))

    after_read(neutron, 1, give_it_to_a_port_that_is_not_committed_yet)
    sync().repair(NET)
    assert ports_of(stored) == {"192.0.2.10": "B"}


def test_a_port_that_is_deleted_while_it_is_copied_leaves_no_record(sync, driver, neutron):
    after_read(neutron, 2, lambda: neutron.learn("port.delete.end", {"port_id": "A"}))
    assert sync(grace=300).repair(NET).left == []
    assert ports_of(driver.get_subnet(SUBNET)) == {}


def test_an_address_that_someone_else_holds_in_the_store_is_a_conflict(sync, monkeypatch):
    def refuse(self, request):
        raise errors.AddressTaken("192.0.2.10", SUBNET)

    monkeypatch.setattr(SqlSubnet, "bulk_allocate", refuse)
    result = sync().repair(NET)
    assert (brief(result.mended), brief(result.left)) == (
        {("missing", None)},
        {("conflicting", "192.0.2.10")},
    )
    assert "already allocated" in result.left[0].detail
