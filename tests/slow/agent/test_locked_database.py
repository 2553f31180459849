"""Another process holds the lock of the agent's SQLite file."""

import contextlib
import sqlite3
import time

import pytest

from tests.support import payloads
from tests.support.agent.fake_server import server_on
from tools.lab.deployment import AgentProcess
from tools.lab.processes import free_port
from tools.lab.waiting import eventually


@pytest.mark.parametrize("concurrency", ["eventlet", "threading"])
def test_identities_are_corrected_and_metrics_answer(transport_url, nsx, tmp_path, concurrency):
    def instances():
        hosts = (nsx.plugged_port(payloads.NET) or {}).get("metadata_hosts", [])
        return [host["instance_id"] for host in hosts]

    def put(port):
        neutron.learn("port.update.end", {"port": port})
        client.prepare(server="lsn-1").cast({}, "port_update_end", payload={"port": port})

    port = free_port()
    more = f"[monitoring]\nenabled = true\nbind_port = {port}\nprobe_interval = 0.2"
    with (
        server_on(transport_url) as (neutron, client),
        AgentProcess(tmp_path, transport_url, nsx.url, more, concurrency) as agent,
    ):
        agent.wait_until_ready().monitoring_url = f"http://127.0.0.1:{port}"
        neutron.learn("subnet.create.end", {"subnet": payloads.subnet()})
        put(payloads.router_port())
        put(payloads.port("A"))
        agent.wait_until(lambda: instances() == ["instance-A"])
        with contextlib.closing(sqlite3.connect(tmp_path / "agent.sqlite")) as other:
            other.execute("BEGIN IMMEDIATE")
            put(payloads.port("B", "192.0.2.11"))
            time.sleep(1)  # The pass now waits for the lock.
            began = time.monotonic()
            put(payloads.port("A", revision=2, device_id="instance-2"))
            eventually(lambda: instances() == ["instance-2"], pause=0.05)
            assert agent.metric("queue_depth", lane="running") == 1
            assert time.monotonic() - began < 5
            assert "B" not in neutron.ready
        agent.wait_until(lambda: "B" in neutron.ready)
