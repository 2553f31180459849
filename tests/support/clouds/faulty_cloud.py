"""A cloud on a private broker and database, which tests stop. Import the fixtures by name.

No resync comes by the clock, so each one must follow from a fault.
"""

import contextlib
import random
import time

import pytest

from neutron_lsn.db import tables
from tests.support.clouds.changes import Changes
from tests.support.clouds.watched_cloud import AGENTLESS_PLUGIN, WatchedCloud
from tests.support.database import empty
from tests.support.relay import Relay
from tools.lab.commands import manage
from tools.lab.neutron.server import neutron_server
from tools.lab.private_servers import PrivateBroker, PrivateDatabase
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

    def change_for(self, seconds, **arguments):
        with self.changes.streaming(**arguments):
            time.sleep(seconds)

    def kill_amid_changes(self, times):
        chance = random.Random(times)
        # Slow writes, so that many kills fall between two of them.
        self.nsx.behaviour.update({"match": "^(POST|PUT|DELETE)", "delay": 0.05})
        with self.changes.streaming(pause=0.5):
            for number in range(times):
                time.sleep(chance.uniform(0, 1.2))
                self.restart_agent(concurrency=("threading", "eventlet")[number % 2])
        self.nsx.behaviour.update({"match": "", "delay": 0})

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
