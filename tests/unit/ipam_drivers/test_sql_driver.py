import contextlib

import netaddr
import pytest
import sqlalchemy as sa

from neutron_lsn.ipam_drivers import errors
from neutron_lsn.ipam_drivers.address_requests import (
    AnyAddressRequest,
    BulkAddressRequest,
    LowestFreeAddressRequest,
    SpecificAddressRequest,
)
from neutron_lsn.ipam_drivers.conformance import DriverConformance
from neutron_lsn.ipam_drivers.conformance.helpers import add_subnet, held, subnet_request, with_pool
from neutron_lsn.ipam_drivers.contract import DriverContext
from neutron_lsn.ipam_drivers.loader import load_driver_class
from neutron_lsn.ipam_drivers.sql.driver import NeutronIPAM
from neutron_lsn.ipam_drivers.sql.search import FreeAddressSearch
from neutron_lsn.ipam_drivers.subnet_requests import AnySubnetRequest
from neutron_lsn.ipam_drivers.usage import fullest_first


class TestOnSqlite(DriverConformance):
    pass


@contextlib.contextmanager
def statements_of(database):
    engine, seen = database.run(lambda db: db.engine), []

    def note(connection, cursor, statement, *rest):
        seen.append(statement.split()[0])

    sa.event.listen(engine, "before_cursor_execute", note)
    yield seen
    sa.event.remove(engine, "before_cursor_execute", note)


def fill(subnet, count):
    subnet.bulk_allocate(BulkAddressRequest((LowestFreeAddressRequest(),) * count))


@pytest.mark.parametrize("name", [None, "", "internal", "lsn_sql"])
def test_unset_means_the_reference_driver(name):
    assert load_driver_class(name) is NeutronIPAM


def test_an_allocation_is_one_probe_and_one_insert_however_many_are_held(driver, database):
    subnet = add_subnet(driver, "2001:db8::/64")
    fill(subnet, 500)
    with statements_of(database) as statements:
        subnet.allocate(AnyAddressRequest())
    assert statements == ["BEGIN", "SELECT", "INSERT"]


@pytest.mark.parametrize("kind", [AnyAddressRequest, LowestFreeAddressRequest])
def test_the_last_free_address_is_found_wherever_it_is(driver, kind):
    subnet = add_subnet(driver, "10.0.0.0/22")
    fill(subnet, 1022)
    for address in ("10.0.0.1", "10.0.1.0", "10.0.1.1", "10.0.2.77", "10.0.3.254"):
        subnet.deallocate(address)
        assert subnet.allocate(kind()) == address
    with pytest.raises(errors.PoolExhausted):
        subnet.allocate(kind())


def test_a_nearly_full_subnet_is_not_scanned(driver, database):
    subnet = add_subnet(driver, "10.0.0.0/21")
    fill(subnet, 2000)
    subnet.allocate(AnyAddressRequest())
    with statements_of(database) as statements:
        for _ in range(20):
            subnet.allocate(AnyAddressRequest())
    # Should the first find have been by luck, one more search is needed.
    assert statements.count("SELECT") <= 20 * 2 + 40


def test_a_random_address_never_looks_like_slaacs(driver, monkeypatch):
    subnet = add_subnet(driver, "2001:db8::/64")
    draws = iter([0x00FF_FE00_0000] * 3 + [4])
    monkeypatch.setattr("random.randrange", lambda size: next(draws))
    assert subnet.allocate(AnyAddressRequest()) == "2001:db8::5"


def test_a_failed_bulk_holds_nothing_even_if_the_callers_transaction_commits(driver, database):
    subnet = add_subnet(driver, "192.0.2.0/29")

    class Borrowed:
        def __init__(self, connection):
            self.run = lambda work: work(connection)

    def swallow_the_error(connection):
        inside = NeutronIPAM(DriverContext(None, Borrowed(connection)))
        with pytest.raises(errors.PoolExhausted):
            inside.get_subnet(subnet.details.subnet_id).bulk_allocate(BulkAddressRequest.of_any(7))

    database.run(swallow_the_error)
    assert held(subnet) == []


def test_a_lost_insert_is_told_from_a_pool_that_is_simply_full(driver, monkeypatch):
    subnet = add_subnet(driver, "192.0.2.0/30")
    fill(subnet, 2)
    with pytest.raises(errors.PoolExhausted) as full:
        subnet.allocate(AnyAddressRequest())
    assert type(full.value) is errors.PoolExhausted

    # As in an old snapshot, a held address looks free.
    seen_as_free = iter([int(netaddr.IPAddress("192.0.2.1"))])
    monkeypatch.setattr(FreeAddressSearch, "anywhere", lambda search: seen_as_free)
    with pytest.raises(errors.PoolContended):
        subnet.allocate(AnyAddressRequest())


def test_a_bulk_that_meets_its_own_addresses_has_lost_no_race(driver):
    subnet = add_subnet(driver, "192.0.2.0/30")
    lowest, anywhere = LowestFreeAddressRequest(), AnyAddressRequest()
    with pytest.raises(errors.PoolExhausted) as full:
        subnet.bulk_allocate(BulkAddressRequest((lowest, anywhere, lowest)))
    assert type(full.value) is errors.PoolExhausted


def test_carving_takes_the_smallest_block_that_fits(driver):
    pooled = with_pool(driver, "10.0.0.0/16", "10.9.0.0/23")
    request = AnySubnetRequest(subnet_id="s", prefix_length=24, with_gateway=False)
    details = pooled.allocate_subnet(request).details
    assert (details.cidr, details.gateway_ip) == ("10.9.0.0/24", None)


@pytest.mark.parametrize(
    ("cidr", "gateway", "pools"),
    [
        ("192.0.2.0/24", "192.0.2.9", [("192.0.2.1", "192.0.2.8"), ("192.0.2.10", "192.0.2.254")]),
        ("192.0.2.0/24", "10.0.0.1", [("192.0.2.1", "192.0.2.254")]),
        ("192.0.2.0/31", None, [("192.0.2.0", "192.0.2.1")]),
        ("192.0.2.7/32", None, [("192.0.2.7", "192.0.2.7")]),
        ("2001:db8::5/128", "2001:db8::5", [("2001:db8::5", "2001:db8::5")]),
        ("2001:db8::/126", "2001:db8::", [("2001:db8::1", "2001:db8::3")]),
    ],
)
def test_default_pools(cidr, gateway, pools):
    assert subnet_request(cidr, gateway_ip=gateway).pools == pools


@pytest.mark.parametrize(
    ("pools", "error", "named"),
    [
        ([("192.0.2.9", "192.0.2.20"), ("192.0.2.2", "192.0.2.9")], errors.PoolsOverlap, "2.9-"),
        ([("192.0.2.9", "192.0.3.9")], errors.PoolOutOfRange, "192.0.3.9"),
        ([("192.0.2.0", "192.0.2.9")], errors.PoolOutOfRange, "192.0.2.0-"),
        ([("::1", "::2")], errors.PoolOutOfRange, "::1"),
        ([("192.0.2.9", "192.0.2.2")], errors.InvalidSubnetRequest, "ends before"),
        ([("192.0.2.9", "soon")], errors.MalformedAddress, "soon"),
    ],
)
def test_a_bad_pool_is_named_with_its_subnet(pools, error, named):
    with pytest.raises(errors.IPAMError, match=named) as caught:
        subnet_request(subnet_id="subnet-7", allocation_pools=pools)
    assert type(caught.value) is error
    assert "subnet-7" in str(caught.value)


def test_usage_counts_the_pools_and_puts_the_fullest_first(driver):
    pooled = with_pool(driver, "10.0.0.0/28")
    quarter = add_subnet(pooled, "10.0.0.0/29", allocation_pools=[("10.0.0.2", "10.0.0.5")])
    quarter.allocate(AnyAddressRequest())
    quarter.allocate(SpecificAddressRequest("10.0.0.1"))
    fill(add_subnet(driver, "192.0.2.0/30"), 2)
    add_subnet(driver, "2001:db8::/64", subnetpool_id="unknown")
    usages = fullest_first(driver.list_subnets(), dict.fromkeys(driver.list_subnet_pools(), ()))
    assert [(u.kind, u.prefixes, u.size, u.used, u.free) for u in usages] == [
        ("subnet", ("192.0.2.0/30",), 2, 2, 0),
        ("subnet pool", ("10.0.0.0/28",), 16, 8, 8),
        ("subnet", ("10.0.0.0/29",), 4, 1, 3),
        ("subnet", ("2001:db8::/64",), 2**64 - 1, 0, 2**64 - 1),
        ("subnet pool", (), None, netaddr.IPNetwork("::/64").size, None),
    ]
