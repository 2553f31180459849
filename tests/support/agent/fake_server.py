"""The fake neutron-server, on a real broker."""

import contextlib

import oslo_messaging

from tools.lab.neutron.fake_neutron import AsPlugin, FakeNeutron
from tools.lab.neutron.server import transport_for


@contextlib.contextmanager
def server_on(transport_url, neutron=None, topics=("q-plugin", "q-reports-plugin")):
    """Yields it, and its client of DHCP agents. The URL's query chooses the kinds of queue."""
    transport, neutron = transport_for(transport_url), neutron or FakeNeutron()
    with contextlib.ExitStack() as stack:
        stack.callback(transport.cleanup)
        for topic in topics:
            _serve(stack, transport, topic, "neutron", [neutron, AsPlugin(neutron)])
        target = oslo_messaging.Target(topic="dhcp_agent")
        yield neutron, oslo_messaging.get_rpc_client(transport, target)


@contextlib.contextmanager
def l2_agent_on(transport_url, host="lsn-1"):
    """Only its queue, by which `check` knows that a stock server schedules to `host` in time."""
    transport = transport_for(transport_url)
    with contextlib.ExitStack() as stack:
        stack.callback(transport.cleanup)
        _serve(stack, transport, "q-agent-notifier-port-update", host, [])
        yield


def _serve(stack, transport, topic, host, endpoints):
    target = oslo_messaging.Target(topic=topic, server=host)
    server = oslo_messaging.get_rpc_server(transport, target, endpoints)
    server.start()
    stack.callback(server.wait)
    stack.callback(server.stop)
