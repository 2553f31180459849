"""The driver in a real NetBox with the rules, history and surroundings that years bring."""

import dataclasses
import email.utils
import time

import pytest

from neutron_lsn.ipam_drivers import errors
from neutron_lsn.ipam_drivers.address_requests import (
    AnyAddressRequest,
    Owner,
    SpecificAddressRequest,
)
from neutron_lsn.ipam_drivers.conformance.helpers import add_subnet, held, new_id, with_pool
from neutron_lsn.ipam_drivers.labels import AddressLabels
from neutron_lsn.ipam_drivers.subnet_requests import SubnetPool
from tests.support.netbox.fixtures import (
    ANY,
    add_external,
    carve,
    company,
    driver,
    make_driver,
    proxy,
    shared,
    token,
)
from tools.lab.netbox.accounts import add_account, add_tenant, documented_permissions

__all__ = ["company", "driver", "make_driver", "proxy", "shared", "token"]

EVERY_KIND = ["ipam.ipaddress", "ipam.iprange", "ipam.prefix", "ipam.vrf"]


def live_a_life(driver, **fields):
    subnet = add_subnet(driver, gateway_ip="192.0.2.1", **fields)
    for request in (ANY, *map(SpecificAddressRequest, ("192.0.2.1", "192.0.2.9"))):
        subnet.set_owner(subnet.allocate(request), Owner("port"))
    assert held(subnet) == ["192.0.2.1", "192.0.2.2", "192.0.2.9"]
    return subnet


class TestRequiredFields:
    def test_a_default_is_enough(self, netbox, driver):
        live_a_life(driver)  # The process has seen NetBox without the field.
        with netbox.custom_field("site", EVERY_KIND, required=True, default="paris"):
            subnet = live_a_life(driver)
            assert driver.check().endswith("is ready for the cloud 'default'")
            found = netbox.api.ipam.ip_addresses.filter(cf_neutron_subnet=subnet.details.subnet_id)
            assert {record.custom_fields["site"] for record in found} == {"paris"}
        live_a_life(driver)

    def test_one_without_is_named_and_can_be_configured(self, netbox, make_driver, company):
        older = company.add("prefixes", prefix="192.0.2.0/24")
        tenant = add_tenant(netbox.api)
        choices = netbox.api.extras.custom_field_choice_sets.create(
            name=new_id(), extra_choices=[[each, each] for each in ("a b", "c", "d")]
        )
        to_a_tenant = {"type": "object", "related_object_type": "tenancy.tenant"}
        several = {"type": "multiselect", "choice_set": choices.id}
        with (
            netbox.custom_field("rack", EVERY_KIND, required=True, type="integer"),
            netbox.custom_field("payer", ["ipam.ipaddress"], required=True, **to_a_tenant),
            netbox.custom_field("uses", ["ipam.ipaddress"], **several),
        ):
            with pytest.raises(errors.IPAMRefused, match=r"payer on ipam/ip-a.* rack on ipam/vrfs"):
                make_driver().check()
            for values, complaint in [
                ("rack:four", r"\[netbox\] custom_fields: rack takes a whole number"),
                ("rack:4, uses:e", "would refuse the driver's ipam/ip-addresses.*uses"),
            ]:
                with pytest.raises(errors.IPAMRefused, match=complaint):
                    make_driver(custom_fields=f"payer:{tenant.id}, {values}").check()
            values = f"rack:4, payer:{tenant.id}, uses:a b; c, typo:1"
            driver = make_driver(custom_fields=values, default_vrf=company.vrf.name)
            assert driver.check().endswith("field 'typo': check [netbox] custom_fields")
            live_a_life(driver, external=True)
            fields = dict(company.address("192.0.2.2"))["custom_fields"]
            assert (fields["rack"], fields["payer"]["id"], len(fields["uses"])) == (4, tenant.id, 2)
            assert netbox.api.ipam.prefixes.get(older.id).custom_fields["rack"] == 4


class TestCheck:
    @pytest.mark.parametrize(
        ("model", "kind"),
        zip(EVERY_KIND, ["ip-addresses", "ip-ranges", "prefixes", "vrfs"], strict=True),
    )
    def test_it_finds_a_validator_that_stops_allocation(self, netbox, driver, model, kind):
        with netbox.configured(CUSTOM_VALIDATORS={model: [{"comments": {"required": True}}]}):
            with pytest.raises(errors.IPAMRefused, match=f"refuse the driver's ipam/{kind}.*comm"):
                driver.check()
            with pytest.raises(errors.IPAMRefused, match="comments"):
                live_a_life(driver)

    def test_a_rule_that_demands_tenants_stops_only_projects_without(self, netbox, driver):
        project, needs_one = new_id(), [{"tenant": {"required": True}}]
        add_tenant(netbox.api, project)
        rules = dict.fromkeys(("ipam.ipaddress", "ipam.prefix"), needs_one)
        with netbox.configured(CUSTOM_VALIDATORS=rules):
            assert driver.check().count("without a tenant: give each project one") == 2
            live_a_life(with_pool(driver, "192.0.0.0/16"), project_id=project)
            with pytest.raises(errors.IPAMRefused, match="tenant"):
                add_subnet(driver)

    def test_it_finds_a_default_that_must_be_unique(self, netbox, driver):
        with netbox.custom_field("serial", ["ipam.iprange"], unique=True) as field:
            field.update({"required": True, "default": "none"})
            with pytest.raises(errors.IPAMRefused, match=r"ip-ranges.*'serial' must have a unique"):
                driver.check()

    def test_it_finds_a_constrained_permission(self, netbox, make_driver):
        driver = make_driver(token=add_account(netbox.api, documented_permissions()))
        *_, newest = sorted(
            netbox.api.users.permissions.filter(name__iew="ipam.ipaddress"), key=lambda p: p.id
        )
        newest.update({"constraints": {"status": "reserved"}})
        with pytest.raises(errors.IPAMRefused, match=r"add ipam/ip-addresses.*permissions"):
            driver.check()

    def test_it_says_what_more_an_account_could_do(self, netbox, make_driver, company):
        kept = {k: v for k, v in documented_permissions().items() if v != ["view"]}
        options = {"vlan_groups": "hall:nowhere", "tenants": f"{new_id()}:nobody"}
        limited = make_driver(
            token=add_account(netbox.api, kept), default_vrf=company.vrf.name, **options
        )
        assert [part.rpartition(": ")[2] for part in limited.check().split("; but ")[1:]] == [
            "let the account view tenancy/contact-assignments",
            "let the account view tenancy/tenants",
            "let the account view ipam/vlans and ipam/vlan-groups",
        ]
        assert [part.split()[0] for part in make_driver(**options).check().split("; but ")[1:]] == [
            "'nobody'",
            "'nowhere'",
        ]
        tenant = add_tenant(netbox.api)
        company.add("prefixes", prefix="192.0.2.0/24", tenant=tenant.id)
        subnet_id = add_external(limited).details.subnet_id
        for _ in range(3):
            limited.get_subnet(subnet_id).allocate(AnyAddressRequest(owner=Owner("a", new_id())))
        assert [record.tenant.id for record in company.all("ip_addresses")] == [tenant.id] * 3

    def test_an_older_netbox_is_refused_before_any_write(self, driver, proxy):
        proxy.headers = {"API-Version": "4.6"}
        for call in (driver.check, driver.prepare, lambda: add_subnet(driver)):
            with pytest.raises(errors.IPAMRefused, match=r"upgrade it to 4\.7, from 4\.6"):
                call()
        assert {request.split()[0] for request in proxy.requests} == {"GET"}
        proxy.headers = {"API-Version": "4.10"}
        assert driver.list_subnets("none") == []


class TestASubnetPoolThatGrows:
    def grown(self, driver, *prefixes):
        return driver.get_instance(driver.context, SubnetPool(driver.pool.id, prefixes))

    def statuses(self, company):
        return {prefix.prefix: prefix.status.value for prefix in company.all("prefixes")}

    def test_the_containers_follow_it(self, shared, company):
        pooled = with_pool(shared, "10.50.0.0/24", "10.60.0.0/24", "10.70.0.0/24")
        add_external(pooled, cidr="10.50.0.0/26")
        pooled = self.grown(pooled, "10.50.0.0/23", "10.60.0.0/23")
        add_external(pooled, cidr="10.60.0.0/24")
        add_external(pooled, cidr="10.50.0.64/26")
        assert carve(pooled, 25).cidr == "10.50.0.128/25"
        assert self.statuses(company) == {
            **dict.fromkeys(("10.50.0.0/23", "10.60.0.0/23"), "container"),
            **dict.fromkeys(("10.50.0.0/26", "10.50.0.64/26", "10.50.0.128/25"), "active"),
            "10.60.0.0/24": "active",
        }

    def test_a_persons_container_for_its_old_prefix_is_not_taken(self, shared, company):
        company.add("prefixes", prefix="10.50.0.0/24", status="container")
        company.add("prefixes", prefix="10.50.1.0/25", status="container")
        pooled = with_pool(shared, "10.50.0.0/24")
        add_external(pooled, cidr="10.50.0.0/26")
        pooled = self.grown(pooled, "10.50.0.0/23")
        add_external(pooled, cidr="10.50.0.64/26")
        with pytest.raises(errors.PrefixUnavailable):
            add_external(pooled, cidr="10.50.1.0/26")
        assert self.statuses(company)["10.50.0.0/24"] == "container"


class TestARateLimit:
    @pytest.mark.parametrize("status", [429, 503])
    def test_its_pauses_are_kept(self, driver, proxy, status):
        subnet = add_subnet(driver)
        proxy.spoil((status, "1"), "POST", 3)
        start = time.monotonic()
        assert subnet.allocate(ANY) == "192.0.2.1"
        assert time.monotonic() - start > 3
        assert held(subnet) == ["192.0.2.1"]

    def test_one_that_outlasts_the_timeout_fails_at_once(self, driver, proxy):
        proxy.spoil((429, email.utils.formatdate(time.time() + 100, usegmt=True)))
        with pytest.raises(errors.IPAMUnreachable, match=r"429.*a pause of (9\d|100) s"):
            driver.list_subnets()
        assert len(proxy.requests) == 1


class TestFromFollowingToDeciding:
    OPTIONS = {"only_networks": "external"}  # noqa: RUF012

    @pytest.mark.parametrize("shares_the_database", [False, True])
    def test_placement_follows_the_servers_options(
        self, make_driver, company, proxy, shares_the_database
    ):
        agent = make_driver(default_vrf=company.vrf.name)
        public, private = add_external(agent).details, add_subnet(agent, "10.0.0.0/24").details
        address = agent.get_subnet(private.subnet_id).allocate(AnyAddressRequest(owner=Owner("a")))
        database = agent.context.database if shares_the_database else None
        server = make_driver(database, default_vrf=company.vrf.name, **self.OPTIONS)
        # Under another id, a subnet is ours only once Neutron names its network.
        assert bool(server.list_subnets()) == shares_the_database
        listed = [s.details for d in (public, private) for s in server.list_subnets(d.network_id)]
        assert (public in listed, private in listed) == (True, shares_the_database)
        if not shares_the_database:  # As ipam-sync would.
            server.allocate_subnet(private).allocate(SpecificAddressRequest(address))
        for details in (public, private):
            server.update_subnet(dataclasses.replace(details, server_allocates=True))

        leftovers = server.list_leftovers()
        assert (public in leftovers, private in leftovers) == (False, True)
        proxy.requests.clear()
        assert held(server.get_subnet(private.subnet_id)) == [address]
        assert proxy.requests == []
        for details in (public, private):
            server.remove_leftover(details.subnet_id)
        assert private not in server.list_leftovers()
        assert held(server.get_subnet(private.subnet_id)) == [address]
        assert company.contents() == ["192.0.2.0/24", "192.0.2.1-254/24"]

    def test_a_subnet_that_lsn_sql_keeps_stays_there(self, make_driver, company):
        agent = make_driver(only_networks=new_id())
        details = add_external(agent).details
        address = agent.get_subnet(details.subnet_id).allocate(ANY)
        server = make_driver(agent.context.database, default_vrf=company.vrf.name, **self.OPTIONS)
        server.update_subnet(dataclasses.replace(details, server_allocates=True))
        assert (held(server.get_subnet(details.subnet_id)), company.contents()) == ([address], [])


class TestTheReadBeforeAnAllocation:
    def requests_for(self, driver, subnet_id, proxy):
        proxy.requests.clear()
        labels = AddressLabels("port", "web", "fa:16:3e:00:00:0a")
        request = AnyAddressRequest(owner=Owner("port", "project"), labels=labels)
        driver.get_subnet(subnet_id).allocate(request)
        return [line.partition("/ipam/ip-ranges")[0] for line in proxy.requests]

    def test_it_goes_through_graphql_and_is_never_stale(self, netbox, shared, company, proxy):
        details = add_external(shared).details
        self.requests_for(shared, details.subnet_id, proxy)
        tenant = add_tenant(netbox.api)
        company.all("prefixes")[0].update({"tenant": tenant.id})
        assert self.requests_for(shared, details.subnet_id, proxy) == ["GET /graphql/", "POST /api"]
        assert company.address("192.0.2.2").tenant.id == tenant.id
        company.all("prefixes")[0].delete()
        with pytest.raises(errors.SubnetNotFound):
            shared.get_subnet(details.subnet_id)

    def test_a_tenant_is_looked_up_again_only_after_one_has_changed(
        self, netbox, shared, company, proxy, monkeypatch
    ):
        subnet_id, clock = add_external(shared).details.subnet_id, time.monotonic
        self.requests_for(shared, subnet_id, proxy)
        monkeypatch.setattr(time, "monotonic", lambda: clock() + 3600)
        assert len(self.requests_for(shared, subnet_id, proxy)) == 2
        tenant = add_tenant(netbox.api, "project")
        monkeypatch.setattr(time, "monotonic", lambda: clock() + 3610)
        assert len(self.requests_for(shared, subnet_id, proxy)) == 3
        assert company.address("192.0.2.3").tenant.id == tenant.id
        tenant.update({"custom_fields": {"neutron_projects": None}})

    def test_without_graphql_it_takes_one_request_all_the_same(self, netbox, make_driver, proxy):
        driver = make_driver(timeout=11)  # What a process remembers is kept by connection.
        subnet_id = add_subnet(driver).details.subnet_id
        with netbox.configured(GRAPHQL_ENABLED=False):
            rounds = [self.requests_for(driver, subnet_id, proxy) for _ in range(3)]
        assert rounds[1][0] == "GET /graphql/"
        assert rounds[2] == ["GET /api/ipam/prefixes/", "POST /api"]
