"""The reference driver on MariaDB, PostgreSQL and Galera."""

import contextlib
import itertools

import pytest

from neutron_lsn.db import schema
from neutron_lsn.db.database import EngineDatabase
from neutron_lsn.ipam_drivers.address_requests import Owner, SpecificAddressRequest
from neutron_lsn.ipam_drivers.conformance import DriverConformance
from neutron_lsn.ipam_drivers.conformance.helpers import add_subnet, held
from neutron_lsn.ipam_drivers.contract import DriverContext
from neutron_lsn.ipam_drivers.sql.driver import NeutronIPAM
from tests.support.allocators import allocate_in_processes
from tests.support.galera import galera_cluster
from tools.lab import servers


@pytest.fixture(scope="module", params=["mariadb", "postgresql", "galera"])
def urls(request):
    if request.param == "galera":
        with galera_cluster() as urls:
            yield urls
    else:
        with servers.empty_database(request.param) as url:
            yield [url]


class TakingTurns:
    """Each transaction goes to the next node, as behind a round-robin balancer."""

    def __init__(self, databases):
        self._databases = itertools.cycle(databases)

    def run(self, work):
        return next(self._databases).run(work)


@pytest.fixture(scope="module")
def driver(urls):
    with contextlib.ExitStack() as stack:
        databases = [stack.enter_context(contextlib.closing(EngineDatabase(url))) for url in urls]
        schema.upgrade(databases[0])
        yield NeutronIPAM(DriverContext(None, TakingTurns(databases)))


class TestOnServers(DriverConformance):
    pass


def eight(urls):
    return urls * (8 // len(urls))


def test_eight_processes_drain_a_pool_with_no_duplicate_and_no_false_full(driver, urls):
    subnet = add_subnet(driver, "10.0.0.0/22")
    results = allocate_in_processes(eight(urls), subnet.details.subnet_id, attempts=1023)
    addresses = [address for taken, _ in results for address in taken]
    assert sorted(addresses) == sorted(held(subnet))
    assert len(addresses) == 1022
    assert [held_when_full for _, held_when_full in results] == [1022] * 8


def test_eight_processes_each_take_one_address_from_a_pool_of_five(driver, urls):
    subnet = add_subnet(driver, allocation_pools=[("192.0.2.2", "192.0.2.6")])
    results = allocate_in_processes(eight(urls), subnet.details.subnet_id, attempts=1)
    assert sorted(a for taken, _ in results for a in taken) == [f"192.0.2.{n}" for n in range(2, 7)]
    assert [held_when_full for taken, held_when_full in results if not taken] == [5, 5, 5]


def test_a_nul_in_a_device_id_does_not_lose_the_address(driver):
    subnet = add_subnet(driver)
    subnet.allocate(SpecificAddressRequest("192.0.2.9", owner=Owner(device_id="a\0b")))
    assert held(subnet) == ["192.0.2.9"]
