"""Conformance tests for addresses and their owners."""

import time

import netaddr
import pytest

from .. import errors
from ..address_requests import (
    AnyAddressRequest,
    BulkAddressRequest,
    Eui64AddressRequest,
    LowestFreeAddressRequest,
    Owner,
    SpecificAddressRequest,
)
from ..contract import IPAMDriver
from .helpers import add_subnet, at_once, held, new_id

_TWO_POOLS = [("192.0.2.2", "192.0.2.3"), ("192.0.2.10", "192.0.2.11")]
_THEIR_ADDRESSES = ["192.0.2.2", "192.0.2.3", "192.0.2.10", "192.0.2.11"]


class AddressConformance:
    def test_every_pool_is_used_up_and_a_freed_address_returns(self, driver: IPAMDriver) -> None:
        subnet = add_subnet(driver, allocation_pools=_TWO_POOLS)
        assert {subnet.allocate(AnyAddressRequest()) for _ in range(4)} == set(_THEIR_ADDRESSES)
        with pytest.raises(errors.PoolExhausted, match=subnet.details.subnet_id):
            subnet.allocate(AnyAddressRequest())
        assert held(subnet) == _THEIR_ADDRESSES
        subnet.deallocate("192.0.2.10")
        assert subnet.allocate(AnyAddressRequest()) == "192.0.2.10"

    def test_the_gateway_is_given_only_to_whoever_names_it(self, driver: IPAMDriver) -> None:
        subnet = add_subnet(driver, "192.0.2.0/30", gateway_ip="192.0.2.1")
        assert subnet.allocate(AnyAddressRequest()) == "192.0.2.2"
        with pytest.raises(errors.PoolExhausted):
            subnet.allocate(LowestFreeAddressRequest())
        assert subnet.allocate(SpecificAddressRequest("192.0.2.1")) == "192.0.2.1"

    def test_without_pools_only_named_addresses_are_given(self, driver: IPAMDriver) -> None:
        subnet = add_subnet(driver, allocation_pools=[])
        with pytest.raises(errors.PoolExhausted):
            subnet.allocate(AnyAddressRequest())
        assert subnet.allocate(SpecificAddressRequest("192.0.2.9")) == "192.0.2.9"

    def test_the_lowest_free_address(self, driver: IPAMDriver) -> None:
        subnet = add_subnet(driver, allocation_pools=_TWO_POOLS)
        subnet.allocate(SpecificAddressRequest("192.0.2.3"))
        lowest = [subnet.allocate(LowestFreeAddressRequest()) for _ in range(2)]
        assert lowest == ["192.0.2.2", "192.0.2.10"]

    @pytest.mark.parametrize(
        ("address", "error"),
        [
            ("192.0.2.10", errors.AddressTaken),
            ("192.0.3.10", errors.AddressOutsideSubnet),
            ("192.0.2.0", errors.AddressOutsideSubnet),
            ("192.0.2.255", errors.AddressOutsideSubnet),
            ("2001:db8::1", errors.AddressOutsideSubnet),
            ("192.0.2.300", errors.MalformedAddress),
            ("192.0.2", errors.MalformedAddress),
            ("192.0.2.11/24", errors.MalformedAddress),
        ],
    )
    def test_a_bad_address_gets_its_own_error_and_holds_nothing(
        self, driver: IPAMDriver, address: str, error: type[errors.AddressError]
    ) -> None:
        subnet = add_subnet(driver)
        subnet.allocate(SpecificAddressRequest("192.0.2.10"))
        with pytest.raises(error, match=f"{address}.*{subnet.details.subnet_id}"):
            subnet.allocate(SpecificAddressRequest(address))
        assert held(subnet) == ["192.0.2.10"]

    def test_releasing_twice_is_harmless(self, driver: IPAMDriver) -> None:
        subnet = add_subnet(driver)
        address = subnet.allocate(AnyAddressRequest())
        subnet.deallocate(address)
        subnet.deallocate(address)
        assert held(subnet) == []
        with pytest.raises(errors.MalformedAddress):
            subnet.deallocate("")

    def test_an_ipv6_pool_is_never_walked(self, driver: IPAMDriver) -> None:
        subnet = add_subnet(driver, "2001:db8:1::/64", gateway_ip="2001:db8:1::")
        assert subnet.allocate(LowestFreeAddressRequest()) == "2001:db8:1::1"
        assert netaddr.IPAddress(subnet.allocate(AnyAddressRequest())) in subnet.details.network
        assert subnet.allocate(SpecificAddressRequest("2001:db8:1::")) == "2001:db8:1::"

    def test_spellings_of_one_address_are_one_address(self, driver: IPAMDriver) -> None:
        subnet = add_subnet(driver, "2001:db8:1::/64")
        assert subnet.allocate(SpecificAddressRequest("2001:DB8:1:0::0A")) == "2001:db8:1::a"
        with pytest.raises(errors.AddressTaken):
            subnet.allocate(SpecificAddressRequest("2001:db8:1::a"))
        subnet.deallocate("2001:0db8:1::A")
        assert held(subnet) == []

    def test_slaac_derives_the_address_from_the_mac(self, driver: IPAMDriver) -> None:
        subnet = add_subnet(driver, "2001:db8:1::/64")
        address = subnet.allocate(Eui64AddressRequest("fa:16:3e:00:00:0a"))
        assert address == "2001:db8:1:0:f816:3eff:fe00:a"

    def test_a_bulk_request_that_does_not_fit_holds_nothing(self, driver: IPAMDriver) -> None:
        subnet = add_subnet(driver, allocation_pools=_TWO_POOLS)
        with pytest.raises(errors.PoolExhausted):
            subnet.bulk_allocate(BulkAddressRequest.of_any(5))
        assert held(subnet) == []
        assert set(subnet.bulk_allocate(BulkAddressRequest.of_any(4))) == set(_THEIR_ADDRESSES)

    def test_a_bulk_request_keeps_its_order_and_its_named_addresses(
        self, driver: IPAMDriver
    ) -> None:
        subnet = add_subnet(driver, allocation_pools=_TWO_POOLS)
        bulk = BulkAddressRequest((LowestFreeAddressRequest(), SpecificAddressRequest("192.0.2.2")))
        assert subnet.bulk_allocate(bulk) == ["192.0.2.3", "192.0.2.2"]
        named = (SpecificAddressRequest("192.0.2.50"), SpecificAddressRequest("192.0.2.2"))
        with pytest.raises(errors.AddressTaken):
            subnet.bulk_allocate(BulkAddressRequest(named))
        assert held(subnet) == ["192.0.2.2", "192.0.2.3"]

    def test_an_owner_is_kept_as_given_and_can_change(self, driver: IPAMDriver) -> None:
        subnet = add_subnet(driver)
        first = Owner(new_id(), "project", "PENDING", "network:floatingip")
        second = Owner(first.port_id, "project", "x'; DROP TABLE %s; -- ☃😀\n", "compute:nova")
        address = subnet.allocate(AnyAddressRequest(owner=first))
        [record] = subnet.list_addresses()
        assert (record.ip_address, record.owner) == (address, first)
        assert abs(record.allocated_at - time.time()) < 60
        for _ in range(2):
            subnet.set_owner(address, second)
        assert [record.owner for record in subnet.list_addresses()] == [second]
        assert [subnet.find_address(address)] == subnet.list_addresses()
        subnet.deallocate(address)
        assert subnet.find_address(address) is None
        with pytest.raises(errors.AddressNotAllocated, match=address):
            subnet.set_owner(address, first)

    def test_eight_callers_share_five_addresses(self, driver: IPAMDriver) -> None:
        subnet = add_subnet(driver, allocation_pools=[("192.0.2.2", "192.0.2.6")])
        outcomes = at_once(*[lambda: subnet.allocate(AnyAddressRequest())] * 8)
        addresses = sorted(outcome for outcome in outcomes if isinstance(outcome, str))
        assert addresses == held(subnet) == [f"192.0.2.{n}" for n in range(2, 7)]
        assert sum(isinstance(outcome, errors.PoolExhausted) for outcome in outcomes) == 3

    def test_of_eight_callers_for_one_address_one_wins(self, driver: IPAMDriver) -> None:
        subnet = add_subnet(driver)
        outcomes = at_once(*[lambda: subnet.allocate(SpecificAddressRequest("192.0.2.9"))] * 8)
        assert outcomes.count("192.0.2.9") == 1
        assert sum(isinstance(outcome, errors.AddressTaken) for outcome in outcomes) == 7
