"""The calls between our plugin and the agent, through a real broker."""

import contextlib

import oslo_messaging
import pytest
from oslo_config import cfg

from neutron_lsn.agent.ownership.cloud import Cloud
from neutron_lsn.rpc.caller import BusCaller
from neutron_lsn.rpc.errors import PluginMismatch
from neutron_lsn.rpc.lsn_api import CONTROL_TOPIC, EVENTS_TOPIC, AgentFailed, LsnAgentClient
from neutron_lsn.rpc.neutron import LSN_PLUGIN_TOPIC, NeutronClient
from tools.lab.servers import broker

each_other_release = pytest.mark.parametrize("version", ["1.0", "3.0"])


class OtherRelease:
    """It has our methods, under another major version."""

    def __init__(self, version):
        self.target, self.calls = oslo_messaging.Target(version=version), []

    def describe(self, context, **arguments):
        self.calls.append(arguments)

    prepare = describe


@pytest.fixture
def transport(transport_url):
    transport = oslo_messaging.get_rpc_transport(cfg.ConfigOpts(), transport_url)
    oslo_messaging.get_rpc_client(transport, oslo_messaging.Target())  # It registers the options.
    yield transport
    transport.cleanup()


@contextlib.contextmanager
def serving(transport, topic, endpoint):
    target = oslo_messaging.Target(topic=topic, server="other")
    server = oslo_messaging.get_rpc_server(transport, target, [endpoint], executor="threading")
    server.start()
    try:
        yield endpoint
    finally:
        server.stop()
        server.wait()


@each_other_release
def test_an_agent_does_not_learn_the_clouds_id_from_a_plugin_of_another_release(transport, version):
    """The agent writes nothing before it has that id."""
    neutron = NeutronClient(BusCaller(transport), "lsn-1")
    cloud = Cloud(neutron, records=None, on_change=lambda new, old: None, needs_plugin=False)
    with serving(transport, LSN_PLUGIN_TOPIC, OtherRelease(version)) as plugin:
        with pytest.raises(PluginMismatch, match="install the same release"):
            cloud.id()
        assert plugin.calls == []


@each_other_release
def test_an_agent_of_another_release_takes_no_order(transport, version):
    with serving(transport, CONTROL_TOPIC, OtherRelease(version)) as agent:
        with pytest.raises(AgentFailed, match=r"on other lacks version .* the same release"):
            LsnAgentClient(transport).prepare("other", "net-1")
        assert agent.calls == []


def test_a_cast_to_all_agents_is_dropped_once_the_last_has_gone(transport, transport_url, caplog):
    client = LsnAgentClient(transport)
    client.tell_all({}, "network.update.end", {})
    with broker(transport_url) as connection:
        connection.channel().exchange_delete(f"{EVENTS_TOPIC}_fanout")
    client.tell_all({}, "network.update.end", {})
    assert "NOT_FOUND" in caplog.text
