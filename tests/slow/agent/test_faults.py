"""More faults amid a stream of changes than tests/integration/agent/test_outages.py has."""

import json
import time

import pytest

from tests.support.clouds.faulty_cloud import cloud, whole_cloud
from tools.lab.waiting import soon

__all__ = ["cloud", "whole_cloud"]


def test_twenty_kills(cloud):
    cloud.kill_amid_changes(times=20)
    cloud.wait_until_right()


def test_a_connection_that_is_cut_in_silence(cloud):
    resyncs = cloud.agent.metric("resyncs_total")
    with cloud.changes.streaming():
        cloud.relay.cut()
        soon(lambda: {"broker", "neutron-server"} <= cloud.agent.unwell().keys())
        cloud.relay.restore()
    cloud.wait_until_right()
    soon(lambda: cloud.agent.metric("resyncs_total") > resyncs)


@pytest.mark.parametrize("sync_on_missing_data", [True, False])
def test_tables_that_are_emptied(cloud, sync_on_missing_data):
    cloud.restart_agent(f"resync_interval = 3\n[nsx_lsn]\n{sync_on_missing_data = }")
    cloud.agent.wait_for_log("networks; we host")
    before = cloud.lsn_ids()
    with cloud.changes.streaming():
        cloud.empty_our_tables()
        time.sleep(1)
    cloud.wait_until_right()
    after = cloud.lsn_ids()
    assert all(before[key] == after[key] for key in before.keys() & after.keys())
    cloud.restart_agent()


@pytest.mark.parametrize(
    ("fault", "cure", "is_outage"),
    [
        ({"delay": 0.3}, {"delay": 0}, False),
        ({"busy": -1}, {"busy": 0}, True),
        ({"read_only": True}, {"read_only": False}, True),
        ({"lost_replies": -1}, {"lost_replies": 0}, True),
    ],
    ids=["slow", "503", "read-only", "lost replies"],
)
def test_an_nsx_that_is_unwell(cloud, fault, cure, is_outage):
    cloud.nsx.behaviour.update(fault)
    try:
        cloud.changes.add_port(cloud.changes.add_network())
        cloud.change_for(2)
        soon(lambda: ("nsx" in cloud.agent.unwell()) == is_outage)
    finally:
        cloud.nsx.behaviour.update(cure)
    cloud.changes.delete_network()
    cloud.wait_until_right()


def test_sessions_that_expire(cloud):
    with cloud.changes.streaming():
        for _ in range(10):
            cloud.nsx.expire_sessions()
            time.sleep(0.3)
    cloud.wait_until_right()


def net_sync(cloud, *arguments):
    result = cloud.manage(cloud.agent, "net-sync", "-f", "json", *arguments)
    rows = json.loads(result.stdout)
    return result.returncode, {(row["store"], row["mended"]) for row in rows}


@pytest.mark.parametrize("agent_runs", [True, False], ids=["by the agent", "by itself"])
def test_net_sync_lists_and_mends_what_has_drifted(cloud, agent_runs):
    if not agent_runs:
        cloud.agent.stop()
    with cloud.nsx.lock:
        first, second, *_ = cloud.nsx.state.lsns.values()
        del cloud.nsx.state.lsns[first.id]
        [port] = second.ports.values()
        port.dhcp_options["routers"] = "192.0.2.30"
    cloud.empty_our_tables()
    writes, stores = cloud.nsx.generation, ("nsx", "tables", "ipam")

    assert net_sync(cloud, "--dry-run") == (1, {(store, False) for store in stores})
    assert cloud.nsx.generation == writes
    assert net_sync(cloud) == (0, {(store, True) for store in stores})
    cloud.wait_until_right(timeout=0)
    if not agent_runs:
        cloud.restart_agent()


def test_check_passes_and_names_a_disagreement_with_the_server(cloud, tmp_path):
    result = cloud.manage(cloud.agent, "check")
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["ok"] * 6, result.stdout
    assert result.returncode == 0
    (tmp_path / "more.conf").write_text("[nsx]\nagent_mode = combined")
    result = cloud.manage(cloud.agent, "--config-file", tmp_path / "more.conf", "check")
    assert "agent_mode is agentless, and ours is combined. Make them equal." in result.stdout
    assert result.returncode == 1
