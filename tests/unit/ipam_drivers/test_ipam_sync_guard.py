"""What `ipam-sync` deletes unasked, on a Neutron database that may be old or empty."""

import pytest

from neutron_lsn.ipam_drivers.address_requests import AnyAddressRequest, Owner
from neutron_lsn.ipam_drivers.conformance.helpers import add_subnet, held
from neutron_lsn.ipam_drivers.sync.recording import held_owners
from tests.support.netbox.fixtures import FrozenCloud, sync_cloud

ADDRESSES = [f"10.0.0.{host}" for host in range(1, 241)]


@pytest.fixture
def subnet(driver):
    subnet = add_subnet(driver, "10.0.0.0/24", external=True)
    sync_cloud(driver, FrozenCloud(subnet.details, ADDRESSES))
    return subnet


@pytest.mark.parametrize(("newer", "is_held_back"), [(3, False), (30, True), (240, True)])
def test_many_newer_addresses_wait_for_a_confirmation(driver, subnet, newer, is_held_back, capsys):
    yesterday = FrozenCloud(subnet.details, ADDRESSES[newer:])
    assert len(sync_cloud(driver, yesterday).left) == newer * is_held_back
    assert held(subnet) == (ADDRESSES if is_held_back else ADDRESSES[newer:])
    assert (f"{newer} of the 240 addresses" in capsys.readouterr().out) == is_held_back
    assert sync_cloud(driver, yesterday, confirm_deletions=True).left == []
    assert held(subnet) == ADDRESSES[newer:]


def test_nor_do_they_go_back_to_yesterdays_ports(driver, subnet):
    yesterday = FrozenCloud(subnet.details, ADDRESSES)
    for address in ADDRESSES[:30]:
        subnet.set_owner(address, Owner("newer"))
    before = held_owners(subnet)
    assert len(sync_cloud(driver, yesterday).left) == 30
    assert held_owners(subnet) == before


@pytest.mark.parametrize("has_the_network", [False, True])
@pytest.mark.parametrize(("size", "is_held_back"), [(0, False), (3, False), (30, True)])
def test_one_subnet_counts_by_its_addresses(driver, subnet, has_the_network, size, is_held_back):
    place = {"network_id": subnet.details.network_id} if has_the_network else {}
    newer = add_subnet(driver, "10.1.0.0/24", **place)
    for _ in range(size):
        newer.allocate(AnyAddressRequest())
    sync_cloud(driver, FrozenCloud(subnet.details, ADDRESSES))
    assert len(driver.list_subnets()) == 1 + is_held_back


def test_the_only_network_is_not_deleted_unasked(driver):
    add_subnet(driver)
    assert len(sync_cloud(driver).left) == len(driver.list_subnets()) == 1
