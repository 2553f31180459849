"""What a driver with an outside store is told of a new subnet, and what a member is told back."""

import contextlib
import dataclasses

import pytest

from neutron_lsn.db import schema
from neutron_lsn.db.database import EngineDatabase
from neutron_lsn.db.member_subnet_records import MemberSubnetRecords
from neutron_lsn.db.neutron.offline_providers import OfflineProviders
from neutron_lsn.db.neutron.tables import NeutronTables
from neutron_lsn.ipam_drivers import errors
from neutron_lsn.ipam_drivers.sql.driver import NeutronIPAM
from neutron_lsn.ipam_drivers.sync import recording
from neutron_lsn.model.messages.fields import Fields
from neutron_lsn.model.messages.parsing import parse_subnet

CIDR = "192.0.2.0/24"


@pytest.fixture
def store(cloud, monkeypatch):
    """The driver. It notes its requests, and raises its `refusal`."""
    from neutron_lsn.plugin.ipam import adapter

    class Outside(NeutronIPAM):
        transactional, refusal, last = False, None, None

        def __init__(self, context, pool=None):
            super().__init__(dataclasses.replace(context, database=database), pool)

        def allocate_subnet(self, request):
            if Outside.refusal:
                raise Outside.refusal
            Outside.last = request
            return super().allocate_subnet(request)

    with contextlib.closing(EngineDatabase("sqlite://")) as database:
        schema.upgrade(database)
        monkeypatch.setitem(adapter._ready, "netbox", Outside)
        cloud.set(ipam_driver="netbox")
        yield Outside


def facts(store, caller, network_id, **fields):
    caller.add_subnet_to(network_id, CIDR, enable_dhcp=False, **fields)
    return store.last.external, store.last.provider


def grant(caller, network_id, action, target):
    entry = {"object_type": "network", "object_id": network_id, "target_tenant": target}
    return caller.try_create("rbac-policy", action=action, **entry)[0]


@pytest.mark.parametrize("action", ["access_as_external", "access_as_shared"])
def test_a_members_rbac_entry_counts_for_nothing(cloud, store, alice, bob, action):
    network_id = alice.create("network")["id"]
    assert grant(alice, network_id, action, bob.project) == 201
    assert grant(alice, network_id, action, "*") == 403
    assert facts(store, alice, network_id) == (False, False)
    network = NeutronTables(EngineDatabase(str(cloud.engine.url))).network(network_id)
    assert (network.external, network.is_external_for_all) == ("external" in action, False)


def test_an_administrators_networks_count(cloud, store):
    external = cloud.admin.create("network", **{"router:external": True})["id"]
    flat = {"provider:network_type": "flat", "provider:physical_network": "rack2"}
    assert facts(store, cloud.admin, external) == (True, False)
    assert facts(store, cloud.admin, cloud.admin.create("network", **flat)["id"]) == (False, True)
    assert facts(store, cloud.admin, cloud.add_vlan(shared=True)) == (False, True)
    assert facts(store, cloud.admin, cloud.add_vlan()) == (False, True)


def test_a_member_who_was_given_such_a_network_cannot_choose_a_company_prefix(cloud, store, alice):
    def given():
        return cloud.add_vlan(project=alice.project, **{"router:external": True})

    own_pool = alice.create("subnetpool", name="own", prefixes=[CIDR])["id"]
    shared_pool = cloud.admin.create("subnetpool", name="all", prefixes=[CIDR], shared=True)["id"]
    assert facts(store, alice, given()) == (False, False)
    assert facts(store, alice, given(), subnetpool_id=own_pool) == (False, False)
    assert facts(store, alice, given(), subnetpool_id=shared_pool) == (True, True)


def test_a_pool_that_a_member_has_shared_with_itself_counts_for_nothing(cloud, store, alice):
    pool_id = alice.create("subnetpool", name="own", prefixes=[CIDR])["id"]
    entry = {"object_type": "subnetpool", "object_id": pool_id, "target_tenant": alice.project}
    alice.create("rbac-policy", action="access_as_shared", **entry)
    network_id = cloud.add_vlan(project=alice.project)
    assert facts(store, alice, network_id, subnetpool_id=pool_id) == (False, False)


def test_a_driver_that_follows_is_told_which_prefixes_a_member_chose(cloud, alice):
    from neutron_lib import context

    from neutron_lsn.plugin.feed.network_source import NetworkSource

    network_id = cloud.add_vlan(project=alice.project, **{"router:external": True})
    chosen, given = (
        caller.add_subnet_to(network_id, cidr, enable_dhcp=False)["id"]
        for caller, cidr in ((alice, CIDR), (cloud.admin, "198.51.100.0/24"))
    )
    database = EngineDatabase(str(cloud.engine.url))
    snapshot = NeutronTables(database, OfflineProviders(database)).read_network(network_id)
    sent = NetworkSource(context.get_admin_context()).networks([network_id])[network_id]["subnets"]
    for subnets in (snapshot.subnets.values(), [parse_subnet(Fields(s, "subnet")) for s in sent]):
        requests = {s.id: recording.subnet_request(s, snapshot.network) for s in subnets}
        found = {key: (request.external, request.provider) for key, request in requests.items()}
        assert found == {chosen: (False, False), given: (True, True)}

    assert alice.send("DELETE", f"subnets/{chosen}")[0] == 204
    assert MemberSubnetRecords(database).on_networks([network_id]) == set()
    alice.add_subnet_to(network_id, CIDR, enable_dhcp=False)
    assert alice.send("DELETE", f"networks/{network_id}")[0] == 204
    assert MemberSubnetRecords(database).on_networks([network_id]) == set()


@pytest.mark.parametrize(
    ("refusal", "status"),
    [
        (errors.SubnetClash("new", "it overlaps 192.0.0.0/16"), 400),
        (errors.RecordRefused("it lies in 192.0.0.0/16"), 503),
    ],
)
def test_only_an_administrator_learns_what_is_in_the_way(cloud, store, alice, refusal, status):
    store.refusal = refusal
    for caller in (alice, cloud.admin):
        got, error = caller.try_subnet(caller.create("network")["id"], CIDR, enable_dhcp=False)
        assert (got, "192.0.0.0/16" in error["message"]) == (status, caller is cloud.admin)
        assert ("administrator" in error["message"]) == (caller is alice)


def test_a_command_tells_older_vlans_apart_without_ml2s_options(cloud):
    def add(vlan):
        place = {"provider:network_type": "vlan", "provider:physical_network": "rack1"}
        return cloud.admin.create("network", **place, **{"provider:segmentation_id": vlan})["id"]

    in_the_range, *outside = map(add, (3000, 100, 101))
    cloud.sql("DELETE FROM lsn_network_backend")
    providers = OfflineProviders(EngineDatabase(str(cloud.engine.url)))
    assert providers([in_the_range, *outside]) == set(outside)
