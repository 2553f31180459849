"""A cloud that runs OVN: IPAM and agent mode work, and NSX is refused. The tests run in order."""

import re

import pytest

from tests.support.clouds.deployed_cloud import DeployedCloud
from tools.lab.netbox.drivers import netbox_config
from tools.lab.neutron.ovn import Ovn
from tools.lab.neutron.runbook import PLUGIN_CONFIG
from tools.lab.waiting import soon

REASON = "OVN answers DHCP and metadata itself"


@pytest.fixture(scope="module")
def ovn():
    with Ovn() as ovn:
        yield ovn.start()


@pytest.fixture(scope="module")
def cloud(tmp_path_factory, ovn):
    with DeployedCloud(tmp_path_factory.mktemp("cloud")) as cloud:
        cloud.start("devstack")
        restart(cloud, ovn)
        assert cloud.neutron.manage("db-sync").returncode == 0
        yield cloud


def restart(cloud, ovn, config="", drivers="ovn", services="ovn-router"):
    """OVN is in a file of the server's own, like ml2_conf.ini, so the agent has to find out."""
    cloud.neutron.server_only = (
        f"[DEFAULT]\nservice_plugins = {services}\n{ovn.neutron_config(drivers)}"
    )
    cloud.restart_server(config, ASGI_WORKERS="1")


def add_port_that_ovn_serves(cloud, ovn, cidr):
    subnet = cloud.rest.add_subnet(cidr)
    port = cloud.rest.add_port(subnet, device_owner="compute:nova")
    address = port["fixed_ips"][0]["ip_address"]
    assert f"{port['mac_address']} {address}" in ovn.nbctl("lsp-get-addresses", port["id"])
    assert cidr in ovn.nbctl("lsp-get-dhcpv4-options", port["id"])
    return subnet, port["id"], address


def test_agent_mode_records_the_addresses(cloud, ovn):
    cloud.start_agent("agent")
    cloud.manage("check")
    subnet, port_id, address = add_port_that_ovn_serves(cloud, ovn, "10.0.0.0/24")
    soon(lambda: port_id in cloud.agent.ipam(subnet["id"]).get(address, ""))
    cloud.rest.delete("port", {"id": port_id})
    soon(lambda: address not in cloud.agent.ipam(subnet["id"]))
    cloud.stop_agent()


def test_without_the_plugin_check_refuses_nsx_and_the_agent_builds_nothing(cloud):
    cloud.start_agent("agentless")
    cloud.agent.wait_for_log(REASON)
    assert REASON in cloud.manage("check", status=1)
    new = cloud.add_subnet(cloud.add_network(legacy=False), "10.4.0.0/24")
    cloud.agent.wait_until(lambda: re.search(f"{new['network_id']}.*{REASON}", cloud.agent.log))
    cloud.stop_agent()
    cloud.rest.delete("agent", cloud.dhcp_agent("lsn-1"))
    assert cloud.nsx.state()["writes"] == 1, "the test's own switch"
    assert cloud.rest.send("GET", "ports?device_owner=network:dhcp")[1] == []


def test_the_plugin_loads_with_lsn_sql_and_refuses_nsx(cloud, ovn):
    assert cloud.neutron.manage("ipam-sync", "--grace", 0).returncode == 0
    restart(cloud, ovn, f"ipam_driver = lsn_sql\n{PLUGIN_CONFIG}", "ovn,lsn", "ovn-router,lsn")
    subnet, port_id, address = add_port_that_ovn_serves(cloud, ovn, "10.1.0.0/24")
    assert port_id in cloud.agent.ipam(subnet["id"])[address]

    status, error = cloud.migrate(subnet["network_id"])
    assert (status, REASON in error["message"]) == (400, True)
    assert cloud.report(subnet["network_id"])["type"] == "agent"
    cloud.launch_agent("combined")
    assert cloud.agent.wait() == 1
    assert f"[nsx] agent_mode: {REASON}" in cloud.agent.log.splitlines()[-1]
    assert REASON in cloud.manage("check", status=1)
    assert (cloud.dhcp_agent("lsn-1"), cloud.nsx.state()["lsns"]) == (None, [])


def test_netbox_allocates(cloud, ovn, netbox):
    restart(cloud, ovn, netbox_config(url=netbox.url, token=netbox.least_token))
    assert cloud.neutron.manage("db-sync").returncode == 0
    subnet, port_id, address = add_port_that_ovn_serves(cloud, ovn, "10.2.0.0/24")
    records = netbox.api.ipam.ip_addresses
    [record] = records.filter(cf_neutron_subnet=subnet["id"], address=address)
    cloud.rest.delete("port", {"id": port_id})
    assert records.get(record.id) is None
