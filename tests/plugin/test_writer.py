"""Of the agents that share Kea servers, the one that holds the stored row is the writer."""

import time

import pytest

from neutron_lsn.db.side_records import SideRecords


@pytest.fixture
def agent_ids(cloud):
    return {host: cloud.add_kea_agent(host) for host in ("kea-2", "kea-1")}


def disable(cloud, agent_id):
    assert cloud.admin.try_update("agent", agent_id, admin_state_up=False)[0] == 200


def test_the_holder_gets_every_network(cloud, agent_ids):
    first, second = cloud.add_vlan(), cloud.add_vlan()
    assert cloud.hosts(first) + cloud.hosts(second) == ["kea-2", "kea-2"]
    assert (cloud.hold_writer("kea-1"), cloud.hold_writer("kea-2")) == (False, True)
    cloud.admin.send("DELETE", f"agents/{agent_ids['kea-2']}/dhcp-networks/{first}")
    by_hand = f"agents/{agent_ids['kea-1']}/dhcp-networks"
    status, error = cloud.admin.send("POST", by_hand, {"network_id": first})
    assert (status, "passive" in error["message"]) == (409, True)


def test_an_agent_that_returns_is_not_a_second_writer(cloud, agent_ids):
    old = [cloud.add_vlan(), cloud.add_vlan()]
    cloud.kill("kea-2")
    assert cloud.hold_writer("kea-1")
    new = cloud.add_vlan()
    cloud.add_kea_agent("kea-2")
    assert (cloud.hold_writer("kea-2"), cloud.hold_writer("kea-1")) == (False, True)
    cloud.call("claim_networks", host="kea-2")
    assert [cloud.hosts(each) for each in (*old, new, cloud.add_vlan())] == [["kea-1"]] * 4


def test_a_new_holder_gets_a_dead_agents_networks_before_neutrons_failover(cloud, agent_ids):
    network_id = cloud.add_vlan()
    cloud.kill("kea-2")
    assert cloud.hold_writer("kea-1")
    cloud.call("claim_networks", host="kea-1")
    assert cloud.hosts(network_id) == ["kea-1"]


def test_a_row_that_was_never_held_goes_to_the_agent_that_has_the_networks(cloud, agent_ids):
    cloud.add_vlan()
    cloud.sql("DELETE FROM lsn_writer")
    assert (cloud.hold_writer("kea-1"), cloud.hold_writer("kea-2")) == (False, True)


def test_a_holder_that_stops_renewing_loses_the_row_though_neutron_thinks_it_alive(
    cloud, agent_ids
):
    cloud.add_vlan()
    cloud.sql("UPDATE lsn_writer SET held_until = 0")
    assert cloud.hosts(cloud.add_vlan()) == []
    assert (cloud.hold_writer("kea-1"), cloud.hold_writer("kea-2")) == (True, False)


def test_a_disabled_holder_hands_over_only_once_it_has_stopped_writing(cloud, agent_ids):
    network_id = cloud.add_vlan()
    disable(cloud, agent_ids["kea-2"])
    assert not cloud.hold_writer("kea-2", is_writing=True)
    assert not cloud.hold_writer("kea-1")
    assert not cloud.hold_writer("kea-2", is_writing=False)
    assert not cloud.hold_writer("kea-2")
    assert cloud.hold_writer("kea-1")
    cloud.call("claim_networks", host="kea-1")
    assert cloud.hosts(network_id) == ["kea-1"]


def test_a_disabled_holder_keeps_the_row_while_it_has_no_successor(cloud, agent_ids):
    cloud.kill("kea-1")
    disable(cloud, agent_ids["kea-2"])
    assert cloud.hold_writer("kea-2", is_writing=True)


def test_other_servers_have_a_writer_of_their_own(cloud, agent_ids):
    cloud.add_kea_agent("kea-9", writer_group="site-b", physical_networks=("rack9",))
    assert cloud.hosts(cloud.add_vlan("rack9")) == ["kea-9"]


def test_a_controllers_wrong_clock_does_not_end_anothers_hold_on_a_move(cloud, monkeypatch):
    from neutron_lsn.plugin.server.database import SeparateDatabase

    records, network_id = SideRecords(SeparateDatabase()), cloud.add_vlan()
    assert records.hold(network_id, "one", 10)
    in_an_hour = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: in_an_hour)
    assert (records.get(network_id).is_held, records.hold(network_id, "other", 10)) == (True, False)
