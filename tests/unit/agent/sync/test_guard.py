"""Deletions that no event has announced. Each guest's port has its address for an id."""

import copy
import math
import threading
import time

import pytest

from neutron_lsn.agent.reconcile.ipam_follower import IpamFollower
from neutron_lsn.agent.reconcile.reconciler import Reconciler
from neutron_lsn.agent.sync.net_sync import DriftCheck
from neutron_lsn.backend.errors import BackendUnreachable, RetryLater
from neutron_lsn.model.rules.deletions import needs_confirmation
from neutron_lsn.rpc.neutron import NeutronClient
from tests.support.payloads import mac, port
from tools.lab.waiting import eventually


def recorded(cloud):
    records = (r for subnet in cloud.driver.list_subnets() for r in subnet.list_addresses())
    return {r.ip_address for r in records if r.owner.device_owner != "network:dhcp"}


def lose(cloud, addresses):
    for address in addresses:
        cloud.delete("port", address, tell=False)


def empty_the_database(cloud):
    """Returns what restores it."""
    stores = cloud.neutron.networks, cloud.neutron.subnets, cloud.neutron.ports
    backup = copy.deepcopy(stores)
    for store in stores:
        store.clear()
    return lambda: [store.update(old) for store, old in zip(stores, backup, strict=True)]


def notice(cloud, how):
    cloud.resync() if how == "a resync" else cloud.restart()


def before_each_pass(monkeypatch, action):
    """`action` gets the network's id, before the pass looks at IPAM or the back end."""
    act = Reconciler._act

    def act_later(reconciler, view, *arguments):
        action(view.state.network_id)
        return act(reconciler, view, *arguments)

    monkeypatch.setattr(Reconciler, "_act", act_later)


def fail_if(condition):
    if condition:
        raise RetryLater("an outage")


def net_sync(cloud, network=None, *, confirm=False):
    def repair(network_id, host, *, may_delete):
        cloud.agent.control.sync(network_id, may_delete=may_delete)

    complaints, neutron = [], NeutronClient(cloud.neutron, "lsn-1")
    neutron.has_plugin = bool(cloud.neutron.plugin)
    check = DriftCheck(neutron, cloud.agent.inspector(), complaints.append, list)
    check.run(network, repair, confirm_deletions=confirm)
    return "\n".join(complaints)


@pytest.fixture(autouse=True)
def no_settling(monkeypatch):
    monkeypatch.setattr("neutron_lsn.agent.sync.net_sync._SETTLE_SECONDS", 0)


@pytest.mark.parametrize(
    ("doomed", "held", "is_held_back"),
    [
        (0, 0, False),
        (1, 1, True),
        (1, 2, False),
        (3, 3, True),
        (3, 4, False),
        (4, 15, True),
        (4, 16, False),
        (20, 100_000, False),
        (30, 100_000, True),
    ],
)
def test_a_few_may_go_and_never_all(doomed, held, is_held_back):
    assert needs_confirmation(doomed, held) is is_held_back


@pytest.mark.parametrize("how", ["a resync", "a restart"])
def test_on_an_empty_database_guests_keep_their_leases_and_lose_their_identities(
    make_cloud, how, caplog
):
    cloud = make_cloud(16, 16, 16)
    restore = empty_the_database(cloud)
    notice(cloud, how)
    assert (cloud.leases(), recorded(cloud), cloud.identities()) == (*[cloud.guests] * 2, set())
    assert "lacks 48 of our guests" in caplog.text
    assert cloud.agent.configurations()["unconfirmed_deletions"] == 3

    restore()
    cloud.resync()
    assert cloud.leases() == cloud.identities() == cloud.guests
    assert cloud.agent.configurations()["unconfirmed_deletions"] == 0


@pytest.mark.parametrize("how", ["a resync", "a restart"])
def test_on_an_old_database_newer_guests_keep_their_leases_until_an_operator_confirms(
    make_cloud, how
):
    cloud = make_cloud(*[12] * 4)
    newer = {address for address in cloud.guests if address.endswith(("18", "19", "20", "21"))}
    lose(cloud, newer)
    notice(cloud, how)
    assert cloud.leases() == recorded(cloud) == cloud.guests
    assert cloud.identities() == cloud.guests - newer

    assert "lacks 16 of our guests" in net_sync(cloud)
    assert cloud.leases() == cloud.guests
    assert net_sync(cloud, confirm=True) == ""
    assert cloud.leases() == recorded(cloud) == cloud.guests - newer
    assert cloud.agent.configurations()["unconfirmed_deletions"] == 0


def test_the_guests_of_a_subnet_that_neutron_lacks_keep_their_leases(make_cloud):
    cloud = make_cloud(8, 2)
    lose(cloud, (address for address in cloud.guests if address.startswith("10.0.1.")))
    cloud.delete("subnet", "subnet-1", tell=False)
    cloud.resync()
    assert cloud.leases() == recorded(cloud) == cloud.guests
    assert cloud.identities() == {"10.0.2.10", "10.0.2.11"}
    assert net_sync(cloud, confirm=True) == ""
    assert cloud.leases() == recorded(cloud) == {"10.0.2.10", "10.0.2.11"}


def test_a_new_port_is_served_at_an_address_or_with_a_mac_that_is_held_back(make_cloud):
    cloud, ids = make_cloud(6), {"network_id": "net-1", "subnet_id": "subnet-1"}
    lose(cloud, cloud.guests)
    cloud.resync()
    cloud.put(port("A", "10.0.1.10", **ids))
    cloud.put(port("B", "10.0.1.99", mac_address=mac("10.0.1.11"), **ids))
    cloud.resync()
    assert {"A", "B"} <= set(cloud.neutron.ready)
    assert cloud.leases() == cloud.guests - {"10.0.1.11"} | {"10.0.1.99"}
    assert cloud.identities() == {"10.0.1.10", "10.0.1.99"}


def test_what_is_held_back_stays_so_when_the_cloud_grows(make_cloud):
    cloud = make_cloud(2)
    lose(cloud, cloud.guests)
    cloud.resync()
    cloud.put(port("A", "10.0.1.99", network_id="net-1", subnet_id="subnet-1"))
    cloud.resync()
    assert cloud.leases() == cloud.guests | {"10.0.1.99"}


def test_a_few_lost_deletions_go_at_the_next_resync(make_cloud):
    cloud = make_cloud(8, 1, 0)
    lose(cloud, ["10.0.1.10"])
    for network_id in ("net-2", "net-3"):
        cloud.delete("network", network_id, tell=False)
    cloud.resync()
    assert cloud.leases() == recorded(cloud) == cloud.guests - {"10.0.1.10", "10.0.2.10"}
    assert cloud.agent.backend.network_ids() == {"net-1"}


def test_net_sync_deletes_a_few_unasked_and_judges_one_network_by_the_whole_cloud(make_cloud):
    cloud = make_cloud(1, 8)
    lose(cloud, ["10.0.1.10"])
    assert net_sync(cloud, "net-1") == ""
    assert cloud.leases() == cloud.guests - {"10.0.1.10"}


def test_any_number_of_announced_deletions_need_no_confirmation(make_cloud):
    cloud = make_cloud(25, 25)
    for address in sorted(cloud.guests)[:25]:
        cloud.delete("port", address, "net-1")
    cloud.delete("network", "net-2")
    assert cloud.leases() == recorded(cloud) == set()


def test_deletions_go_once_their_events_come_after_a_read_or_a_restart(make_cloud):
    cloud = make_cloud(25)
    lose(cloud, cloud.guests)
    cloud.restart()
    for address in cloud.guests:
        fixed_ips = [{"subnet_id": "subnet-1", "ip_address": address}]
        payload = {"port_id": address, "network_id": "net-1", "fixed_ips": fixed_ips}
        cloud.cast("port.delete.end", payload)
    assert cloud.leases() == recorded(cloud) == set()
    assert cloud.agent.configurations()["unconfirmed_deletions"] == 0


def test_a_confirmed_deletion_spares_a_network_that_exists(make_cloud):
    cloud = make_cloud(1)
    assert "waiting" not in (cloud.agent.control.sync("net-1", may_delete=True) or "")
    assert cloud.leases() == cloud.identities() == cloud.guests


def test_a_network_without_guests_goes_and_is_served_again_once_neutron_has_it_back(make_cloud):
    cloud = make_cloud(0)
    restore = empty_the_database(cloud)
    cloud.resync()
    assert cloud.agent.backend.network_ids() == set()
    restore()
    cloud.put(port("A", "10.0.1.99", network_id="net-1", subnet_id="subnet-1"))
    assert cloud.leases() == {"10.0.1.99"}


def test_a_guest_that_a_slow_pass_has_yet_to_write_counts(make_cloud, monkeypatch):
    cloud, has_begun, may_go_on = make_cloud(0), threading.Event(), threading.Event()
    follow = IpamFollower.follow

    def follow_slowly(*arguments):
        has_begun.set()
        assert may_go_on.wait(10)
        return follow(*arguments)

    monkeypatch.setattr(IpamFollower, "follow", follow_slowly)
    cloud.put(body := port("A", "10.0.1.99", network_id="net-1", subnet_id="subnet-1"), tell=False)
    cloud.agent.notifier.notify({}, {"port": body}, "port.create.end")
    assert has_begun.wait(10)
    empty_the_database(cloud)
    cloud.agent.orphans.run()
    may_go_on.set()
    cloud.idle()
    assert cloud.leases() == {"10.0.1.99"}


def test_net_sync_of_one_network_counts_what_the_others_lack(make_cloud):
    cloud = make_cloud(4, 4, 4)
    lose(cloud, (address for address in cloud.guests if address.endswith((".10", ".11"))))
    assert "lacks 6 of our guests" in net_sync(cloud, "net-1")
    assert cloud.leases() == recorded(cloud) == cloud.guests


@pytest.mark.parametrize("was_held_back", [False, True])
def test_a_subnets_announced_deletion_takes_guests_whose_events_were_lost(
    make_cloud, was_held_back
):
    cloud = make_cloud(8)
    lose(cloud, cloud.guests)
    if was_held_back:
        cloud.resync()
    cloud.delete("subnet", "subnet-1", "net-1")
    assert cloud.leases() == recorded(cloud) == set()


def test_the_search_for_orphans_does_not_wait_for_the_audit_of_a_network_that_is_gone(make_cloud):
    cloud = make_cloud(8, 1)
    cloud.delete("network", "net-2", tell=False)
    cloud.agent.cache.mark_all_stale()
    cloud.resync()
    assert cloud.leases() == cloud.guests - {"10.0.2.10"}


def test_the_guests_of_a_network_that_is_only_now_retried_count_too(make_cloud, monkeypatch):
    cloud, down = make_cloud(4, 8), {"net-2"}

    def fail_or_dawdle(network_id):
        fail_if(network_id in down)
        time.sleep(0.3 * (network_id == "net-2"))

    before_each_pass(monkeypatch, fail_or_dawdle)
    cloud.resync()
    lose(cloud, cloud.guests - {"10.0.1.10", "10.0.1.11"})
    down.clear()
    cloud.resync()
    cloud.settle()
    assert cloud.leases() == recorded(cloud) == cloud.guests


def test_a_lost_deletion_goes_once_its_network_waits_no_longer(make_cloud, monkeypatch):
    cloud, down = make_cloud(8), {"net-1"}
    before_each_pass(monkeypatch, lambda network_id: fail_if(network_id in down))
    lose(cloud, ["10.0.1.10"])
    cloud.resync()
    down.clear()
    eventually(lambda: cloud.leases() == cloud.guests - {"10.0.1.10"})


def test_a_lost_deletion_goes_though_the_pass_that_may_delete_it_fails(make_cloud, monkeypatch):
    cloud, failures = make_cloud(8), [True]
    state = cloud.agent.cache.get("net-1").state
    before_each_pass(
        monkeypatch, lambda _: fail_if(state.unannounced.released and failures and failures.pop())
    )
    lose(cloud, ["10.0.1.10"])
    cloud.resync()
    eventually(lambda: cloud.leases() == cloud.guests - {"10.0.1.10"})
    assert failures == []


def test_lost_deletions_go_though_the_back_end_fails_to_list_its_networks(make_cloud, monkeypatch):
    def fail():
        raise BackendUnreachable("an outage")

    cloud = make_cloud(8, 1)
    lose(cloud, ["10.0.1.10"])
    cloud.delete("network", "net-2", tell=False)
    with monkeypatch.context() as patch:
        patch.setattr(cloud.agent.backend, "network_ids", fail)
        cloud.resync()
        assert cloud.leases() == cloud.guests
    eventually(lambda: cloud.leases() == cloud.guests - {"10.0.1.10", "10.0.2.10"})


def test_no_orphan_is_judged_while_missed_heartbeats_fail_the_audits(make_cloud):
    cloud = make_cloud(12, 1)
    lose(cloud, sorted(cloud.guests)[:8])
    cloud.delete("network", "net-2", tell=False)
    cloud.agent.fence.renew(-math.inf)
    cloud.resync()
    cloud.agent.fence.renew(cloud.agent.fence.clock())
    eventually(lambda: cloud.agent.configurations()["unconfirmed_deletions"] == 2)
    cloud.settle()
    assert cloud.leases() == recorded(cloud) == cloud.guests
