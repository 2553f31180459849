"""The probe behind /health must end, or the broker would count as down for ever."""

import subprocess
import sys

import pytest

from tools import CLONE
from tools.lab.servers import virtual_host

PROBE = """
import sys
from neutron_lsn.agent import concurrency
concurrency.select()
from urllib.parse import urlsplit
from neutron_lsn.rpc.broker.probe import BrokerProbe
from tools.lab.neutron.server import transport_for
from tests.support.relay import Relay

url = sys.argv[1]
relay = Relay(port := urlsplit(url).port)
with BrokerProbe(transport_for(url).conf, url.replace(f":{port}/", f":{relay.port}/"))._connected():
    relay.cut()
print("ended")
"""


@pytest.mark.parametrize("concurrency", ["eventlet", "threading"])
def test_a_probe_ends_if_the_broker_falls_silent_after_the_login(monkeypatch, concurrency):
    monkeypatch.setenv("NEUTRON_LSN_CONCURRENCY", concurrency)
    with virtual_host() as url:
        command, root = [sys.executable, "-c", PROBE, url], CLONE
        result = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=60)
    assert result.stdout == "ended\n", result.stderr
