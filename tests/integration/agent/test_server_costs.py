"""What the agent costs a real neutron-server with our plugin, in calls and SQL statements."""

import pytest

from neutron_lsn.db.database import EngineDatabase
from neutron_lsn.db.neutron.ports import NeutronPorts
from tools.lab.neutron.counted_cloud import BOUND, CountedCloud
from tools.lab.neutron.rest import INSTANCE
from tools.lab.waiting import soon

RESYNC_CALLS = dict.fromkeys(
    ("claim_networks", "get_networks", "get_placements", "read_networks", "get_network_ids"), 1
) | {"is_disabled": 1, "describe": 1}
RESTART_CALLS = RESYNC_CALLS | {"get_networks": 2, "describe": 4, "hold_writer": 1}
#: Neutron announces a new port and then binds it, which outdates a report that is on its way.
ONE_REPORT, TWO_REPORTS = ({"lift_blocks": 1}, 15), ({"lift_blocks": 2}, 26)


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with CountedCloud(tmp_path_factory.mktemp("cloud"), kea=True) as cloud:
        cloud.start().subnets = []
        yield cloud


@pytest.mark.parametrize("networks", [2, 20])
def test_a_restart_and_a_resync_cost_the_same_for_any_number_of_networks(cloud, networks):
    cloud.subnets += [cloud.add_network(2) for _ in range(networks - len(cloud.subnets))]
    with cloud.costing() as restart:
        cloud.restart_agent()
    with cloud.costing() as resync:
        cloud.resync()
    assert (restart.calls, restart.statements.total()) == (RESTART_CALLS, 109)
    assert (resync.calls, resync.statements.total()) == (RESYNC_CALLS, 81)


def test_a_new_port_costs_one_call_or_two(cloud):
    with cloud.costing() as cost:
        cloud.add_instances(cloud.subnets[0], 1, **BOUND)
        soon(lambda: not cloud.blocked())
    assert (cost.calls, cost.statements.total()) in (ONE_REPORT, TWO_REPORTS)


def test_a_port_that_is_bound_before_its_report_arrives_costs_a_second_call(cloud):
    with cloud.costing() as cost:
        with cloud.agent.paused():
            cloud.add_instances(cloud.subnets[3], 1, **BOUND)
        soon(lambda: not cloud.blocked())
    assert (cost.calls, cost.statements.total()) == TWO_REPORTS


def test_unbound_ports_are_unblocked_without_the_wait_and_turn_active_once_bound(cloud):
    with cloud.costing() as cost:
        [port, *_] = cloud.add_instances(cloud.subnets[0], 15)
        soon(lambda: not cloud.blocked())
    assert cost.seconds < 15 * 4.5 / 3
    assert cloud.rest.try_update("port", port["id"], **BOUND)[0] == 200
    cloud.l2_agent.wire_until_active(cloud.rest, port["id"])


def test_a_restart_reports_the_blocked_ports_and_leaves_a_stopped_instances_down(cloud):
    [stopped] = cloud.add_instances(cloud.subnets[1], 1, **BOUND)
    cloud.l2_agent.wire_until_active(cloud.rest, stopped["id"])
    cloud.agent.kill()
    cloud.neutron.sql("UPDATE ports SET status = 'DOWN' WHERE id = :id", id=stopped["id"])
    [new] = cloud.add_instances(cloud.subnets[1], 1, **BOUND)
    assert cloud.blocked() == {new["id"]}
    cloud.restart_agent()
    soon(lambda: not cloud.blocked())
    cloud.settle()
    assert cloud.rest.send("GET", f"ports/{stopped['id']}")[1]["status"] == "DOWN"


def test_a_resync_finds_changes_that_leave_every_revision_as_it_was(cloud):
    subnet = cloud.subnets[2]
    port = cloud.rest.add_port(subnet, **INSTANCE, **BOUND)
    cloud.settle()
    cloud.resync()
    address = subnet["cidr"].replace(".0/24", ".1")
    for statement in (
        "UPDATE ipallocations SET ip_address = :address WHERE port_id = :port",
        "UPDATE dnsnameservers SET address = '198.51.100.99' WHERE subnet_id = :subnet",
    ):
        cloud.neutron.sql(statement, address=address, port=port["id"], subnet=subnet["id"])
    cloud.resync()
    soon(lambda: cloud.kea.addresses(port["network_id"], port["mac_address"]) == {address})
    held = cloud.kea.ask("subnet4-get", {"subnet": subnet["cidr"]})["subnet4"][0]["option-data"]
    assert [each["data"] for each in held if each["code"] == 6] == ["C6336463"]


@pytest.mark.parametrize("limit", [1, 6, 1000])
def test_the_pages_of_a_large_network_hold_each_port_once(cloud, limit):
    network_id, database = (
        cloud.subnets[0]["network_id"],
        EngineDatabase(cloud.neutron.database_url),
    )
    ports, paged = NeutronPorts(database), []
    while page := ports.after(network_id, paged[-1]["id"] if paged else "", limit):
        assert len(page) == min(limit, 18 - len(paged))
        paged += page
    assert paged == ports.on_networks([network_id])[network_id]
    assert ports.counts([network_id]) == {network_id: 18}
    database.close()
