"""A move leaves neither two servers nor none, and what it must leave for a while goes in time."""

import time

import pytest
import requests

from neutron_lsn.conf.lsn_options import GROUPS
from neutron_lsn.rpc.lsn_api import DhcpAgentsClient
from neutron_lsn.rpc.neutron import AGENT_BINARY, dhcp_device_id
from tests.support.clouds.combined_cloud import CombinedCloud
from tools.lab.neutron.dhcp_agents import STOCK_HOST
from tools.lab.neutron.server import transport_for
from tools.lab.waiting import soon

#: The stock agent's, which overrides the server's.
LEASE_SECONDS = 20
[ROLLBACK_TIMEOUT] = (option for option in GROUPS["lsn"] if option.name == "rollback_timeout")
ROLLBACK_SECONDS = 20
SERVER_CONFIG = f"""\
dhcp_lease_duration = 1
[lsn]
rollback_timeout = {ROLLBACK_SECONDS}
leftover_check_interval = 1
"""
TWO_ADDRESSES = [{"start": "192.0.2.2", "end": "192.0.2.3"}]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with CombinedCloud(tmp_path_factory.mktemp("cloud")) as cloud:
        yield cloud.start(SERVER_CONFIG, f"dhcp_lease_duration = {LEASE_SECONDS}", periodic=True)


@pytest.fixture
def cloud(running):
    yield running
    running.nsx.behave(read_only=False)
    running.clear()
    assert "Traceback" not in running.agent.log
    for log in running.directory.glob("periodic-workers.log"):
        assert "Traceback" not in log.read_text()


@pytest.fixture
def add_twice_hosted_network(cloud):
    """On the stock agent, and on network-2, which has a port and serves nothing."""
    with cloud.another_agent("network-2") as second:

        def add(**subnet_fields):
            network_id = cloud.add_network(legacy=True)
            cloud.bind_by_hand(STOCK_HOST, network_id)
            cloud.add_subnet(network_id, **subnet_fields)
            soon(lambda: cloud.stock.serves(network_id))
            cloud.bind_by_hand(second.host, network_id)
            second.take_port(network_id)
            return network_id

        yield add


def ports(cloud, network_id, **fields):
    listed = cloud.rest.send("GET", f"ports?network_id={network_id}")[1]
    return [port for port in listed if fields.items() <= port.items()]


def reserved(cloud, network_id):
    return ports(cloud, network_id, device_id="reserved_dhcp_port")


def warnings(cloud, network_id):
    return " ".join(cloud.report(network_id)["warnings"])


def assert_lsn_has_the_only_port(cloud, network_id):
    held = [(port["device_id"], port["mac_address"]) for port in ports(cloud, network_id)]
    lsn_mac = cloud.nsx.plugged_port(network_id)["mac_address"]
    assert held == [(dhcp_device_id("lsn-1", network_id), lsn_mac)]
    return True


def roll_back_to_the_stock_agent(cloud, network_id):
    cloud.mark_dead("network-2")
    assert cloud.roll_back(network_id)[0] == 204
    assert cloud.hosts(network_id) == [STOCK_HOST]


def test_a_spare_port_keeps_its_address_for_one_lease(cloud, add_twice_hosted_network):
    network_id = add_twice_hosted_network(allocation_pools=TWO_ADDRESSES)
    start = time.monotonic()
    assert cloud.migrate(network_id)[0] == 201
    assert cloud.rest.try_create("port", network_id=network_id)[0] == 409
    [spare] = reserved(cloud, network_id)
    assert f"spare DHCP port {spare['id']}" in warnings(cloud, network_id)

    soon(lambda: assert_lsn_has_the_only_port(cloud, network_id))
    assert time.monotonic() - start > LEASE_SECONDS
    assert "spare" not in warnings(cloud, network_id)
    assert cloud.add_instance({"network_id": network_id})["fixed_ips"] == spare["fixed_ips"]


def test_a_rollback_and_a_second_migration_free_no_address_early(cloud, add_twice_hosted_network):
    network_id = add_twice_hosted_network()
    original = {port["id"] for port in ports(cloud, network_id)}
    assert cloud.migrate(network_id)[0] == 201
    roll_back_to_the_stock_agent(cloud, network_id)
    assert {port["id"] for port in ports(cloud, network_id)} == original
    [in_use] = ports(cloud, network_id, device_id=dhcp_device_id(STOCK_HOST, network_id))
    assert "Spare" not in in_use["description"]

    start = time.monotonic()
    assert cloud.migrate(network_id, force=True)[0] == 201
    [left] = soon(lambda: len(left := ports(cloud, network_id)) == 1 and left)
    assert left["id"] == in_use["id"] or time.monotonic() - start > LEASE_SECONDS
    assert_lsn_has_the_only_port(cloud, network_id)


def test_a_spare_port_that_an_agent_takes_back_is_not_deleted(cloud, add_twice_hosted_network):
    network_id = add_twice_hosted_network()
    assert cloud.migrate(network_id)[0] == 201
    assert cloud.roll_back(network_id)[0] == 204
    # One port is still reserved, and it waits for the second agent however long that takes.
    [waiting] = reserved(cloud, network_id)
    time.sleep(LEASE_SECONDS + 3)
    taken = dhcp_device_id("network-2", network_id)
    assert cloud.rest.try_update("port", waiting["id"], device_id=taken)[0] == 200
    soon(lambda: not any("Spare" in port["description"] for port in ports(cloud, network_id)))
    assert len(cloud.dhcp_ports(network_id)) == 2


def test_dnsmasq_does_not_give_guests_a_spare_port_as_their_resolver(
    cloud, add_twice_hosted_network
):
    network_id = add_twice_hosted_network(dns_nameservers=[])
    assert cloud.migrate(network_id)[0] == 201
    roll_back_to_the_stock_agent(cloud, network_id)
    [served_from] = cloud.dhcp_ports(network_id)
    assert len(ports(cloud, network_id)) == 2

    port = cloud.add_instance({"network_id": network_id})
    with cloud.guest(port) as guest:
        resolver = served_from["fixed_ips"][0]["ip_address"]
        soon(lambda: (guest.lease(tries=2) or {}).get("dns") == resolver)
    soon(lambda: {p["id"] for p in ports(cloud, network_id)} == {served_from["id"], port["id"]})


def test_a_network_that_is_down_keeps_one_port_for_its_lsn(cloud):
    with cloud.another_agent("network-2") as one, cloud.another_agent("network-3") as other:
        network_id = cloud.add_network(legacy=True, admin_state_up=False)
        cloud.bind_by_hand(one.host, network_id)
        cloud.bind_by_hand(other.host, network_id)
        cloud.add_subnet(network_id)
        original = {agent.take_port(network_id)["id"] for agent in (one, other)}
        assert cloud.migrate(network_id)[0] == 201
    [kept] = soon(lambda: len(left := ports(cloud, network_id)) == 1 and left)
    assert kept["id"] in original
    assert cloud.rest.try_update("network", network_id, admin_state_up=True)[0] == 200
    soon(lambda: cloud.nsx.plugged_port(network_id))
    assert cloud.nsx.plugged_port(network_id)["mac_address"] == kept["mac_address"]


def test_a_migration_builds_or_fails_though_a_dead_lsn_agent_is_bound(cloud):
    network_id = cloud.add_served_legacy_network()["network_id"]
    [theirs] = cloud.dhcp_ports(network_id)

    def interrupt_a_migration_to(host):
        cloud.sql(
            "REPLACE INTO lsn_network_side VALUES (:id, 'migrating', 'bind', :hosts, '', 0)",
            id=network_id,
            hosts=f'["{STOCK_HOST}"]',
        )
        cloud.bind_by_hand(host, network_id)

    with cloud.another_agent("lsn-2", binary=AGENT_BINARY, agent_mode="combined") as dead:
        cloud.mark_dead(dead.host)
        interrupt_a_migration_to(dead.host)
        cloud.nsx.behave(read_only=True)
        status, error = cloud.migrate(network_id)
        assert (status, "'build the LSN'" in error["message"]) == (503, True), error
        assert cloud.dhcp_ports(network_id)[0]["device_id"] == theirs["device_id"]

        cloud.nsx.behave(read_only=False)
        interrupt_a_migration_to(dead.host)
        assert cloud.migrate(network_id)[0] == 201
        assert cloud.hosts(network_id) == ["lsn-1"]
        assert_lsn_has_the_only_port(cloud, network_id)


def test_a_dhcp_agent_that_is_too_late_for_a_rollback_does_not_start(cloud):
    network_id = cloud.add_served_legacy_network()["network_id"]
    assert cloud.migrate(network_id)[0] == 201
    soon(lambda: not cloud.stock.serves(network_id))
    with cloud.stock.paused():
        start = time.monotonic()
        status, error = cloud.roll_back(network_id)
        waited = time.monotonic() - start
    assert (status, "It is back on its LSN" in error["message"]) == (503, True), error

    cloud.add_served_legacy_network("10.0.0.0/24")  # The agent has caught up once it serves this.
    soon(lambda: not cloud.stock.serves(network_id))
    assert_lsn_has_the_only_port(cloud, network_id)
    assert ROLLBACK_SECONDS < waited < ROLLBACK_TIMEOUT.default
    assert "[lsn] rollback_timeout" in error["message"]
    assert cloud.roll_back(network_id)[0] == 204


def test_a_dhcp_agent_that_serves_beside_the_lsn_is_reported_and_stopped(cloud):
    network_id = cloud.add_served_legacy_network()["network_id"]
    assert cloud.migrate(network_id)[0] == 201
    soon(lambda: not cloud.stock.serves(network_id))
    # While someone holds the network, nothing of it is tidied.
    hold = "UPDATE lsn_network_side SET held_until = :until WHERE network_id = :id"
    cloud.sql(hold, id=network_id, until=int(time.time()) + 600)
    device = {"device_owner": "network:dhcp", "device_id": dhcp_device_id(STOCK_HOST, network_id)}
    stray = cloud.stock_rest.create("port", network_id=network_id, **device)
    transport = transport_for(cloud.neutron.transport_url)
    late = {"network": {"id": network_id}, "priority": 1}
    DhcpAgentsClient(transport).cast({}, STOCK_HOST, "network.create.end", late)
    transport.cleanup()
    soon(lambda: cloud.stock.serves(network_id))
    assert f"the DHCP agent on {STOCK_HOST} may answer beside" in warnings(cloud, network_id)

    cloud.sql(hold, id=network_id, until=0)
    soon(lambda: not cloud.stock.serves(network_id))
    soon(lambda: f"spare DHCP port {stray['id']}" in warnings(cloud, network_id))
    soon(lambda: assert_lsn_has_the_only_port(cloud, network_id))
    assert "DHCP agent" not in warnings(cloud, network_id)


def test_spare_ports_go_though_the_server_died_in_the_move_and_was_restarted(
    cloud, add_twice_hosted_network
):
    finished, broken_off = add_twice_hosted_network(), add_twice_hosted_network()
    assert cloud.migrate(finished)[0] == 201
    cloud.strike("die release_dhcp_agents")
    with pytest.raises(requests.ConnectionError):
        cloud.migrate(broken_off)
    soon(lambda: cloud.nsx.plugged_port(broken_off))
    cloud.restart_server(SERVER_CONFIG, periodic=True)
    assert len(reserved(cloud, broken_off)) == 1
    soon(lambda: assert_lsn_has_the_only_port(cloud, finished))
    soon(lambda: assert_lsn_has_the_only_port(cloud, broken_off))
    soon(lambda: cloud.migrate(broken_off)[0] == 201)
