"""A stock server casts no change of a port's instance, and by default sends no notifications."""

import dataclasses

import pytest

from tests.support.agent.world import SETTINGS
from tests.support.payloads import network, port, subnet
from tools.lab.neutron.fake_neutron import PLUGIN
from tools.lab.waiting import eventually

POLLING = dataclasses.replace(SETTINGS, poll_interval=0.02)
A = "192.0.2.10"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("neutron_lsn.notifiers.base._NOTIFICATION_SECONDS", 0)


def start(world, **subnet_fields):
    world.put(network(), subnet(**subnet_fields), port("A"))
    return world.start(settings=POLLING, isolated_metadata=True)


def polls_on(world):
    world.idle()
    before = world.neutron.calls["get_active_networks_info"]
    for _ in range(5):
        world.agent._tasks[-1].trigger.fire()
        world.idle()
    return world.neutron.calls["get_active_networks_info"] > before


@pytest.mark.parametrize("enable_dhcp", [True, False])
def test_a_reattached_port_is_noticed_with_no_event_at_all(make_world, enable_dhcp):
    world = make_world()
    if not enable_dhcp:  # A stock server schedules such a network to nobody.
        world.neutron.agent_hosts["net-1"] = None
    start(world, enable_dhcp=enable_dhcp).put(port("A", device_id="next", revision=2), tell=False)
    eventually(lambda: world.metadata() == {A: "next"})


def test_polling_ends_with_a_notification_and_resumes_when_casts_come_alone(make_world, caplog):
    world = start(make_world())
    world.notify("port.create.end", {"port": port("A")})
    assert (polls_on(world), world.agent.control.lacks_notifications()) == (False, False)
    world.put(port("B", "192.0.2.11"))
    assert (polls_on(world), world.agent.control.lacks_notifications()) == (True, True)
    assert caplog.text.count("driver = messagingv2") == 1


def test_the_plugin_needs_no_notifications(make_world):
    world = make_world()
    world.neutron.plugin = PLUGIN
    start(world).put(port("B", "192.0.2.11"))
    assert not world.agent.control.lacks_notifications()
    assert not polls_on(world)
