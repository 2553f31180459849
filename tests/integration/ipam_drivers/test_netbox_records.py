"""What a network team sees in a real NetBox, and what becomes of what it writes there."""

import dataclasses
import html
import uuid

import pytest

from neutron_lsn.ipam_drivers import errors
from neutron_lsn.ipam_drivers.address_requests import (
    AnyAddressRequest,
    BulkAddressRequest,
    Eui64AddressRequest,
    Owner,
    SpecificAddressRequest,
)
from neutron_lsn.ipam_drivers.conformance.helpers import at_once, held, new_id, subnet_request
from neutron_lsn.ipam_drivers.labels import AddressLabels, SubnetLabels
from neutron_lsn.ipam_drivers.sync.recording import held_owners
from neutron_lsn.ipam_drivers.sync.subnet_sync import Sync
from neutron_lsn.model.resources import FloatingIp, Vlan
from tests.support.netbox.fixtures import (
    FrozenCloud,
    add_external,
    as_typed,
    brief,
    company,
    make_driver,
    proxy,
    token,
)
from tools.lab.netbox.accounts import add_tenant

__all__ = ["company", "make_driver", "proxy", "token"]

MAC = "fa:16:3e:00:00:0a"


@pytest.fixture
def shared(make_driver, company):
    return make_driver(default_vrf=company.vrf.name, dns_domains="Cloud.Example.org.")


def new_project():
    return uuid.uuid4().hex


def for_port(address=None, project="", port_id="port", **labels):
    facts = {
        "owner": Owner(port_id, project, "vm", "compute:nova"),
        "labels": AddressLabels(port_id, **{"name": "web", "mac_address": MAC} | labels),
    }
    return SpecificAddressRequest(address, **facts) if address else AnyAddressRequest(**facts)


def tenant_of(record):
    return record.tenant and record.tenant.id


class TestLabels:
    def test_the_tenant_is_mapped_or_named_or_the_prefixs(self, netbox, make_driver, company):
        mapped, by_name, named, disputed, other = (new_project() for _ in range(5))
        first, second, above = (add_tenant(netbox.api) for _ in range(3))
        typed = f"{mapped}; {str(uuid.UUID(named)).upper()},\n{disputed} x{other}"
        naming = add_tenant(netbox.api, typed)
        add_tenant(netbox.api, disputed)
        company.add("prefixes", prefix="192.0.0.0/8", tenant=first.id)
        company.add("prefixes", prefix="192.0.0.0/16", tenant=above.id)
        tenants = f"{mapped}:{first.slug}, {by_name.upper()}:{second.name}"
        subnet = add_external(make_driver(default_vrf=company.vrf.name, tenants=tenants))
        for project in (mapped, by_name, named, disputed, other, ""):
            subnet.allocate(for_port(project=project, name=naming.slug))
        assert list(map(tenant_of, company.all("ip_addresses"))) == [
            tenant.id for tenant in (first, second, naming, above, above, above)
        ]

    def test_a_person_finds_a_port_by_what_they_know(self, netbox, shared, company):
        name, mac = f"db-{new_id()}", "fa:16:3e:12:34:56"
        subnet = add_external(shared)
        subnet.allocate(for_port(name=name, mac_address=mac, dns_name="DB.cloud.example.org."))
        [record] = company.all("ip_addresses")
        assert record.description == f"Instance: {name} ({mac})"
        assert record.dns_name == "db.cloud.example.org"
        addresses = netbox.api.ipam.ip_addresses
        for query in ({"q": name}, {"q": mac.upper()}, {"cf_neutron_port_name": name}):
            assert [found.id for found in addresses.filter(**query)] == [record.id]
        assert f"/ipam/ip-addresses/{record.id}/" in netbox.page("/search/", q=mac)

    def test_any_name_shows_as_plain_text(self, netbox, shared, company):
        subnet, markup = add_external(shared), "<b id=x>[a](http://127.0.0.1/) **c**</b>"
        for name in (markup, "é" * 255, "=1+1\r\n\x1b[2J\0\u202e"):
            subnet.allocate(for_port(name=name, dns_name=f"{name}.cloud.example.org"))
        subnet.set_subnet_labels(SubnetLabels(markup, "n" * 255))
        marked, long, formula = company.all("ip_addresses")
        assert long.description == f"Instance: {'é' * 79}… ({MAC})"
        assert long.custom_fields["neutron_port_name"] == "é" * 255
        assert formula.custom_fields["neutron_port_name"] == "'=1+1 [2J"
        assert {record.dns_name for record in (marked, long, formula)} == {""}
        for path in (f"ip-addresses/{marked.id}", f"prefixes/{company.all('prefixes')[0].id}"):
            page = netbox.page(f"/ipam/{path}/")
            assert html.escape(markup) in page
            assert "<b id=x>" not in page
            assert 'href="http://127.0.0.1/"' not in page

    def test_a_device_is_no_formula_in_an_export_and_reads_back_whole(self, shared, company):
        subnet, owner = add_external(shared), Owner("port", "", "=1+1", "'@a")
        address = subnet.allocate(AnyAddressRequest(owner=owner))
        fields = company.address(address).custom_fields
        assert (fields["neutron_device"], fields["neutron_kind"]) == ("'=1+1", "''@a")
        assert held_owners(subnet) == {address: owner}

    def test_a_rename_is_one_write_and_a_vlan_is_linked(self, netbox, make_driver, company):
        group = netbox.api.ipam.vlan_groups.create(name=f"Hall {new_id()}", slug=new_id())
        vlan = netbox.api.ipam.vlans.create(name="a", vid=120, group=group.id)
        netbox.api.ipam.vlans.create(name="in no group", vid=121)
        driver = make_driver(default_vrf=company.vrf.name, vlan_groups=f"hall:{group.name}")
        subnet = add_external(driver, gateway_ip="192.0.2.1")
        subnet.allocate(for_port())

        def label(*labels):
            before = netbox.api.core.object_changes.count()
            subnet.set_subnet_labels(SubnetLabels(*labels))
            [prefix] = company.all("prefixes")
            writes = netbox.api.core.object_changes.count() - before
            return prefix.description, prefix.vlan and prefix.vlan.id, writes

        linked = "Neutron subnet v4 of network web", vlan.id
        assert label("v4", "web", (Vlan("hall", 120), Vlan("other", 121))) == (*linked, 1)
        assert label("v4", "web", None) == (*linked, 0)
        assert label("v4", "www", (Vlan("hall", 121),)) == (
            ("Neutron subnet v4 of network www", None, 1)
        )

    def test_a_floating_ip_leads_to_its_own_ports_address(self, netbox, shared, company):
        project, port_id = new_project(), new_id()
        tenant, public = add_tenant(netbox.api, project), add_external(shared)
        for holder in (new_id(), port_id):  # Two private networks use one address.
            private = shared.allocate_subnet(subnet_request("10.0.0.0/24"))
            private.allocate(for_port("10.0.0.5", port_id=holder))
        owner = Owner("outer", "", "PENDING", "network:floatingip")
        address = public.allocate(AnyAddressRequest(owner=owner))

        def label(*inside):
            floating = FloatingIp("fip", "", address, project, *inside) if inside else None
            public.set_address_labels({address: AddressLabels("outer", "", MAC, "", floating)})
            record = company.address(address)
            assert (tenant_of(record), record.description) == (tenant.id, "Floating IP")
            assert record.custom_fields["neutron_project"] == project
            return record.nat_inside and record.nat_inside.custom_fields["neutron_port"]

        assert label(port_id, "10.0.0.5") == port_id
        public.set_owner(address, owner := dataclasses.replace(owner, device_id="fip"))
        assert (label(), held_owners(public)) == (port_id, {address: owner})
        assert label("", "") is None

    def test_labels_do_not_outlive_their_port(self, shared, company):
        subnet = add_external(shared, gateway_ip="192.0.2.1")
        first = for_port("192.0.2.1", dns_name="a.cloud.example.org")
        vacant = as_typed(company.address("192.0.2.1"))
        subnet.allocate(first)
        subnet.set_owner("192.0.2.1", Owner("next"))
        assert subnet.set_address_labels({"192.0.2.1": first.labels}) == 0
        record = company.address("192.0.2.1")
        assert (record.description, record.dns_name) == ("Port, the gateway", "")
        subnet.deallocate("192.0.2.1")
        assert as_typed(company.address("192.0.2.1")) == vacant

    @pytest.mark.parametrize("address", [None, "192.0.2.9"])
    def test_a_label_that_netbox_refuses_costs_only_itself(
        self, netbox, shared, company, address, caplog
    ):
        project = new_project()
        tenant, subnet = add_tenant(netbox.api, project), add_external(shared)
        request = for_port(address, project, dns_name="web.cloud.example.org")
        rules = {"ipam.ipaddress": [{"dns_name": {"prohibited": True}}]}
        with netbox.configured(CUSTOM_VALIDATORS=rules):
            address = subnet.allocate(request)
            renamed = dataclasses.replace(request.labels, name="www")
            assert subnet.set_address_labels({address: renamed}) == 1
            record = company.address(address)
            assert (tenant_of(record), record.dns_name) == (tenant.id, "")
            assert record.description == f"Instance: www ({MAC})"
            assert "is written without dns_name" in caplog.text
            record.delete()
            tenant.delete()  # The driver still remembers it.
            assert tenant_of(company.address(subnet.allocate(request))) is None

    def test_an_account_that_may_not_view_tenants_removes_none(
        self, netbox, shared, make_driver, company, proxy
    ):
        project = new_project()
        tenant, request = add_tenant(netbox.api, project), for_port(project=project)
        subnet = add_external(shared, project_id=project)
        address = subnet.allocate(request)
        proxy.spoil(403, "tenants")
        subnet = make_driver(timeout=12).get_subnet(subnet.details.subnet_id)
        assert not subnet.set_subnet_labels(SubnetLabels())
        assert subnet.set_address_labels({address: request.labels}) == 0
        assert tenant_of(company.address(address)) == tenant.id

    def test_the_vacant_gateway_follows_the_prefixs_tenant(self, netbox, shared, company):
        subnet, tenant = add_external(shared, gateway_ip="192.0.2.1"), add_tenant(netbox.api)
        company.all("prefixes")[0].update({"tenant": tenant.id})
        subnet.set_subnet_labels(SubnetLabels())
        assert tenant_of(company.address("192.0.2.1")) == tenant.id

    def test_an_outage_of_the_tenants_alone_fails_nothing(self, shared, proxy):
        proxy.spoil(500, "tenants")
        subnet = add_external(shared, project_id=new_project(), gateway_ip="192.0.2.1")
        assert subnet.allocate(for_port(project=new_project())) == "192.0.2.2"


class TestPeoplesEdits:
    def test_they_stay_on_an_address_until_the_field_is_emptied(self, netbox, shared, company):
        project = new_project()
        ours, theirs = add_tenant(netbox.api, project), add_tenant(netbox.api)
        subnet, request = add_external(shared), for_port(dns_name="web.cloud.example.org")
        address = subnet.allocate(request)
        typed = {"description": "Instance", "dns_name": "a.example.com", "comments": "Ticket 7"}
        company.address(address).update(typed | {"tenant": theirs.id, "status": "deprecated"})
        subnet.set_owner(address, Owner("port", project, "router", "network:router_interface"))
        later = {address: dataclasses.replace(request.labels, name="www")}
        subnet.set_address_labels(later)
        record = company.address(address)
        assert {name: getattr(record, name) for name in typed} == typed
        assert (tenant_of(record), record.status.value) == (theirs.id, "deprecated")
        assert record.custom_fields["neutron_port_name"] == "www"

        record.update({"description": "", "tenant": None})
        subnet.set_address_labels(later)
        record = company.address(address)
        assert (record.description, tenant_of(record)) == (f"Router: www ({MAC})", ours.id)
        assert subnet.set_address_labels(later) == 0

    def test_they_stay_on_the_gateway_and_the_prefix(self, shared, company):
        subnet = add_external(shared, gateway_ip="192.0.2.1")
        records = [company.address("192.0.2.1"), *company.all("prefixes")]
        for record in records:
            record.update({"description": "Mine"})
        subnet.allocate(for_port("192.0.2.1"))
        subnet.deallocate("192.0.2.1")
        subnet.set_subnet_labels(SubnetLabels("v4", "web"))
        shared.update_subnet(dataclasses.replace(subnet.details, allocation_pools=[]))
        gateway, [prefix] = company.address("192.0.2.1"), company.all("prefixes")
        assert (gateway.description, prefix.description) == ("Mine", "Mine")
        assert prefix.custom_fields["neutron_network_name"] == "web"

    def test_a_shared_prefix_is_labelled_by_one_cloud_and_ends_as_it_began(
        self, netbox, shared, make_driver, company
    ):
        project = new_project()
        tenant = add_tenant(netbox.api, project)
        before = as_typed(company.add("prefixes", prefix="192.0.2.0/24", description="Office"))
        other = make_driver(default_vrf=company.vrf.name, deployment_id="other")
        ours, theirs = (add_external(each, project_id=project) for each in (shared, other))
        assert ours.set_subnet_labels(SubnetLabels("ours", "web"))
        assert not theirs.set_subnet_labels(SubnetLabels("theirs", "web"))
        [prefix] = company.all("prefixes")
        assert (prefix.description, tenant_of(prefix)) == ("Office", tenant.id)
        assert prefix.custom_fields["neutron_subnet_name"] == "ours"
        other.remove_subnet(theirs.details.subnet_id)
        shared.remove_subnet(ours.details.subnet_id)
        assert list(map(as_typed, company.all("prefixes"))) == [before]


class TestReservations:
    PROJECT = new_project()

    def reserve(self, company, address="192.0.2.10/32", **fields):
        mark = {"neutron_reserved_for": f" {self.PROJECT.upper()}"}
        fields = {"status": "reserved", "description": "For the mail server"} | fields
        return company.add("ip_addresses", address=address, custom_fields=mark, **fields)

    def test_a_port_redeems_one_and_gives_it_back(self, netbox, shared, company):
        add_tenant(netbox.api, self.PROJECT)
        theirs = add_tenant(netbox.api)
        before = as_typed(self.reserve(company, tenant=theirs.id, comments="Ticket 7"))
        subnet = add_external(shared, 10, 20)
        request = for_port("192.0.2.10", self.PROJECT, dns_name="mail.cloud.example.org")
        for give_back in (
            lambda: subnet.deallocate("192.0.2.10"),
            lambda: shared.remove_subnet(subnet.details.subnet_id),
        ):
            assert subnet.allocate(request) == "192.0.2.10"
            record = company.address("192.0.2.10")
            assert (record.description, tenant_of(record)) == ("For the mail server", theirs.id)
            assert (record.status.value, record.dns_name) == ("active", "mail.cloud.example.org")
            assert held_owners(subnet) == {"192.0.2.10": request.owner}
            give_back()
            assert as_typed(company.address("192.0.2.10")) == before

    def test_nobody_else_gets_it_and_the_record_is_named(self, shared, company):
        record = self.reserve(company)
        slaac = self.reserve(company, "2001:db8::f816:3eff:fe00:a/64")
        company.add("ip_addresses", address="192.0.2.12/24", status="reserved")
        before = list(map(as_typed, company.all("ip_addresses")))
        subnet, v6 = add_external(shared, 10, 11), add_external(shared, cidr="2001:db8::/64")
        for project in (new_project(), "", self.PROJECT[:8]):
            with pytest.raises(errors.AddressTaken, match=f"#{record.id} .*For the mail server"):
                subnet.allocate(for_port("192.0.2.10", project, name=self.PROJECT))
        with pytest.raises(errors.AddressTaken, match=f"#{slaac.id} "):
            v6.allocate(Eui64AddressRequest(MAC, owner=Owner("port", self.PROJECT)))
        both = (for_port(f"192.0.2.{host}", self.PROJECT) for host in (10, 12))
        with pytest.raises(errors.AddressTaken, match=r"192\.0\.2\.12"):
            subnet.bulk_allocate(BulkAddressRequest(tuple(both)))
        assert list(map(as_typed, company.all("ip_addresses"))) == before
        assert subnet.allocate(for_port(project=self.PROJECT)) == "192.0.2.11"

    def test_one_of_several_ports_wins_even_inside_a_reserved_range(self, shared, company, proxy):
        ends = {"start_address": "192.0.2.10/24", "end_address": "192.0.2.19/24"}
        closed = company.add("ip_ranges", status="reserved", **ends)
        self.reserve(company)
        subnet = add_external(shared)
        proxy.spoil("lose the reply", "PATCH ip-addresses", 1)
        requests = [for_port("192.0.2.10", self.PROJECT, port_id) for port_id in "abc"]
        outcomes = at_once(*[lambda r=r: subnet.allocate(r) for r in requests])
        assert held_owners(subnet) == {"192.0.2.10": requests[outcomes.index("192.0.2.10")].owner}
        assert sum(isinstance(outcome, errors.AddressTaken) for outcome in outcomes) == 2
        with pytest.raises(errors.AddressTaken, match=f"IP range #{closed.id} "):
            subnet.allocate(for_port("192.0.2.11", self.PROJECT))

    @pytest.mark.parametrize("server_allocates", [False, True])
    def test_it_does_not_pass_to_another_projects_port(self, shared, company, server_allocates):
        self.reserve(company)
        subnet = add_external(shared, server_allocates=server_allocates)
        subnet.allocate(for_port("192.0.2.10", self.PROJECT))
        subnet.set_owner("192.0.2.10", heir := Owner("heir", self.PROJECT))
        with pytest.raises(errors.AddressNotAllocated):
            subnet.set_owner("192.0.2.10", Owner("stranger", new_project()))
        assert held_owners(subnet) == ({"192.0.2.10": heir} if server_allocates else {})

    def test_an_address_in_use_can_be_reserved_for_later(self, shared, company):
        subnet = add_external(shared)
        address = subnet.allocate(for_port(project=self.PROJECT))
        company.address(address).update({"custom_fields": {"neutron_reserved_for": self.PROJECT}})
        subnet.deallocate(address)
        record = company.address(address)
        assert (record.status.value, record.description, record.tags) == ("reserved", "", [])
        assert subnet.allocate(for_port(address, self.PROJECT)) == address

    def test_one_on_a_record_of_ours_binds_other_projects_too(self, shared, company):
        subnet = add_external(shared, gateway_ip="192.0.2.1")
        address = subnet.allocate(for_port(project=self.PROJECT))
        for record in company.all("ip_addresses"):
            record.update({"custom_fields": {"neutron_reserved_for": self.PROJECT}})
        with pytest.raises(errors.AddressNotAllocated):
            subnet.set_owner(address, Owner("stranger", new_project()))
        for each in (address, "192.0.2.1"):
            with pytest.raises(errors.AddressTaken):
                subnet.allocate(for_port(each, new_project()))
            assert subnet.allocate(for_port(each, self.PROJECT)) == each

    def test_a_floating_ip_stops_leading_to_one_that_is_given_back(self, shared, company):
        self.reserve(company)
        subnet = add_external(shared, 20, 30)
        subnet.allocate(for_port("192.0.2.10", self.PROJECT))
        outer = subnet.allocate(for_port(port_id="outer"))
        floating = FloatingIp("fip", "", outer, self.PROJECT, "port", "192.0.2.10")
        subnet.set_address_labels({outer: AddressLabels("outer", floating_ip=floating)})
        assert company.address(outer).nat_inside.address == "192.0.2.10/32"
        subnet.deallocate("192.0.2.10")
        assert company.address(outer).nat_inside is None


def actions(*lists):
    return {
        (d.ip_address or "subnet").removeprefix("192.0.2."): d.action.value
        for ds in lists
        for d in ds
    }


class TestAFirstSync:
    @pytest.fixture
    def details(self, company):
        company.add("prefixes", prefix="192.0.2.0/24")
        company.add("ip_addresses", address="192.0.2.1/24", description="Router")
        company.add("ip_addresses", address="192.0.2.10/32", description="web", status="dhcp")
        reserved = {"neutron_reserved_for": new_project()}
        company.add("ip_addresses", address="192.0.2.11/24", custom_fields=reserved)
        company.add("ip_addresses", address="192.0.2.12/24", tags=[{"slug": "neutron-lsn-other"}])
        company.add("ip_addresses", address="192.0.2.99/24", description="Printer")
        ends = {"start_address": "192.0.2.13/24", "end_address": "192.0.2.14/24"}
        company.add("ip_ranges", mark_populated=True, **ends)
        return subnet_request(external=True, gateway_ip="192.0.2.1")

    def sync(self, driver, details, hosts=(1, 10, 11, 12, 13, 20), **options):
        return Sync(driver, FrozenCloud(details, [f"192.0.2.{h}" for h in hosts]), 0, **options)

    @pytest.mark.parametrize(("adopt", "verb"), [(True, "adopt"), (False, "leave (see --adopt)")])
    def test_a_dry_run_foretells_it(self, netbox, shared, details, adopt, verb):
        changes = netbox.api.core.object_changes.count()
        plan = self.sync(shared, details, adopt=adopt).plan(details.network_id)
        assert netbox.api.core.object_changes.count() == changes
        assert actions(plan.left, plan.foreign) == {
            "subnet": "adopt",
            "1": verb,
            "10": verb,
            "20": "create",
            **dict.fromkeys(("11", "12", "13", "99", "13-192.0.2.14"), "leave"),
        }
        [clash] = (d for d in plan.left if d.ip_address == "192.0.2.10")
        assert "(dhcp, 'web'); Neutron has (port 192.0.2.10)" in clash.detail
        done = self.sync(shared, details, adopt=adopt).repair(details.network_id)
        assert actions(done.mended, done.left, done.foreign) == actions(plan.left, plan.foreign)
        assert held(shared.get_subnet(details.subnet_id)) == [
            f"192.0.2.{host}" for host in ((1, 10, 20) if adopt else (20,))
        ]

    def test_an_adopted_record_is_never_deleted(self, shared, company, details):
        before = list(map(as_typed, company.all("ip_addresses")))
        self.sync(shared, details, (1, 10), adopt=True).repair(details.network_id)
        subnet = shared.get_subnet(details.subnet_id)
        subnet.set_address_labels({"192.0.2.1": AddressLabels("192.0.2.1", "gw", MAC)})
        assert company.address("192.0.2.1").description == "Router"
        assert subnet.list_unused_adopted() == []

        gone = self.sync(shared, details, ()).repair(details.network_id)
        assert brief(gone.mended) == [("stale", "192.0.2.1"), ("stale", "192.0.2.10")]
        assert (held(subnet), subnet.list_unused_adopted()) == ([], ["192.0.2.1", "192.0.2.10"])
        for address in subnet.list_unused_adopted():
            with pytest.raises(errors.AddressTaken):
                subnet.allocate(SpecificAddressRequest(address))
        assert self.sync(shared, details, (10,), adopt=True).repair(details.network_id).left == []

        company.all("prefixes")[0].delete()
        assert shared.list_strays()[details.subnet_id] == ["192.0.2.1", "192.0.2.10"]
        shared.remove_strays(details.subnet_id)
        assert list(map(as_typed, company.all("ip_addresses"))) == before

    def test_a_record_that_breaks_a_later_rule_holds_up_no_other(
        self, netbox, shared, details, caplog
    ):
        rules = {"ipam.ipaddress": [{"description": {"neq": "Router"}}]}
        with netbox.configured(CUSTOM_VALIDATORS=rules):
            done = self.sync(shared, details, (1, 10, 20), adopt=True).repair(details.network_id)
        assert actions(done.mended) == {"subnet": "adopt", "10": "adopt", "20": "create"}
        assert actions(done.left) == {"1": "leave"}
        assert "'Router') stays as it is: NetBox refuses" in caplog.text

    @pytest.mark.parametrize("adopt", [False, True])
    def test_an_adopted_record_goes_to_a_later_port_only_if_asked(self, shared, details, adopt):
        self.sync(shared, details, ()).repair(details.network_id)
        earlier = SpecificAddressRequest("192.0.2.10", owner=Owner("earlier"))
        subnet = shared.get_subnet(details.subnet_id)
        assert subnet.adopt_addresses([earlier]) == ["192.0.2.10"]
        plan = self.sync(shared, details, (10,), adopt=adopt).plan(details.network_id)
        done = self.sync(shared, details, (10,), adopt=adopt).repair(details.network_id)
        assert [d.action for d in done.mended + done.left] == [d.action for d in plan.left]
        assert held_owners(subnet)["192.0.2.10"].port_id == ("192.0.2.10" if adopt else "earlier")

    def test_a_dry_run_foretells_that_subnets_clash(self, shared, company):
        add_external(shared, cidr="198.51.100.0/24")
        cidrs = "192.0.2.0/24", "192.0.2.0/25", "198.51.100.0/25"
        subnets = [subnet_request(cidr, external=True) for cidr in cidrs]
        clouds = {each.network_id: FrozenCloud(each, ()) for each in subnets}

        class Cloud:
            def read_network(self, network_id):
                return clouds[network_id].read_network(network_id)

        planning, mending = (Sync(shared, Cloud(), 0) for _ in range(2))
        plan = [d.action.value for key in clouds for d in planning.plan(key).left]
        results = [mending.repair(key) for key in clouds]
        assert plan == [d.action.value for r in results for d in r.mended + r.left]
        assert plan == ["create", "leave", "leave"]
