"""A broker that falls silent after the login, where the libraries set no timeout."""

import subprocess
import sys

import pytest

from tools import CLONE
from tools.lab.servers import virtual_host

SET_UP = """
import sys
from neutron_lsn.agent import concurrency
concurrency.select()
from urllib.parse import urlsplit
from tools.lab.neutron.server import transport_for
from tests.support.relay import Relay

relay = Relay(port := urlsplit(sys.argv[1]).port)
url = sys.argv[1].replace(f":{port}/", f":{relay.port}/")
"""

PROBE = """
from neutron_lsn.rpc.broker.probe import BrokerProbe

with BrokerProbe(transport_for(url).conf, url)._connected():
    relay.cut()
print("ended")
"""

SILENCE = """
import os, threading, time, amqp, oslo_messaging
from neutron_lsn.rpc.broker.intake import Intake

def fall_silent_when_the_next_channel_opens():
    open_channel = amqp.Channel.open
    def open_in_silence(channel):
        amqp.Channel.open = open_channel
        relay.cut()
        relay.restore()
        return open_channel(channel)
    amqp.Channel.open = open_in_silence

has_resubscribed = threading.Event()
Intake(on_loss=has_resubscribed.set, on_refusal=print).install()
transport = transport_for(url)
"""

CALL = """
from neutron_lsn.rpc.caller import BusCaller
from neutron_lsn.rpc.errors import NeutronUnreachable

fall_silent_when_the_next_channel_opens()
try:
    BusCaller(transport).call("nobody", "1.0", "get_networks")
except NeutronUnreachable:
    print("ended", flush=True)
os._exit(0)
"""

CONSUMER = """
target = oslo_messaging.Target(topic="anybody", server="here")
oslo_messaging.get_rpc_server(transport, target, []).start()
time.sleep(1)
fall_silent_when_the_next_channel_opens()
relay.cut()
relay.reset()
has_resubscribed.wait()
print("ended", flush=True)
os._exit(0)
"""


@pytest.mark.parametrize("concurrency", ["eventlet", "threading"])
@pytest.mark.parametrize(
    "script",
    [PROBE, SILENCE + CALL, SILENCE + CONSUMER],
    ids=["the probe behind /health", "a call", "a consumer that reconnects"],
)
def test_no_thread_waits_for_ever(monkeypatch, script, concurrency):
    monkeypatch.setenv("NEUTRON_LSN_CONCURRENCY", concurrency)
    monkeypatch.setenv("OS_OSLO_MESSAGING_RABBIT__HEARTBEAT_TIMEOUT_THRESHOLD", "2")
    with virtual_host() as url:
        command = [sys.executable, "-c", SET_UP + script, url]
        result = subprocess.run(command, cwd=CLONE, capture_output=True, text=True, timeout=40)
    assert result.stdout == "ended\n", result.stderr
