"""A kill, and an outage of each server, amid a stream of changes."""

import time

from tests.support.clouds.faulty_cloud import cloud, whole_cloud
from tools.lab.waiting import soon

__all__ = ["cloud", "whole_cloud"]


def test_an_agent_that_is_killed(cloud):
    cloud.kill_amid_changes(times=4)
    cloud.wait_until_right()


def test_a_broker_that_restarts_and_loses_what_was_queued(cloud):
    cloud.relay.cut()
    cloud.changes.delete_port()
    cloud.changes.add_port()
    cloud.changes.make(3, frees_addresses=False)
    cloud.broker.stop()
    soon(lambda: "broker" in cloud.agent.unwell())
    cloud.relay.restore()
    cloud.broker.start()
    cloud.change_for(2, frees_addresses=False)
    cloud.wait_until_right()
    assert cloud.agent.metric("resubscriptions_total") > 0


def test_a_database_that_restarts(cloud):
    with cloud.changes.streaming():
        cloud.database_server.stop()
        soon(lambda: "database" in cloud.agent.unwell())
        time.sleep(2)
        cloud.database_server.start()
    cloud.wait_until_right()


def test_losing_each_of_three_controllers(cloud):
    for position, controller in enumerate(cloud.controllers):
        controller.stop()
        cloud.changes.make(3)
        cloud.wait_until_right()
        assert cloud.agent.unwell() == {}
        cloud.controllers[position] = cloud.add_controller(controller.server_port)
