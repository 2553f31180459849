"""One cloud of this environment's Neutron release, as it takes up neutron-lsn step by step.

The tests run in order. NEUTRON_LSN_TEST_TOOL names the deployment tool whose settings it has.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.agent.fake_server import l2_agent_on
from tests.support.clouds.both_reads import read_both_ways
from tests.support.clouds.deployed_cloud import DeployedCloud
from tools import CLONE
from tools.lab.netbox.drivers import netbox_config
from tools.lab.neutron.dhcp_agents import STOCK_HOST
from tools.lab.neutron.rest import address_of
from tools.lab.neutron.runbook import PLUGIN_CONFIG
from tools.lab.neutron.server import COMPUTE_HOST
from tools.lab.waiting import soon

DNS = "[ml2]\nextension_drivers = dns\n"
INSTANCE = {"device_owner": "compute:nova", "device_id": "instance-1"}
EXAMPLE = CLONE / "examples/tenant-day/events.jsonl"


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with DeployedCloud(tmp_path_factory.mktemp("cloud")) as cloud:
        cloud.start(os.environ.get("NEUTRON_LSN_TEST_TOOL", "kolla-ansible"))
        cloud.restart_server(DNS)
        assert cloud.neutron.manage("db-sync").returncode == 0
        yield cloud


def what_the_guest_gets(cloud, port):
    with cloud.guest(port) as guest:
        lease = soon(guest.lease)
    return {name: lease[name] for name in ("ip", "mask", "router", "dns", "domain", "lease", "mtu")}


def assert_a_new_port_is_served(cloud):
    """The main job. Returns the subnet."""
    subnet = cloud.add_subnet(cloud.add_network(legacy=False))
    soon(lambda: cloud.nsx.plugged_port(subnet["network_id"]))
    port = cloud.rest.add_port(subnet, **INSTANCE, **{"binding:host_id": COMPUTE_HOST})
    cloud.l2_agent.wire_until_active(cloud.rest, port["id"])
    assert cloud.nsx.hosts(subnet["network_id"]) == {port["mac_address"]: address_of(port)}
    assert port["id"] in cloud.agent.ipam(subnet["id"])[address_of(port)]
    lease = what_the_guest_gets(cloud, port)
    assert lease["ip"] == address_of(port)
    assert (lease["domain"], lease["lease"]) == ("cloud.example.org", "600")
    return subnet


def assert_the_server_logged_no_fault_of_ours(cloud):
    assert not re.findall(r"^.*ERROR.*(?:neutron_lsn|lsn_sql).*$", cloud.neutron.log, re.M)


def test_agentless_mode_serves_a_guest_of_the_stock_server(cloud):
    cloud.start_agent("agentless")
    assert "No L2 agent runs as lsn-1" in cloud.manage("check", status=1)
    with l2_agent_on(cloud.client_url):
        cloud.manage("check")
    assert_a_new_port_is_served(cloud)
    cloud.clear()
    cloud.stop_agent()
    cloud.rest.delete("agent", cloud.dhcp_agent("lsn-1"))
    assert_the_server_logged_no_fault_of_ours(cloud)


def test_agent_mode_records_what_a_dhcp_agent_serves(cloud):
    cloud.start_stock_agent()
    cloud.start_agent("agent")
    subnet = cloud.add_subnet(cloud.add_network(legacy=False, name="old"), "10.0.0.0/24")
    port = cloud.rest.add_port(subnet, dns_name="web", **INSTANCE)
    soon(lambda: address_of(port) in cloud.agent.ipam(subnet["id"]))
    assert cloud.hosts(subnet["network_id"]) == [STOCK_HOST]
    cloud.stop_agent()


def test_with_the_plugin_and_lsn_sql_a_guest_gets_the_drivers_address(cloud):
    assert cloud.neutron.manage("ipam-sync", "--grace", 0).returncode == 0
    cloud.restart_server(f"ipam_driver = lsn_sql\n{DNS}{PLUGIN_CONFIG}")
    of_the_server = cloud.neutron.manage("check")
    assert of_the_server.returncode == 0, of_the_server.stdout
    verdicts = [line.split()[0] for line in of_the_server.stdout.splitlines()]
    assert verdicts == ["ok", "ok", "ok", "ok", "skipped", "ok"]
    cloud.start_agent("combined")
    assert "dns_domain" not in cloud.manage("check")
    subnet = assert_a_new_port_is_served(cloud)
    assert cloud.hosts(subnet["network_id"]) == ["lsn-1"]
    assert len(soon(lambda: read_both_ways(cloud.client_url, "lsn-1"))) == 2


def test_a_move_and_its_rollback_change_only_what_the_report_names(cloud):
    [port] = (port for port in cloud.rest.send("GET", "ports")[1] if port["dns_name"] == "web")
    network_id, before = port["network_id"], what_the_guest_gets(cloud, port)
    [loss] = cloud.rows("net-report old")[0]["why_not"]
    assert f"dns_name as host name: {port['id']}" in loss
    assert loss in cloud.rows("net-migrate old", status=1)[0]["detail"]
    [row] = cloud.rows("net-migrate --dry-run --force old")
    assert (row["result"], row["detail"]) == ("would move", loss)

    assert cloud.rows("net-migrate --force old")[0]["result"] == "moved"
    soon(lambda: not cloud.stock.serves(network_id))
    assert cloud.hosts(network_id) == ["lsn-1"]
    assert what_the_guest_gets(cloud, port) == before

    assert cloud.rows("net-rollback old")[0]["result"] == "moved"
    assert (cloud.hosts(network_id), cloud.nsx.lsn(network_id)) == ([STOCK_HOST], None)
    assert what_the_guest_gets(cloud, port) == before


def assert_the_driver_allocates(rest, prefix):
    pool = rest.create("subnetpool", name="pool", prefixes=[f"{prefix}.0.0/16"])
    place = {"network_id": rest.create("network")["id"], "ip_version": 4, "enable_dhcp": False}
    subnet = rest.create("subnet", subnetpool_id=pool["id"], prefixlen=29, **place)
    assert (subnet["cidr"], subnet["gateway_ip"]) == (f"{prefix}.0.0/29", f"{prefix}.0.1")
    pools = [{"start": f"{prefix}.0.2", "end": f"{prefix}.0.4"}]
    body = {"subnet": {"allocation_pools": pools}}
    assert rest.send("PUT", f"subnets/{subnet['id']}", body)[0] == 200
    first = rest.add_port(subnet, f"{prefix}.0.3")
    port = {"network_id": subnet["network_id"], "project_id": subnet["project_id"]}
    status, error = rest.try_create("port", fixed_ips=first["fixed_ips"], **port)
    assert (status, error["type"]) == (409, "IpAddressAlreadyAllocated")
    status, bulk = rest.send("POST", "ports", {"ports": [port, port]})
    assert (status, sorted(map(address_of, bulk))) == (201, [f"{prefix}.0.2", f"{prefix}.0.4"])
    status, error = rest.try_create("port", **port)
    assert (status, error["type"]) == (409, "IpAddressGenerationFailure")
    rest.delete("port", first)
    assert address_of(rest.add_port(subnet)) == f"{prefix}.0.3"
    return subnet


def test_lsn_sql_answers_ipam_requests_also_inside_a_reader(cloud):
    subnet = assert_the_driver_allocates(cloud.rest, "10.1")
    script = [sys.executable, "-P", Path(__file__).with_name("read_subnet.py")]
    script += [cloud.neutron.config_file, subnet["id"]]
    # The queue manager needs a process group whose leader lives.
    read = subprocess.run(script, capture_output=True, text=True, process_group=0)
    assert read.stdout == "10.1.0.0/29 10.1.0.1\n", read.stderr


def test_the_other_commands_work(cloud):
    assert cloud.listed("net-sync") == []
    assert cloud.listed("ipam-sync", "--dry-run", "--grace", 0) == []
    assert cloud.listed("ipam-usage")[0]["percent"] == 100
    assert any(row["hosts"] for row in cloud.listed("replay", EXAMPLE))
    assert_the_server_logged_no_fault_of_ours(cloud)


def test_netbox_follows_lsn_sql_and_then_allocates(cloud, netbox):
    def recorded(subnet):
        return {a.address for a in netbox.api.ipam.ip_addresses.filter(parent=subnet["cidr"])}

    config = netbox_config(url=netbox.url, token=netbox.least_token)
    (cloud.directory / "netbox.conf").write_text(config)
    with_netbox = ["--config-file", cloud.directory / "netbox.conf"]
    cloud.stop_agent()
    cloud.manage(*with_netbox, "db-sync")
    own_database = f"[database]\nconnection = sqlite:///{cloud.directory}/following.sqlite"
    cloud.start_agent("combined", config + own_database)
    cloud.manage("check")
    soon(lambda: "10.1.0.3/29" in recorded({"cidr": "10.1.0.0/29"}))
    cloud.stop_agent()

    assert cloud.neutron.manage(*with_netbox, "ipam-sync", "--grace", 0).returncode == 0
    cloud.restart_server(f"{config}{DNS}{PLUGIN_CONFIG}")
    subnet = assert_the_driver_allocates(cloud.rest, "10.2")
    assert recorded(subnet) >= {f"10.2.0.{n}/29" for n in (2, 3, 4)}
    assert_the_server_logged_no_fault_of_ours(cloud)


def test_the_cloud_goes_back_to_neutrons_own_allocator(cloud):
    cloud.neutron.stop()
    assert cloud.neutron.manage("ipam-sync", "--to-internal").returncode == 0
    cloud.restart_server(DNS)
    [subnet] = cloud.rest.send("GET", "subnets?cidr=10.2.0.0/29")[1]
    status, error = cloud.rest.try_create("port", network_id=subnet["network_id"])
    assert (status, error["type"]) == (409, "IpAddressGenerationFailure")
