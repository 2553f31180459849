"""The real agent on a real broker, and the worst messages that a tenant can cause."""

import json
import re
import resource
from pathlib import Path

import pytest

from tests.support import payloads
from tests.support.agent.fake_server import server_on
from tests.support.agent.messages import cast, notification
from tools.lab import servers
from tools.lab.deployment import AgentProcess
from tools.lab.neutron.rest import Rest
from tools.lab.neutron.server import neutron_server
from tools.lab.waiting import eventually

CAP_BYTES = 400 * 10**6
NOTIFICATIONS, CASTS = "neutron-lsn.lsn-1", "dhcp_agent.lsn-1"


def lists(count):
    return "[" + "[]," * count + "[]]"


def heaviest_allowed():
    """A sound event, just within both limits, and made of what takes the most memory."""
    chain = '{"a":' * 50 + "1" + "}" * 50
    port = payloads.port("X", "192.0.2.99", name="\N{ROCKET}" + "x" * 14 * 10**6, profile="HERE")
    return json.dumps({"port": port}).replace('"HERE"', f"[{','.join([chain] * 5800)}]")


#: The queue, the message, and whether it is refused.
FLOODS = {
    "unused": (NOTIFICATIONS, lambda: notification("port.create.start", lists(5 * 10**6)), False),
    "used": (NOTIFICATIONS, lambda: notification("port.create.end", lists(5 * 10**6)), True),
    "cast": (CASTS, lambda: cast("port_create_end", lists(5 * 10**6)), True),
    "allowed": (NOTIFICATIONS, lambda: notification("port.update.end", heaviest_allowed()), False),
    "allowed-cast": (CASTS, lambda: cast("port_update_end", heaviest_allowed()), False),
}


def publish(transport_url, queue, *bodies):
    with servers.broker(transport_url) as connection:
        for body in bodies:
            connection.Producer().publish(
                body, routing_key=queue, content_type="application/json", content_encoding="utf-8"
            )


def new_port(neutron, port_id, address):
    """Its notification and its cast."""
    payload = {"port": payloads.port(port_id, address)}
    neutron.learn("port.create.end", payload)
    text = json.dumps(payload)
    return {
        NOTIFICATIONS: notification("port.create.end", text),
        CASTS: cast("port_create_end", text),
    }


def capped_agent(*arguments):
    """The cap is on its address space, which is stricter than one on the memory in use."""
    # One message can take over a second to decode, which is the interval of the other tests.
    agent = AgentProcess(*arguments, "[agent]\nreport_interval = 30")
    resource.prlimit(agent.pid, resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    return agent


def peak_megabytes(agent):
    status = Path(f"/proc/{agent.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 // 10**6


@pytest.fixture
def neutron(transport_url):
    with server_on(transport_url) as (neutron, _):
        neutron.learn("subnet.create.end", {"subnet": payloads.subnet()})
        yield neutron


@pytest.mark.parametrize("kind", FLOODS)
def test_a_port_is_served_during_a_flood_under_a_cap(neutron, transport_url, nsx, tmp_path, kind):
    queue, make, is_refused = FLOODS[kind]
    five = [make()] * 5
    with capped_agent(tmp_path, transport_url, nsx.url) as agent:
        agent.wait_until(lambda: nsx.plugged_port(payloads.NET))
        idle = peak_megabytes(agent)
        publish(transport_url, queue, *five, new_port(neutron, "A", "192.0.2.10")[queue], *five)
        publish(transport_url, queue, new_port(neutron, "B", "192.0.2.11")[queue])
        agent.wait_for_log("Port(id='B'")
        agent.wait_until(lambda: {"A", "B"} <= set(neutron.ready))
        print(f"{kind}: {idle} MB before the flood, {peak_megabytes(agent)} MB at its peak")
    assert " ERROR " not in agent.log  # A MemoryError may show only as a lost connection.
    assert agent.log.count("Refusing") == (10 if is_refused else 0)
    # So many bytes may have overflowed the queue. The resyncs that follow are merged.
    assert is_refused or agent.log.count("Read 1 networks") <= 3


@pytest.mark.parametrize("kind", ["allowed", "allowed-cast"])
def test_a_backlog_at_the_start_is_bounded(neutron, transport_url, nsx, tmp_path, kind):
    queue, make, _ = FLOODS[kind]
    with AgentProcess(tmp_path, transport_url, nsx.url) as agent:
        agent.wait_until_ready()
    publish(transport_url, queue, *[make()] * 10, new_port(neutron, "A", "192.0.2.10")[queue])
    with capped_agent(tmp_path, transport_url, nsx.url) as agent:
        agent.wait_for_log("Port(id='A'")
        agent.wait_until(lambda: "A" in neutron.ready)
        print(f"backlog, {kind}: {peak_megabytes(agent)} MB at its peak")
    assert " ERROR " not in agent.log  # A MemoryError may show only as a lost connection.


def test_a_message_of_120_mb_is_cut_short_as_it_arrives(neutron, transport_url, nsx, tmp_path):
    with capped_agent(tmp_path, transport_url, nsx.url) as agent:
        agent.wait_until(lambda: nsx.plugged_port(payloads.NET))
        idle = peak_megabytes(agent)
        huge = notification("port.create.start", json.dumps("x" * 120 * 10**6))
        publish(
            transport_url, NOTIFICATIONS, huge, new_port(neutron, "A", "192.0.2.10")[NOTIFICATIONS]
        )
        agent.wait_until(lambda: "A" in neutron.ready)
        assert peak_megabytes(agent) - idle < 100
    assert "Refusing" not in agent.log


def test_the_message_that_was_in_hand_at_a_death_is_not_read_again(
    neutron, transport_url, nsx, tmp_path
):
    with AgentProcess(tmp_path, transport_url, nsx.url) as agent:
        agent.wait_until_ready()
    events = [
        new_port(neutron, name, f"192.0.2.1{n}")[NOTIFICATIONS] for n, name in enumerate("AB")
    ]
    publish(transport_url, NOTIFICATIONS, *events)
    with servers.broker(transport_url) as dying:  # It takes both, and acknowledges neither.
        for _ in events:
            eventually(lambda: dying.default_channel.basic_get(NOTIFICATIONS))
    with AgentProcess(tmp_path, transport_url, nsx.url) as agent:
        agent.wait_until(lambda: {"A", "B"} <= set(neutron.ready))
        agent.wait_for_log("Port(id='B'")
    assert agent.log.count("it was in hand when the agent last stopped") == 1
    assert "Port(id='A'" not in agent.log


def test_a_deeply_nested_request_to_the_real_neutron_causes_no_resync(nsx, tmp_path):
    (tmp_path / "neutron").mkdir()
    with neutron_server(tmp_path / "neutron") as server:
        server.start()
        rest = Rest(server.url)
        with AgentProcess(tmp_path, server.transport_url, nsx.url) as agent:
            agent.wait_for_log("Read 0 networks")
            nested = json.loads("[" * 70 + "]" * 70)
            body = {"event_type": "network.create.end", "network": {"name": nested}}
            for _ in range(3):
                assert rest.send("POST", "networks", body)[0] == 400
            network_id = rest.create("network")["id"]  # Its notification comes behind those.
            agent.wait_for_log(f"Network {network_id}: network.create.end")
            agent.wait_until(lambda: nsx.lsn(network_id))
    assert "Refusing" not in agent.log
    assert ".start" not in agent.log
    assert len(re.findall(r"Read \d+ networks", agent.log)) == 1
