"""Conformance tests for subnets and subnet pools."""

import dataclasses
import time

import pytest

from .. import errors
from ..address_requests import AnyAddressRequest, SpecificAddressRequest
from ..contract import IPAMDriver, IPAMSubnet
from ..subnet_requests import AnySubnetRequest
from .helpers import add_subnet, at_once, held, new_id, subnet_request, with_pool


def _carve(driver: IPAMDriver, length: int, taken: tuple[str, ...] = ()) -> IPAMSubnet:
    return driver.allocate_subnet(
        AnySubnetRequest(subnet_id=new_id(), network_id=new_id(), prefix_length=length, taken=taken)
    )


class SubnetConformance:
    def test_a_subnet_is_found_by_id_alone_with_all_its_details(self, driver: IPAMDriver) -> None:
        request = subnet_request(
            project_id="projekt-ü'; --",
            address_scope_id=new_id(),
            external=True,
            server_allocates=True,
            gateway_ip="192.0.2.1",
            allocation_pools=[("192.0.2.20", "192.0.2.29"), ("192.0.2.2", "192.0.2.3")],
        )
        assert driver.allocate_subnet(request).details == request
        found = with_pool(driver, "10.0.0.0/8").get_subnet(request.subnet_id)
        assert found.details == request
        assert abs(found.allocated_at - time.time()) < 60

    def test_an_id_is_allocated_once(self, driver: IPAMDriver) -> None:
        request = add_subnet(driver).details
        with pytest.raises(errors.SubnetExists, match=request.subnet_id):
            driver.allocate_subnet(request)

    def test_an_unknown_subnet_is_not_found(self, driver: IPAMDriver) -> None:
        request = subnet_request()
        with pytest.raises(errors.SubnetNotFound, match=request.subnet_id):
            driver.get_subnet(request.subnet_id)
        with pytest.raises(errors.SubnetNotFound):
            driver.update_subnet(request)
        with pytest.raises(errors.SubnetNotFound):
            driver.remove_subnet(request.subnet_id)

    def test_subnets_are_listed_by_network(self, driver: IPAMDriver) -> None:
        first, other = add_subnet(driver).details, add_subnet(driver).details
        second = add_subnet(driver, "2001:db8::/64", network_id=first.network_id).details
        on_network = {subnet.details for subnet in driver.list_subnets(first.network_id)}
        assert on_network == {first, second}
        assert {subnet.details for subnet in driver.list_subnets()} >= {first, second, other}

    def test_removal_takes_the_addresses_along(self, driver: IPAMDriver) -> None:
        subnet = add_subnet(driver)
        address = subnet.allocate(AnyAddressRequest())
        driver.remove_subnet(subnet.details.subnet_id)
        with pytest.raises(errors.SubnetNotFound):
            subnet.allocate(AnyAddressRequest())
        with pytest.raises(errors.SubnetNotFound):
            subnet.list_addresses()
        subnet.deallocate(address)
        assert held(driver.allocate_subnet(subnet.details)) == []

    def test_an_allocation_that_races_the_removal_leaves_no_orphan(
        self, driver: IPAMDriver
    ) -> None:
        def race(subnet: IPAMSubnet) -> list[str | errors.IPAMError | None]:
            return at_once(
                lambda: subnet.allocate(AnyAddressRequest()),
                lambda: driver.remove_subnet(subnet.details.subnet_id),
            )

        subnet = add_subnet(driver)
        for _ in range(5):
            allocated, removed = race(subnet)
            assert isinstance(allocated, str | errors.SubnetNotFound)
            assert removed is None
            subnet = driver.allocate_subnet(subnet.details)
            assert held(subnet) == []

    def test_new_pools_take_effect_and_held_addresses_stay(self, driver: IPAMDriver) -> None:
        subnet = add_subnet(driver, allocation_pools=[("192.0.2.10", "192.0.2.10")])
        subnet.allocate(AnyAddressRequest())
        moved = dataclasses.replace(subnet.details, allocation_pools=[("192.0.2.20", "192.0.2.20")])
        assert driver.update_subnet(moved).details == moved
        subnet = driver.get_subnet(moved.subnet_id)
        subnet.allocate(AnyAddressRequest())
        assert held(subnet) == ["192.0.2.10", "192.0.2.20"]

    def test_two_networks_use_one_cidr_without_meeting(self, driver: IPAMDriver) -> None:
        first, second = add_subnet(driver, "10.0.0.0/24"), add_subnet(driver, "10.0.0.0/24")
        for subnet in (first, second):
            subnet.allocate(SpecificAddressRequest("10.0.0.5"))
        first.deallocate("10.0.0.5")
        assert (held(first), held(second)) == ([], ["10.0.0.5"])

    def test_the_placeholder_of_prefix_delegation_never_clashes(self, driver: IPAMDriver) -> None:
        first, second = add_subnet(driver, "::/64"), add_subnet(driver, "::/64")
        assert {subnet.allocate(SpecificAddressRequest("::1")) for subnet in (first, second)} == {
            "::1"
        }
        delegated = dataclasses.replace(
            first.details, cidr="2001:db8:d::/64", allocation_pools=None
        )
        first = driver.update_subnet(delegated)
        first.deallocate("::1")
        first.allocate(SpecificAddressRequest("2001:db8:d::1"))
        assert held(first) == ["2001:db8:d::1"]

    def test_each_subnet_pool_has_one_instance(self, driver: IPAMDriver) -> None:
        pooled = with_pool(driver, "10.0.0.0/8")
        assert driver.get_instance(driver.context, pooled.pool) is pooled
        assert with_pool(driver, "10.0.0.0/8") is not pooled

    def test_a_subnet_pool_is_carved_up_and_given_back(self, driver: IPAMDriver) -> None:
        pooled = with_pool(driver, "10.8.0.0/24", "10.9.0.0/25")
        subnets = [_carve(pooled, 25) for _ in range(3)]
        assert {s.details.cidr for s in subnets} == {"10.8.0.0/25", "10.8.0.128/25", "10.9.0.0/25"}
        details = subnets[0].details
        assert pooled.pool is not None
        assert details.subnetpool_id == pooled.pool.id
        assert details.gateway_ip == str(details.network[1])
        assert details.pools == [(str(details.network[2]), str(details.network[-2]))]
        with pytest.raises(errors.PrefixUnavailable, match="/25"):
            _carve(pooled, 25)
        driver.remove_subnet(details.subnet_id)
        assert _carve(pooled, 25).details.cidr == details.cidr

    def test_carving_avoids_what_the_caller_knows_is_taken(self, driver: IPAMDriver) -> None:
        pooled = with_pool(driver, "2001:db8:8::/63")
        assert _carve(pooled, 64, taken=("2001:db8:8::/64",)).details.cidr == "2001:db8:8:1::/64"

    @pytest.mark.parametrize("cidr", ["10.10.0.0/24", "10.10.0.64/26", "10.11.0.0/24"])
    def test_a_specific_cidr_must_be_free_in_its_pool(self, driver: IPAMDriver, cidr: str) -> None:
        pooled = with_pool(driver, "10.10.0.0/16")
        add_subnet(pooled, "10.10.0.0/25")
        request = subnet_request(cidr)
        with pytest.raises(errors.PrefixUnavailable, match=cidr):
            pooled.allocate_subnet(request)
        assert driver.list_subnets(request.network_id) == []

    def test_carving_needs_a_subnet_pool(self, driver: IPAMDriver) -> None:
        with pytest.raises(errors.InvalidSubnetRequest):
            _carve(driver, 24)

    def test_concurrent_callers_get_different_prefixes(self, driver: IPAMDriver) -> None:
        pooled = with_pool(driver, "10.12.0.0/22")
        outcomes = at_once(*[lambda: _carve(pooled, 24).details.cidr] * 8)
        cidrs = sorted(outcome for outcome in outcomes if isinstance(outcome, str))
        assert cidrs == [f"10.12.{n}.0/24" for n in range(4)]
        assert sum(isinstance(outcome, errors.PrefixUnavailable) for outcome in outcomes) == 4
