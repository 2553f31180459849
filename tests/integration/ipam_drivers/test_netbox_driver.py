"""The driver against a real NetBox, as the account that the manual describes."""

import contextlib
import dataclasses
import logging
import ssl
import time

import pytest
import trustme

from neutron_lsn.ipam_drivers import errors
from neutron_lsn.ipam_drivers.address_requests import (
    AnyAddressRequest,
    BulkAddressRequest,
    Eui64AddressRequest,
    Owner,
    SpecificAddressRequest,
)
from neutron_lsn.ipam_drivers.conformance import DriverConformance
from neutron_lsn.ipam_drivers.conformance.helpers import (
    add_subnet,
    at_once,
    held,
    new_id,
    subnet_request,
    with_pool,
)
from neutron_lsn.ipam_drivers.subnet_requests import AnySubnetRequest
from neutron_lsn.ipam_drivers.sync.recording import held_owners
from tests.support import payloads
from tests.support.agent.world import World
from tests.support.netbox.fixtures import (
    ANY,
    add_external,
    brief,
    carve,
    company,
    driver,
    make_driver,
    mend,
    proxy,
    shared,
    token,
)
from tests.support.netbox.proxy import Proxy
from tools.lab.netbox.accounts import add_account, documented_permissions

__all__ = ["company", "driver", "make_driver", "proxy", "shared", "token"]


class TestConformance(DriverConformance):
    pass


class TestPeoplesRecords:
    def test_a_persons_address_is_skipped_and_a_clash_with_it_is_reported(self, shared, company):
        theirs = dict(company.add("ip_addresses", address="192.0.2.100/32", status="reserved"))
        subnet = add_external(shared, 100, 101)
        assert subnet.allocate(AnyAddressRequest(owner=Owner("192.0.2.101"))) == "192.0.2.101"
        with pytest.raises(errors.PoolExhausted):
            subnet.allocate(ANY)
        with pytest.raises(errors.AddressTaken):
            subnet.allocate(SpecificAddressRequest("192.0.2.100"))
        assert subnet.count_used() == 2

        result = mend(shared, subnet.details, ["192.0.2.100", "192.0.2.101"])
        assert brief(result.left) == [("conflicting", "192.0.2.100")]
        subnet.deallocate("192.0.2.100")
        shared.remove_subnet(subnet.details.subnet_id)
        assert [dict(record) for record in company.all("ip_addresses")] == [theirs]

    def test_peoples_ranges_are_never_handed_out(self, shared, company):
        def add_range(first, last, **state):
            ends = {"start_address": f"192.0.2.{first}/24", "end_address": f"192.0.2.{last}/24"}
            return company.add("ip_ranges", **ends, **state)

        in_the_pool = add_range(11, 12, status="reserved")
        add_range(200, 201, status="reserved")
        add_range(210, 211, mark_populated=True)
        subnet = add_external(shared, 10, 13)
        assert subnet.bulk_allocate(BulkAddressRequest.of_any(2)) == ["192.0.2.10", "192.0.2.13"]
        assert subnet.count_used() == 4
        for host in (11, 200, 210):
            with pytest.raises(errors.AddressTaken):
                subnet.allocate(SpecificAddressRequest(f"192.0.2.{host}"))
        in_the_pool.delete()
        assert subnet.allocate(ANY) == "192.0.2.11"

    def test_a_subnet_pool_yields_no_prefix_that_is_taken(self, shared, company):
        company.add("prefixes", prefix="10.0.0.0/8")
        company.add("prefixes", prefix="10.1.0.128/25", status="reserved")
        before, pooled = company.contents(), with_pool(shared, "10.1.0.0/23")
        details = carve(pooled)
        assert details.cidr == "10.1.1.0/24"
        statuses = {p.prefix: p.status.value for p in company.all("prefixes")}
        assert (statuses["10.1.0.0/23"], statuses["10.1.1.0/24"]) == ("container", "active")
        with pytest.raises(errors.PrefixUnavailable):
            carve(pooled)
        with pytest.raises(errors.PrefixUnavailable):
            add_external(pooled, cidr="10.1.0.128/25")
        shared.remove_subnet(details.subnet_id)
        assert company.contents() == before

    def test_a_subnet_pool_of_everything_needs_no_container(self, shared, company):
        assert add_external(with_pool(shared, "0.0.0.0/0")).details.cidr == "192.0.2.0/24"

    def test_an_operators_prefix_is_adopted_and_left_as_it_was(self, shared, company):
        company.add("prefixes", prefix="192.0.2.0/24", description="Office")
        company.add("ip_addresses", address="192.0.2.1/24", description="Core router")
        before = company.contents()
        subnet = add_external(shared, gateway_ip="192.0.2.1")
        assert subnet.allocate(ANY) == "192.0.2.2"
        assert len(company.all("prefixes")) == 1
        shared.remove_subnet(subnet.details.subnet_id)
        [prefix] = company.all("prefixes")
        assert (prefix.description, prefix.tags) == ("Office", [])
        assert not any(prefix.custom_fields.values())
        assert company.contents() == before

    def test_records_say_whose_they_are_and_mark_the_gateway(self, shared, company):
        def seen():
            return {
                r.address: (r.status.value, r.description, r.custom_fields["neutron_gateway"])
                for r in company.all("ip_addresses")
            }

        subnet = add_external(shared, 10, 20, gateway_ip="192.0.2.1")
        subnet.allocate(AnyAddressRequest(owner=Owner("port", "project", "vm\0", "compute:nova")))
        [_, record] = company.all("ip_addresses")
        names = ("project", "network", "port", "device", "kind")
        assert [record.custom_fields[f"neutron_{name}"] for name in names] == (
            ["project", subnet.details.network_id, "port", "vm\ufffd", "compute:nova"]
        )
        assert [tag.slug for tag in record.tags] == ["neutron-lsn-default"]

        router = Owner(device_owner="network:router_interface")
        outcomes = at_once(
            *[lambda: subnet.allocate(SpecificAddressRequest("192.0.2.1", owner=router))] * 3
        )
        assert sorted(type(outcome).__name__ for outcome in outcomes) == [
            *["AddressTaken"] * 2,
            "str",
        ]
        assert seen()["192.0.2.1/24"] == ("active", "Router, the gateway", True)
        subnet.deallocate("192.0.2.1")
        assert seen()["192.0.2.1/24"] == ("reserved", "Gateway", True)
        shared.update_subnet(dataclasses.replace(subnet.details, gateway_ip="192.0.2.2"))
        assert seen() == {
            "192.0.2.2/24": ("reserved", "Gateway", True),
            "192.0.2.10/24": ("active", "Instance", None),
        }

    def test_what_a_person_breaks_is_mended(self, shared, company):
        subnet = add_external(shared, 10, 12)
        company.all("ip_ranges")[0].update({"start_address": "192.0.2.5/24"})
        assert subnet.allocate(ANY) == "192.0.2.10"
        company.all("ip_ranges")[0].delete()
        assert shared.get_subnet(subnet.details.subnet_id).allocate(ANY) == "192.0.2.11"
        company.all("prefixes")[0].delete()
        assert mend(shared, subnet.details, ["192.0.2.10"]).left == []
        assert held(subnet) == ["192.0.2.10"]
        assert len(company.contents()) == 3

    def test_two_clouds_share_a_prefix_and_keep_to_their_own(self, shared, make_driver, company):
        other = make_driver(default_vrf=company.vrf.name, deployment_id="other")
        ours = add_external(shared, 10, 20)
        theirs = other.allocate_subnet(ours.details)  # Even under the same id.
        assert [ours.allocate(ANY), theirs.allocate(ANY)] == ["192.0.2.10", "192.0.2.11"]
        ours.deallocate("192.0.2.11")
        shared.remove_subnet(ours.details.subnet_id)
        assert shared.list_strays().keys().isdisjoint([ours.details.subnet_id])
        theirs.allocate(ANY)
        assert held(theirs) == ["192.0.2.10", "192.0.2.11"]
        other.remove_subnet(ours.details.subnet_id)
        assert company.contents() == []

    def test_filters_that_match_everything_delete_nothing_else(self, shared, company, proxy):
        company.add("ip_addresses", address="192.0.2.50/24")
        add_external(shared, cidr="198.51.100.0/24").allocate(ANY)
        before = company.contents()
        subnet = add_external(shared, 10, 20)
        subnet.bulk_allocate(BulkAddressRequest.of_any(2))
        proxy.ignored_filters = ("cf_", "tag", "address")
        subnet.deallocate("192.0.2.10")
        subnet.deallocate("192.0.2.50")
        assert held(subnet) == ["192.0.2.11"]
        shared.remove_subnet(subnet.details.subnet_id)
        assert company.contents() == before


class TestRaces:
    def test_eight_workers_with_no_common_database_get_no_duplicate(self, make_driver, netbox):
        scope, pool = new_id(), with_pool(make_driver(), "10.2.0.0/21").pool

        def work(worker):
            request = AnySubnetRequest(subnet_id=new_id(), prefix_length=24, address_scope_id=scope)
            return worker.get_instance(worker.context, pool).allocate_subnet(request).details

        workers = [make_driver() for _ in range(8)]
        carved = at_once(*[lambda worker=worker: work(worker) for worker in workers])
        cidrs = [f"10.2.{n}.0/24" for n in range(8)]
        assert sorted(getattr(details, "cidr", str(details)) for details in carved) == cidrs
        [vrf] = netbox.api.ipam.vrfs.filter(name__ic=scope)
        in_netbox = sorted(p.prefix for p in netbox.api.ipam.prefixes.filter(vrf_id=vrf.id))
        assert in_netbox == ["10.2.0.0/21", *cidrs]

        subnets = [worker.get_subnet(carved[0].subnet_id) for worker in workers]
        taken = at_once(*[lambda s=s: s.allocate(ANY) for s in subnets])
        assert len(set(taken)) == len(held(subnets[0])) == 8

    def test_of_overlapping_subnets_in_one_vrf_one_wins(self, shared, company):
        cidrs = ["192.0.2.0/24", "192.0.2.0/24", "192.0.2.0/25"]
        outcomes = at_once(*[lambda c=c: add_external(shared, cidr=c) for c in cidrs])
        assert sum(isinstance(outcome, errors.SubnetClash) for outcome in outcomes) == 2
        assert len(company.all("prefixes")) == len(company.all("ip_ranges")) == 1

    def test_workers_that_import_one_subnet_share_one_prefix(self, make_driver, company):
        workers = [make_driver(default_vrf=company.vrf.name) for _ in range(4)]
        request = subnet_request(external=True, gateway_ip="192.0.2.1")
        taken = at_once(*[lambda w=w: w.allocate_subnet(request).allocate(ANY) for w in workers])
        assert sorted(map(str, taken)) == [f"192.0.2.{host}" for host in range(2, 6)]
        assert len(company.all("prefixes")) == 1

    def test_an_address_that_lands_after_the_removal_is_withdrawn(self, shared, company, proxy):
        subnet = add_external(shared, 10, 20)
        proxy.spoil(lambda: shared.remove_subnet(subnet.details.subnet_id), "POST ip-addresses", 1)
        with pytest.raises(errors.SubnetNotFound):
            subnet.allocate(SpecificAddressRequest("192.0.2.10"))
        assert company.contents() == []


class TestLostReplies:
    @pytest.mark.parametrize(
        ("request_", "lost", "address"),
        [
            (ANY, "POST available-ips", "192.0.2.10"),
            (SpecificAddressRequest("192.0.2.50"), "POST ip-addresses", "192.0.2.50"),
            (SpecificAddressRequest("192.0.2.1"), "PATCH ip-addresses", "192.0.2.1"),
        ],
    )
    def test_an_address_is_recorded_once(self, driver, proxy, request_, lost, address):
        subnet = add_subnet(
            driver, gateway_ip="192.0.2.1", allocation_pools=[("192.0.2.10", "192.0.2.11")]
        )
        proxy.spoil("lose the reply", lost, 1)
        assert subnet.allocate(request_) == address
        assert held(subnet) == [address]

    def test_the_last_address_of_a_pool_does_not_read_as_full(self, driver, proxy):
        subnet = add_subnet(driver, allocation_pools=[("192.0.2.10", "192.0.2.10")])
        proxy.spoil("lose the reply", "POST available-ips", 1)
        assert subnet.allocate(ANY) == "192.0.2.10"

    def test_a_subnet_is_made_once_and_removed_whole(self, driver, proxy, netbox):
        for kind in ("vrfs", "prefixes", "ip-ranges", "ip-addresses"):
            proxy.spoil("lose the reply", f"POST {kind}", 1)
        details = add_subnet(driver, gateway_ip="192.0.2.1").details
        [vrf] = netbox.api.ipam.vrfs.filter(name__ic=details.network_id)
        for kind in ("prefixes", "ip_ranges", "ip_addresses"):
            assert getattr(netbox.api.ipam, kind).count(vrf_id=vrf.id) == 1
            proxy.spoil("lose the reply", f"DELETE {kind.replace('_', '-')}", 1)
        driver.remove_subnet(details.subnet_id)
        assert netbox.api.ipam.vrfs.get(vrf.id) is None

    def test_what_an_outage_leaves_goes_with_the_next_sync(self, shared, company, proxy):
        subnet = add_external(shared, 10, 20)
        proxy.spoil("lose the reply", "POST")
        with pytest.raises(errors.IPAMUnreachable, match="NetBox cannot be reached"):
            subnet.allocate(ANY)
        half_made = subnet_request("198.51.100.0/24", external=True)
        with pytest.raises(errors.IPAMUnreachable):
            shared.allocate_subnet(half_made)
        proxy.mend()
        assert brief(mend(shared, subnet.details).mended) == [
            ("stale", f"192.0.2.{host}") for host in (10, 11, 12)
        ]
        gone = mend(shared, subnet.details, network_id=half_made.network_id)
        assert brief(gone.mended) == [("stale", None)]
        assert company.contents() == ["192.0.2.0/24", "192.0.2.10-20/24"]


class TestFailures:
    def test_an_outage_is_prompt_and_neither_full_nor_missing(self, driver, make_driver, proxy):
        subnet_id = add_subnet(driver).details.subnet_id
        impatient = make_driver(driver.context.database, timeout=1)
        proxy.spoil("hang")
        start = time.monotonic()
        with pytest.raises(errors.IPAMUnreachable, match="NetBox timed out: no reply in 1 s"):
            impatient.remove_subnet(subnet_id)
        assert time.monotonic() - start < 4
        proxy.mend()
        subnet = driver.get_subnet(subnet_id)
        assert subnet.allocate(ANY) == "192.0.2.1"
        proxy.spoil(503)
        with pytest.raises(errors.IPAMUnreachable, match=r"NetBox fails to .* 503"):
            subnet.allocate(ANY)

    def test_a_wrong_token_is_named_and_never_shown(self, make_driver, token, caplog):
        wrong = f"{token[:-4]}0000"
        with caplog.at_level(logging.DEBUG):
            make_driver().check()
            with pytest.raises(errors.IPAMRefused, match=r"NetBox.*403.*\[netbox\] token") as error:
                make_driver(token=wrong).get_subnet(new_id())
        assert "/api/ipam/prefixes" in caplog.text
        assert token.partition(".")[2][:20] not in f"{caplog.text} {error.getrepr(style='short')}"

    @pytest.mark.parametrize(
        ("kind", "action", "named"),
        [
            ("ipam.ipaddress", "add", "add ipam/ip-addresses"),
            ("ipam.iprange", "view", "view ipam/ip-ranges"),
        ],
    )
    def test_a_missing_permission_is_named(
        self, shared, make_driver, netbox, company, kind, action, named
    ):
        permissions = documented_permissions()
        permissions[kind].remove(action)
        limited = make_driver(
            token=add_account(netbox.api, permissions), default_vrf=company.vrf.name
        )
        subnet = limited.get_subnet(add_external(shared).details.subnet_id)
        request = subnet_request("198.51.100.0/24", gateway_ip="198.51.100.1", external=True)
        for call in (
            limited.check,
            lambda: subnet.allocate(ANY),
            lambda: limited.allocate_subnet(request),
        ):
            with pytest.raises(errors.IPAMRefused, match=f"NetBox refuses to {named}.*permissions"):
                call()
        assert company.contents() == ["192.0.2.0/24", "192.0.2.1-254/24"]

    def test_tls_is_verified_unless_told_otherwise(self, make_driver, netbox, tmp_path):
        authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        with Proxy(netbox.port, tls) as proxy:
            with pytest.raises(errors.IPAMRefused, match=r"TLS with NetBox.*ca_file"):
                make_driver(url=proxy.url).list_subnets("none")
            assert proxy.requests == []
            assert (
                make_driver(url=proxy.url, ca_file=tmp_path / "ca.pem").list_subnets("none") == []
            )
            with pytest.warns(Warning, match="Unverified"):
                assert make_driver(url=proxy.url, insecure=True).list_subnets("none") == []

    def test_check_changes_nothing(self, driver, netbox, proxy):
        add_subnet(driver).allocate(ANY)
        changes = netbox.api.core.object_changes.count()
        assert driver.check() == f"NetBox at {proxy.url} is ready for the cloud 'default'"
        assert driver.prepare() == []
        proxy.requests.clear()
        driver.ping()
        assert proxy.requests == ["GET /api/ipam/prefixes/"]
        assert netbox.api.core.object_changes.count() == changes > 0

    def test_a_wrong_set_up_is_named_with_its_remedy(self, make_driver, netbox, company, proxy):
        company.vrf.update({"enforce_unique": False})
        read_only = add_account(netbox.api, documented_permissions(), write_enabled=False)
        for options, message in [
            ({"deployment_id": "unprepared"}, "NetBox lacks .*db-sync"),
            ({"default_vrf": "nowhere"}, "0 VRFs named 'nowhere'.*default_vrf"),
            ({"default_vrf": company.vrf.name}, "turn on 'Enforce unique space'"),
            ({"token": read_only}, r"refuses to add.*\[netbox\] token"),
            ({"url": f"{proxy.url}/elsewhere"}, r"404.*\[netbox\] url"),
        ]:
            wrong = make_driver(**options)
            for call in (wrong.check, lambda wrong=wrong: add_external(wrong)):
                with pytest.raises(errors.IPAMRefused, match=message):
                    call()

    def test_a_global_table_that_accepts_duplicates_is_refused(self, driver, netbox):
        with netbox.configured(ENFORCE_GLOBAL_UNIQUE=False):
            for call in (driver.check, lambda: add_external(driver)):
                with pytest.raises(errors.IPAMRefused, match="turn on ENFORCE_GLOBAL_UNIQUE"):
                    call()
        assert netbox.api.ipam.ip_addresses.count(address="2001:db8::1") == 0


class TestOnlyWhereWanted:
    def test_the_choice_outlasts_the_options(self, make_driver, company, proxy):
        before = make_driver(only_networks="external", default_vrf=company.vrf.name)
        public, private = add_external(before).details, add_subnet(before, "10.0.0.0/24").details
        after = make_driver(before.context.database, only_networks=private.network_id)
        after.get_subnet(public.subnet_id).allocate(ANY)
        assert [record.address for record in company.all("ip_addresses")] == ["192.0.2.1/24"]
        proxy.requests.clear()
        after.get_subnet(private.subnet_id).allocate(ANY)
        assert proxy.requests == []

    def test_an_agent_with_its_own_database_leaves_the_servers_subnet_alone(
        self, make_driver, company
    ):
        options = {"only_networks": "external", "default_vrf": company.vrf.name}
        served = add_external(make_driver(**options), server_allocates=True).details
        late = dataclasses.replace(served, server_allocates=False, allocation_pools=[])
        assert make_driver(**options).allocate_subnet(late).details == served

    def test_the_placeholder_stays_out_until_a_prefix_is_delegated(self, shared, company, proxy):
        first, _ = (add_external(shared, cidr="::/64") for _ in range(2))
        first.allocate(SpecificAddressRequest("::1"))
        assert proxy.requests == []
        for cidr in ("2001:db8:d::/64", "2001:db8:e::/64", "::/64"):
            shared.update_subnet(
                dataclasses.replace(first.details, cidr=cidr, allocation_pools=None)
            )
            assert [p.prefix for p in company.all("prefixes")] == [cidr] * (cidr != "::/64")
        assert company.contents() == []


def test_an_agent_that_serves_lsns_reports_a_port_only_once_netbox_has_it(
    netbox, make_driver, proxy
):
    with contextlib.closing(World()) as world:
        world.driver = make_driver(world.database, deployment_id="lsns", token=netbox.least_token)
        world.driver.prepare()
        world.put(payloads.network(), payloads.subnet())
        world.start()
        proxy.spoil(502)
        world.put(payloads.port("A"))
        assert world.hosts() == {"192.0.2.10": payloads.mac("A")}
        assert "NetBox" in world.agent.status.waiting[payloads.NET]
        assert "A" not in world.neutron.ready
        proxy.mend()
        world.settle()
        assert (world.ipam(), "A" in world.neutron.ready) == ({"192.0.2.10": "A"}, True)
        world.delete("network", payloads.NET)
        assert world.driver.list_subnets() == []


class TestCost:
    def test_an_ordinary_allocation_takes_two_requests(self, driver, proxy):
        pools = [("192.0.2.2", "192.0.2.2"), ("192.0.2.10", "192.0.2.20")]
        v4, v6 = add_subnet(driver, allocation_pools=pools), add_subnet(driver, "2001:db8::/64")
        v4.bulk_allocate(BulkAddressRequest.of_any(2))
        for subnet, request in [
            (v4, ANY),
            (v4, SpecificAddressRequest("192.0.2.15")),
            (v6, ANY),
            (v6, Eui64AddressRequest("fa:16:3e:00:00:0a")),
        ]:
            proxy.requests.clear()
            driver.get_subnet(subnet.details.subnet_id).allocate(request)
            assert [line.split()[0] for line in proxy.requests] == ["GET", "POST"]

    def test_freeing_an_address_takes_five(self, driver, proxy):
        subnet = add_subnet(driver)
        address = subnet.allocate(ANY)
        proxy.requests.clear()
        driver.get_subnet(subnet.details.subnet_id).deallocate(address)
        assert [line.split()[0] for line in proxy.requests] == [*["GET"] * 4, "DELETE"]

    def test_a_cloud_that_predates_the_driver_is_recorded_once_over_many_pages(
        self, shared, proxy, netbox
    ):
        details = subnet_request(gateway_ip="192.0.2.1", external=True)
        addresses = [f"192.0.2.{host}" for host in range(1, netbox.PAGE + 6)]
        first = mend(shared, details, addresses)
        assert (len(first.mended), first.left) == (len(addresses) + 1, [])
        proxy.requests.clear()
        assert mend(shared, details, addresses).mended == []
        assert proxy.requests == ["GET /api/ipam/prefixes/", *["GET /api/ipam/ip-addresses/"] * 2]
        assert brief(mend(shared, details, addresses[:-1]).mended) == [("stale", addresses[-1])]
        owners = held_owners(shared.get_subnet(details.subnet_id))
        assert owners == {address: Owner(address) for address in addresses[:-1]}
