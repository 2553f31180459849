"""Two clouds on the same servers, each with the default `deployment_id`."""

import contextlib

import pytest

from neutron_lsn.db import tables
from neutron_lsn.model.cloud_id import CloudId
from tests.support.database import empty
from tests.support.kea.world import KeaWorld
from tests.support.payloads import NET, port
from tools.lab.neutron.fake_neutron import PLUGIN
from tools.lab.waiting import eventually

OURS, LOCAL = CloudId("a"), CloudId("local-a")
CLONE = CloudId("b", is_clone=True)


@pytest.mark.parametrize(
    ("cloud_id", "stamp", "may_adopt", "is_unsure"),
    [
        (OURS, "a", True, False),
        (OURS, None, True, True),
        (OURS, "b", False, False),
        (OURS, "local-a", True, False),
        (LOCAL, "a", True, False),
        (LOCAL, "local-b", True, False),
        (CLONE, "a", False, False),
        (CLONE, None, False, False),
        (CLONE, "local-a", False, False),
    ],
)
def test_whose_a_stamp_is(cloud_id, stamp, may_adopt, is_unsure):
    assert (cloud_id.may_adopt(stamp), cloud_id.is_unsure(stamp)) == (may_adopt, is_unsure)


def test_a_second_cloud_touches_nothing_of_the_first_even_when_told_to_delete(make_cloud):
    production = make_cloud(1)
    staging = make_cloud(30, first=2, beside=production)
    staging.resync()
    assert staging.agent.orphans.held_back == set()
    assert staging.agent.backend.network_ids() == {"net-2"}
    production.resync()
    assert production.leases() == production.guests | staging.guests
    assert production.guests <= production.identities()


def test_an_unstamped_network_is_stamped_if_neutron_has_it_and_is_never_deleted_unasked(make_cloud):
    production = make_cloud(1)
    production.stop()
    production.remove_stamps()
    staging = make_cloud(30, first=2, beside=production)
    staging.resync()
    assert staging.agent.orphans.held_back == {"net-1"}
    assert production.guests <= production.leases() & production.identities()

    production.restart()
    assert None not in production.stamps()
    assert production.agent.cloud.id().value in production.stamps()
    staging.resync()
    assert staging.agent.orphans.held_back == set()
    assert production.leases() == production.guests | staging.guests


def test_an_unstamped_network_that_is_gone_is_deleted_when_asked(make_cloud):
    cloud = make_cloud(1, 30)
    cloud.stop()
    cloud.remove_stamps()
    cloud.delete("network", "net-1")
    cloud.restart().resync()
    assert cloud.leases() == cloud.guests
    assert cloud.agent.control.sync("net-1", may_delete=True) is None
    assert cloud.leases() == cloud.guests - {"10.0.1.10"}


def test_an_agent_that_has_lost_its_database_adopts_what_neutron_confirms(make_cloud):
    cloud = make_cloud(2)
    cloud.stop()
    empty(cloud.database, tables.cloud, tables.lsn_port, tables.lsn, tables.served_prefix)
    cloud.restart().put(port("A", "10.0.1.99", network_id="net-1", subnet_id="subnet-1"))
    assert cloud.stamps() == {cloud.agent.cloud.id().value}
    assert cloud.leases() == cloud.guests | {"10.0.1.99"}


def test_a_copy_with_a_new_id_leaves_the_networks_that_it_shares_with_the_original(make_cloud):
    cloud = make_cloud(2)
    stamps = cloud.stamps()
    cloud.stop()
    new = cloud.cloud_records.replace()
    if cloud.neutron.plugin:
        cloud.neutron.plugin = PLUGIN | {"cloud_id": "the-copy", "is_clone": new.is_clone}
    cloud.delete("port", "10.0.1.10")
    cloud.restart()
    assert stamps.copy().pop() in eventually(lambda: cloud.agent.status.waiting.get("net-1"))
    cloud.delete("network", "net-1")
    assert (cloud.leases(), cloud.identities(), cloud.stamps()) == (*[cloud.guests] * 2, stamps)


def test_a_server_on_a_new_database_is_another_cloud_until_the_old_one_is_back(make_cloud):
    cloud = make_cloud(1)
    if not (plugin := cloud.neutron.plugin):
        pytest.skip("without the plugin, the id is in the agent's database")
    networks, cloud.neutron.networks = cloud.neutron.networks, {}
    cloud.neutron.plugin = plugin | {"cloud_id": "empty"}
    cloud.resync()
    assert (cloud.leases(), cloud.identities()) == (cloud.guests, set())
    cloud.neutron.networks = networks
    cloud.agent.triggers.resync.fire()
    assert "restart the agent" in eventually(lambda: cloud.agent.status.waiting.get("net-1"))
    assert cloud.stamps() == {plugin["cloud_id"]}
    cloud.neutron.plugin = plugin
    cloud.resync()
    eventually(lambda: cloud.identities() == cloud.guests)


def test_an_agent_whose_plugin_is_late_or_removed_keeps_the_clouds_id(make_cloud):
    cloud = make_cloud(1)
    if isinstance(cloud, KeaWorld):
        pytest.skip("with Kea, the agent waits for the plugin")
    stamps, cloud.neutron.plugin = cloud.stamps(), None
    cloud.restart().resync()
    assert cloud.stamps() == stamps == {cloud.agent.cloud.id().value}


def test_a_passive_agent_withdraws_a_stale_identity_and_writes_nothing_else():
    with contextlib.closing(KeaWorld()) as cloud:
        cloud.add_network()
        cloud.put(port("A"))
        cloud.start()
        cloud.neutron.passive_hosts.add("lsn-1")
        cloud.neutron.agent_hosts[NET] = None
        cloud.start()
        cloud.delete("port", "A", NET)
        assert (cloud.identities(), cloud.leases()) == (set(), {"192.0.2.10"})
