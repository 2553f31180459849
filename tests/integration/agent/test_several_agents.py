"""Two agents, Neutron's own scheduling and failover, and a broker with quorum queues."""

import copy

import pytest

from tests.support.clouds.changes import Changes
from tests.support.clouds.watched_cloud import AGENTLESS_PLUGIN, WatchedCloud
from tools.lab.neutron.server import MATCHING_HEARTBEAT, SHORT_DOWN_TIME, neutron_server
from tools.lab.waiting import soon


class TwoAgents(WatchedCloud):
    def __init__(self, neutron):
        super().__init__(neutron, neutron.database_url)
        self.changes = Changes(self.rest, seed=7)
        self.controllers = {host: self.add_controller() for host in ("lsn-1", "lsn-2")}
        self.agents = {}

    def start(self, host):
        more = f"resync_interval = 0\n{MATCHING_HEARTBEAT}"
        self.agents[host] = self.start_agent(host, [self.controllers[host]], more)
        self.agents[host].wait_for_log("networks; we host")

    def agent(self, host):
        [agent] = self.rest.send("GET", f"agents?host={host}&topic=dhcp_agent")[1]
        return agent

    def hosted_by(self, host):
        networks = self.rest.send("GET", f"agents/{self.agent(host)['id']}/dhcp-networks")[1]
        return {network["id"] for network in networks}

    def move(self, network_id, source, target):
        """Only a binding by hand is sure to come after Neutron has reserved the DHCP port.

        A listing may claim the network earlier. Its agent then shares the source's port until the
        next resync, and these agents have none.
        """

        def attempt():
            paths = [f"agents/{self.agent(host)['id']}/dhcp-networks" for host in (source, target)]
            for path in paths:
                self.rest.send("DELETE", f"{path}/{network_id}")
            return self.rest.send("POST", paths[1], {"network_id": network_id})[0] == 201

        soon(attempt)

    def give_one_network_to(self, host, other):
        if not self.hosted_by(host):
            self.move(min(self.hosted_by(other)), other, host)
            self.wait_until_right()
        return next(s for s in self.changes.subnets if s["network_id"] in self.hosted_by(host))

    def contents(self):
        """The LSNs, what they serve, and how often anything was deleted."""
        with self.nsx.lock:
            served = copy.deepcopy(self._served(self.nsx.state.lsns.values()))
        return self.lsn_ids(), served, self.nsx.requests["DELETE"]

    def writes_of(self, host):
        return self.nsx.writes[self.controllers[host].url]


@pytest.fixture(scope="module")
def server_config():
    """tests/slow does without the plugin."""
    return AGENTLESS_PLUGIN


@pytest.fixture(scope="module")
def cloud(server_config, tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as patch,
        neutron_server(tmp_path_factory.mktemp("several")) as neutron,
    ):
        for option in ("RABBIT_QUORUM_QUEUE", "RABBIT_TRANSIENT_QUORUM_QUEUE"):
            patch.setenv(f"OS_OSLO_MESSAGING_RABBIT__{option}", "true")
        assert neutron.manage("db-sync").returncode == 0
        neutron.configure(server_config + SHORT_DOWN_TIME)
        neutron.start(periodic=True)
        with TwoAgents(neutron) as cloud:
            for host in cloud.controllers:
                cloud.start(host)
                # A stock server offers networks only to hosts with an L2 agent.
                assert cloud.report_l2_agent(host)
            neutron.keep_l2_agents_alive()
            for _ in range(4):
                cloud.changes.add_port(cloud.changes.add_network())
            cloud.wait_until_right()
            yield cloud


def test_networks_are_spread_and_each_agent_counts_its_own(cloud, server_config):
    hosted = {host: cloud.hosted_by(host) for host in cloud.agents}
    counts = {host: len(networks) for host, networks in hosted.items()}
    assert sum(counts.values()) == len(set().union(*hosted.values())) == 4
    # A stock server goes by the load in the last heartbeat, and so may spread a burst unevenly.
    if server_config:
        assert list(counts.values()) == [2, 2]
    soon(lambda: {h: cloud.agent(h)["configurations"]["networks"] for h in counts} == counts)


def test_taking_a_network_off_one_agent_for_another_deletes_nothing(cloud):
    # After two moves in quick succession, an agent may not learn whose it is until a resync.
    source, target = sorted(cloud.agents, key=lambda host: not cloud.hosted_by(host))
    subnet = cloud.give_one_network_to(source, target)
    before = cloud.contents()
    agent, line = cloud.agents[source], f"Network {subnet['network_id']} is left to"
    earlier = agent.log.count(line)
    cloud.move(subnet["network_id"], source, target)
    agent.wait_until(lambda: agent.log.count(line) > earlier)
    # A pass that is under way may write the same identities again, so writes are not counted.
    assert cloud.contents() == before
    writes = cloud.writes_of(source)
    cloud.changes.add_port(subnet)
    cloud.wait_until_right()
    assert cloud.writes_of(source) == writes


def test_a_killed_agents_networks_are_adopted_and_it_comes_back_without_them(cloud):
    subnet = cloud.give_one_network_to("lsn-1", "lsn-2")
    before, deletions = cloud.lsn_ids(), cloud.nsx.requests["DELETE"]
    cloud.agents["lsn-1"].kill()
    writes = cloud.writes_of("lsn-1")
    port = cloud.changes.add_port(subnet)
    soon(lambda: cloud.hosted_by("lsn-2") == before.keys())
    cloud.wait_until_right()
    cloud.changes.delete_port(port)  # The dead agent's queue still tells of its creation.

    cloud.start("lsn-1")
    cloud.changes.add_port(subnet)
    cloud.wait_until_right()
    assert (cloud.lsn_ids(), cloud.nsx.requests["DELETE"]) == (before, deletions)
    assert cloud.writes_of("lsn-1") == writes


def test_a_paused_agent_writes_nothing_to_the_networks_that_it_has_lost(cloud):
    subnet = cloud.give_one_network_to("lsn-1", "lsn-2")
    agent = cloud.agents["lsn-1"]
    resyncs = agent.metric("resyncs_total")
    # It is paused with a write in hand, which NSX has turned away and it will repeat.
    cloud.nsx.behaviour.update({"match": "^(POST|PUT)", "busy": -1})
    port = cloud.changes.add_port(subnet)
    soon(lambda: agent.metric("waiting_networks"))
    with agent.paused():
        cloud.changes.add_port(subnet)
        cloud.nsx.behaviour.update({"match": "", "busy": 0})
        soon(lambda: not cloud.hosted_by("lsn-1"))
        cloud.changes.delete_port(port)
        cloud.wait_until_right()
        writes = cloud.writes_of("lsn-1")
    soon(lambda: agent.metric("resyncs_total") >= resyncs + 2 and not agent.metric("ports"))
    cloud.changes.add_port(subnet)
    cloud.wait_until_right()
    assert cloud.writes_of("lsn-1") == writes
    assert agent.unwell() == {}
