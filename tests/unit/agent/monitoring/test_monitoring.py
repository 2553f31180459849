"""Metrics, health and logs."""

import logging
import re
import threading

import pytest
from prometheus_client import CollectorRegistry

from neutron_lsn.agent.monitoring import health
from neutron_lsn.agent.monitoring.metrics import AgentMetrics
from neutron_lsn.ipam_drivers.errors import IPAMUnreachable
from neutron_lsn.rpc.broker.intake import Intake
from tests.support.payloads import NET, SUBNET, port, router_port, subnet_v6
from tools import CLONE
from tools.lab.neutron.fake_neutron import PLUGIN
from tools.lab.waiting import eventually


@pytest.fixture
def metrics(world):
    return AgentMetrics(
        world.agent, Intake(lambda: None, on_refusal=lambda: None), health.Health({"nsx": str}, 10)
    )


@pytest.fixture
def value(metrics):
    registry = CollectorRegistry()
    registry.register(metrics)
    return lambda name, **labels: registry.get_sample_value(f"neutron_lsn_{name}", labels)


def test_a_port_shows_in_the_counts(world, value):
    posts = value("nsx_requests_total", method="POST", outcome="ok")
    events = value("events_total", feed="cast")
    world.put(port("A"))
    assert value("events_total", feed="cast") == events + 1
    assert value("nsx_requests_total", method="POST", outcome="ok") == posts + 1
    assert value("event_to_ready_seconds_count") == 1
    assert (value("hosted_networks"), value("ports"), value("unserved_networks")) == (1, 2, 0)


def test_failures_show_in_the_counts(world, value, monkeypatch):
    def fail(subnet_id):
        raise IPAMUnreachable("the store is down")

    world.put(subnet_v6(mode="dhcpv6-stateful"))
    world.nsx.behaviour.busy = -1
    monkeypatch.setattr(world.driver, "get_subnet", fail)
    world.put(port("A"))
    assert value("ipam_calls_total", call="get_subnet", outcome="unreachable") >= 1
    assert value("nsx_requests_total", method="POST", outcome="unreachable") >= 1
    assert (value("waiting_networks"), value("unserved_networks")) == (1, 1)


@pytest.mark.parametrize("has_plugin", [False, True])
def test_a_disabled_agent_says_so_and_then_times_only_the_port_that_waited(make_world, has_plugin):
    world = make_world()
    world.neutron.plugin = PLUGIN if has_plugin else None
    world.start().add_network()
    registry = CollectorRegistry()
    registry.register(
        AgentMetrics(
            world.agent, Intake(lambda: None, on_refusal=lambda: None), health.Health({}, 10)
        )
    )

    def enable(is_enabled):
        world.neutron.agent_enabled = is_enabled
        world.agent.notifier.agent_updated({}, {"admin_state_up": is_enabled})
        world.idle()
        assert registry.get_sample_value("neutron_lsn_disabled") == (not is_enabled)
        return registry.get_sample_value("neutron_lsn_event_to_ready_seconds_count")

    world.put(port("A"))
    assert enable(False) == 1
    world.put(waiting := port("B", "192.0.2.11"), tell=False)
    world.notify("port.create.end", {"port": waiting})
    assert enable(True) == 2
    assert (enable(False), enable(True)) == (2, 2)


def test_pool_use_counts_only_what_is_in_the_pools(world, value):
    labels = {"network_id": NET, "subnet_id": SUBNET, "cidr": "192.0.2.0/24"}
    assert (value("pool_used", **labels), value("pool_size", **labels)) == (1, 253)
    world.put(router_port(), port("A"), subnet_v6())
    assert value("pool_used", **labels) == 2
    labels |= {"subnet_id": "subnet-v6", "cidr": "2001:db8:1::/64"}
    assert value("pool_size", **labels) == 2**64 - 1


def test_the_manual_lists_every_metric_and_the_alerts_use_no_other(metrics):
    names = {m.name + ("_total" if m.type == "counter" else "") for m in metrics.collect()}
    names.add("neutron_lsn_kea_requests_total")  # That one is named after the back end.
    listed = re.findall(r"^\| `(\w+)`", (CLONE / "docs/monitoring.md").read_text(), re.M)
    assert {name.removeprefix("neutron_lsn_") for name in names} <= set(listed)
    used = re.findall(r"neutron_lsn_\w+", (CLONE / "etc/neutron-lsn-alerts.yml").read_text())
    assert {name.removesuffix("_bucket") for name in used} <= names


def test_a_probe_that_hangs_turns_bad(monkeypatch):
    monkeypatch.setattr(health, "_GRACE_SECONDS", 0.3)
    answers = threading.Event()
    answers.set()
    checked = health.Health({"nsx": answers.wait}, interval=0.01)
    assert checked.problems() == {"nsx": "it has not answered"}
    checked.start()
    eventually(lambda: checked.problems() == {"nsx": None})
    answers.clear()
    eventually(lambda: checked.problems() == {"nsx": "it has not answered"})


@pytest.mark.parametrize(("given", "logged"), [("req-1", "req-1"), ("a\nb", "no request id")])
def test_the_log_follows_a_port_by_request_network_and_port(world, caplog, given, logged):
    caplog.set_level(logging.INFO)
    world.put(port("A"), tell=False)
    world.agent.notifier.notify({"request_id": given}, {"port": port("A")}, "port.create.end")
    world.idle()
    assert f"Network {NET}, port A: port.create.end ({logged})" in caplog.text
    assert re.search(rf"Network {NET}, port A: ready after [\d.]+ s \({logged}\)", caplog.text)
