"""Faults amid a stream of changes. No resync comes by the clock: each must be earned."""

import contextlib
import json
import random
import time

import pytest

from neutron_lsn.db import tables
from tests.support.clouds.changes import Changes
from tests.support.clouds.watched_cloud import AGENTLESS_PLUGIN, WatchedCloud
from tests.support.relay import Relay
from tests.support.rows import empty
from tools.lab.neutron.server import neutron_server
from tools.lab.private_servers import PrivateBroker, PrivateDatabase
from tools.lab.processes import manage
from tools.lab.waiting import soon


class FaultyCloud(WatchedCloud):
    def __init__(self, neutron, broker, database_server):
        super().__init__(neutron, database_server.url)
        self.broker, self.database_server = broker, database_server
        self.controllers = [self.add_controller() for _ in range(3)]
        self.relay = self.enter_context(contextlib.closing(Relay(broker.port)))
        self.changes = Changes(self.rest, seed=5)
        self.agent = None

    def restart_agent(self, more="", **arguments):
        if self.agent:
            self.agent.kill()
        url = self.broker.url.replace(str(self.broker.port), str(self.relay.port))
        more = f"resync_interval = 0\nhttp_timeout = 1\n{more}"
        self.agent = self.start_agent("lsn-1", self.controllers, more, url, **arguments)
        self.agent.wait_until_ready()

    def change_for(self, seconds):
        with self.changes.streaming():
            time.sleep(seconds)

    def empty_our_tables(self):
        empty(self.database, *reversed(tables.metadata.sorted_tables))


@pytest.fixture(scope="module")
def whole_cloud(tmp_path_factory):
    directory = tmp_path_factory.mktemp("faults")
    with (
        PrivateBroker(directory / "broker") as broker,
        PrivateDatabase(directory / "database") as database,
        neutron_server(directory, broker.url) as neutron,
    ):
        (directory / "ours.conf").write_text(f"[database]\nconnection = {database.url}")
        for config_file in (neutron.config_file, directory / "ours.conf"):
            assert manage("--config-file", config_file, "db-sync").returncode == 0
        neutron.configure(AGENTLESS_PLUGIN)
        neutron.start()
        with FaultyCloud(neutron, broker, database) as cloud:
            cloud.restart_agent()
            cloud.agent.wait_for_log("Read 0 networks")
            for _ in range(3):
                cloud.changes.add_port(cloud.changes.add_network())
            yield cloud


@pytest.fixture
def cloud(whole_cloud):
    whole_cloud.wait_until_right()
    soon(lambda: not whole_cloud.agent.unwell())
    yield whole_cloud
    assert "Unexpected failure" not in whole_cloud.agent.log


def test_twenty_kills(cloud):
    chance = random.Random(20)
    with cloud.changes.streaming(pause=0.5):
        for round_number in range(20):
            # Slow writes, so that many kills fall between two of them.
            cloud.nsx.behaviour.update({"match": "^(POST|PUT|DELETE)", "delay": 0.05})
            time.sleep(chance.uniform(0, 1.2))
            cloud.restart_agent(concurrency=("threading", "eventlet")[round_number % 2])
    cloud.nsx.behaviour.update({"match": "", "delay": 0})
    cloud.wait_until_right()


def test_a_broker_that_restarts_and_loses_what_was_queued(cloud):
    cloud.relay.cut()
    cloud.changes.make(4)
    cloud.changes.add_port()
    cloud.broker.stop()
    soon(lambda: "broker" in cloud.agent.unwell())
    cloud.relay.restore()
    cloud.broker.start()
    cloud.change_for(2)
    cloud.wait_until_right()
    assert cloud.agent.metric("resubscriptions_total") > 0


def test_a_connection_that_is_cut_in_silence(cloud):
    resyncs = cloud.agent.metric("resyncs_total")
    with cloud.changes.streaming():
        cloud.relay.cut()
        soon(lambda: {"broker", "neutron-server"} <= cloud.agent.unwell().keys())
        cloud.relay.restore()
    cloud.wait_until_right()
    soon(lambda: cloud.agent.metric("resyncs_total") > resyncs)


def test_a_database_that_restarts(cloud):
    with cloud.changes.streaming():
        cloud.database_server.stop()
        soon(lambda: "database" in cloud.agent.unwell())
        time.sleep(2)
        cloud.database_server.start()
    cloud.wait_until_right()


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


def test_losing_each_of_three_controllers(cloud):
    for position, controller in enumerate(cloud.controllers):
        controller.stop()
        cloud.changes.make(3)
        cloud.wait_until_right()
        assert cloud.agent.unwell() == {}
        cloud.controllers[position] = cloud.add_controller(controller.server_port)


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
