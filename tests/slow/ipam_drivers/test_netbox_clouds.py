"""Several clouds, processes and projects in one real NetBox, all with default settings."""

import json

import pytest

from neutron_lsn.ipam_drivers import errors
from neutron_lsn.ipam_drivers.conformance.helpers import held, subnet_request, with_pool
from neutron_lsn.ipam_drivers.sync.subnet_sync import Sync
from neutron_lsn.model.cloud_id import CloudId
from tests.support.netbox.fixtures import (
    ANY,
    FrozenCloud,
    add_external,
    brief,
    company,
    make_driver,
    proxy,
    sync_cloud,
    token,
)

__all__ = ["company", "make_driver", "proxy", "token"]

KINDS = ("prefixes", "ip_ranges", "ip_addresses")


@pytest.fixture
def new_cloud(make_driver, company):
    def make(is_local=False, is_clone=False, **options):
        cloud_id = CloudId.generate(is_local=is_local, is_clone=is_clone)
        return make_driver(cloud_id=cloud_id, default_vrf=company.vrf.name, **options)

    return make


def id_of(driver):
    return driver.context.cloud_id().value


def stamps(records):
    return {record.custom_fields["neutron_cloud"] for record in records}


def everything(company):
    return [record for kind in KINDS for record in company.all(kind)]


def unstamp(records):
    """Make them as the last release wrote them."""
    for record in records:
        fields = {"neutron_cloud": None}
        if text := record.custom_fields.get("neutron_claim_default"):
            old = {key: json.loads(text)[key] for key in ("details", "allocated_at", "layout")}
            fields["neutron_claim_default"] = json.dumps(old)
        record.update({"custom_fields": fields})


class TestStamps:
    def test_every_record_has_the_clouds_id_beside_its_tag(self, netbox, new_cloud):
        cloud, ipam = new_cloud(), netbox.api.ipam
        subnet = with_pool(cloud, "10.1.0.0/16").allocate_subnet(subnet_request("10.1.0.0/24"))
        subnet.allocate(ANY)
        mark = {"cf_neutron_cloud": id_of(cloud), "tag": "neutron-lsn-default"}
        assert [getattr(ipam, kind).count(**mark) for kind in (*KINDS, "vrfs")] == [2, 1, 1, 1]

    @pytest.mark.parametrize("is_local", [False, True])
    def test_a_second_cloud_lists_and_deletes_nothing_of_the_first(
        self, new_cloud, company, is_local
    ):
        first, second = new_cloud(is_local), new_cloud(is_local)
        for cidr in ("192.0.2.0/24", "198.51.100.0/24"):
            add_external(first, cidr=cidr).allocate(ANY)
        company.all("prefixes")[0].delete()
        before = list(map(dict, everything(company)))
        result = sync_cloud(second, confirm_deletions=True, remove_leftovers=True)
        assert (result.mended, result.left, second.list_subnets()) == ([], [], [])
        assert list(map(dict, everything(company))) == before
        assert len(sync_cloud(first, confirm_deletions=True).mended) == 2
        assert company.contents() == []

    def test_two_clouds_with_one_deployment_id_share_a_prefix(self, new_cloud, company):
        first, second = new_cloud(), new_cloud()
        ours, theirs = add_external(first, 10, 20), add_external(second, 30, 40)
        assert [ours.allocate(ANY), theirs.allocate(ANY)] == ["192.0.2.10", "192.0.2.30"]
        assert [s.details for s in second.list_subnets()] == [theirs.details]
        with pytest.raises(errors.SubnetClash):
            add_external(second)
        first.remove_subnet(ours.details.subnet_id)
        assert company.contents() == ["192.0.2.0/24", "192.0.2.30-40/24", "192.0.2.30/24"]
        assert stamps(everything(company)) == {id_of(second)}
        second.remove_subnet(theirs.details.subnet_id)
        assert company.contents() == []

    def test_a_clone_with_a_new_id_keeps_away_from_the_same_subnet(self, new_cloud):
        original, clone = new_cloud(), new_cloud(is_clone=True)
        subnet = original.allocate_subnet(subnet_request())
        address = subnet.allocate(ANY)
        private = FrozenCloud(subnet.details, [address], external=False)
        assert brief(sync_cloud(clone, private).mended) == [("missing", None), ("missing", address)]
        clone.remove_subnet(subnet.details.subnet_id)
        assert held(subnet) == [address]

    def test_an_unstamped_subnet_is_stamped_if_neutron_has_it_and_else_waits(
        self, new_cloud, company
    ):
        writer, cloud = new_cloud(), new_cloud()
        cidrs = "192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24"
        known, *_ = subnets = [add_external(writer, cidr=cidr) for cidr in cidrs]
        address, *_ = [subnet.allocate(ANY) for subnet in subnets]
        company.all("prefixes")[2].delete()
        unstamp(everything(company))
        neutron, before = FrozenCloud(known.details, [address]), company.contents()

        result = sync_cloud(cloud, neutron)
        assert (result.mended, company.contents()) == ([], before)
        assert [d.action for d in result.left] == ["leave (see --confirm-deletions)"] * 2
        for record in everything(company):
            assert stamps([record]) == {id_of(cloud) if "192.0.2." in str(record) else None}

        assert sync_cloud(cloud, neutron, confirm_deletions=True).left == []
        assert company.contents() == ["192.0.2.0/24", "192.0.2.1-254/24", "192.0.2.1/24"]

    def test_the_server_stamps_a_subnet_as_it_allocates(self, new_cloud, company):
        subnet_id = add_external(new_cloud(), server_allocates=True).details.subnet_id
        unstamp(everything(company))
        server = new_cloud()
        server.get_subnet(subnet_id).allocate(ANY)
        assert new_cloud().list_subnets() == []
        assert [subnet.is_stamped for subnet in server.list_subnets()] == [True]

    def test_a_server_and_agents_with_local_ids_agree_and_then_write_nothing(
        self, netbox, new_cloud, company
    ):
        processes = agent, server, successor = new_cloud(True), new_cloud(), new_cloud(True)
        details = add_external(agent).details
        for number, process in enumerate(processes, 1):
            neutron = FrozenCloud(details, [f"192.0.2.{n + 1}" for n in range(number)])
            assert sync_cloud(process, neutron).left == []
        changes = netbox.api.core.object_changes.count()
        for process in processes:
            assert sync_cloud(process, neutron).mended == []
            assert [len(held(subnet)) for subnet in process.list_subnets()] == [3]
        assert netbox.api.core.object_changes.count() == changes
        assert stamps(everything(company)) == {id_of(server)}
        successor.remove_subnet(details.subnet_id)
        assert company.contents() == []


class TestWhereASubnetGoes:
    @pytest.fixture
    def server(self, company):
        company.add("prefixes", prefix="192.0.2.0/24", description="Servers")
        return company.add("ip_addresses", address="192.0.2.1/24", description="Database")

    def test_a_members_external_network_stays_out_and_an_older_one_is_listed(
        self, new_cloud, company, server
    ):
        cloud, before = new_cloud(), company.contents()
        new = FrozenCloud(subnet_request(), ["192.0.2.1"], external=True)
        assert sync_cloud(cloud, new).left == []
        assert not any(company.all("prefixes")[0].custom_fields.values())

        older = add_external(cloud)
        networks = new, FrozenCloud(older.details, [older.allocate(ANY)], external=True)
        [row] = sync_cloud(cloud, *networks).left
        assert (row.kind, row.subnet_id) == ("misplaced", older.details.subnet_id)
        assert company.vrf.name in row.detail
        assert sync_cloud(cloud, *networks, move_misplaced=True).left == []
        assert held(cloud.get_subnet(row.subnet_id)) == ["192.0.2.2"]
        assert (company.contents(), sync_cloud(cloud, *networks).left) == (before, [])
        assert add_external(cloud).allocate(ANY) == "192.0.2.2"

    def test_a_provider_network_passes_over_a_server_and_check_names_an_older_one(
        self, new_cloud, server
    ):
        cloud = new_cloud()
        older = cloud.allocate_subnet(subnet_request())
        assert older.allocate(ANY) == "192.0.2.1"
        assert "but" not in cloud.check()
        vlan = FrozenCloud(older.details, ["192.0.2.1"], is_provider=True)
        assert sync_cloud(cloud, vlan).mended == []
        named = cloud.check().partition(f"subnet {older.details.subnet_id} (192.0.2.0/24)")[2]
        assert "the prefix 192.0.2.0/24, and addresses that ports hold (192.0.2.1)" in named
        assert cloud.allocate_subnet(subnet_request(provider=True)).allocate(ANY) == "192.0.2.2"

    def test_a_second_vlan_with_one_cidr_is_refused_only_while_it_has_no_guests(
        self, new_cloud, company
    ):
        cloud = new_cloud()
        cloud.allocate_subnet(subnet_request(provider=True))
        with pytest.raises(errors.SubnetClash):
            cloud.allocate_subnet(subnet_request(provider=True, server_allocates=True))
        details = subnet_request()
        sync = Sync(cloud, FrozenCloud(details, ["192.0.2.9"], is_provider=True), 0)
        assert [d.action for d in sync.plan(details.network_id).left] == ["create"] * 2
        assert sync.repair(details.network_id).left == []
        assert company.all("ip_addresses") == []
