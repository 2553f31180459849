"""The plugin follows capabilities: the manual's back end beside NSX and the stock DHCP agent."""

import contextlib

import pytest

from neutron_lsn.model.capabilities import Capabilities
from neutron_lsn.rpc.neutron import AGENT_BINARY
from tests.support.agent.fake_server import server_on
from tests.support.clouds.combined_cloud import CombinedCloud
from tools.lab.commands import manage
from tools.lab.deployment import SLOW_HEARTBEAT, AgentProcess
from tools.lab.neutron.dhcp_agents import STOCK_HOST
from tools.lab.neutron.rest import Rest, address_of, upper_pool
from tools.lab.neutron.server import COMPUTE_HOST, PROJECT
from tools.lab.processes import free_port
from tools.lab.servers import virtual_host
from tools.lab.waiting import soon

SECOND = "203.0.113.0/24"
EXTERNAL = {"router:external": True}


def start_files_agent(directory, transport_url, installed, mode="combined"):
    port = free_port()
    (directory / "default").mkdir()
    more = (
        f"host = files-1\nnsx_controllers =\n[lsn]\nagent_mode = {mode}\nbackend = files\n"
        f"[files]\nfolder = {directory}\n[monitoring]\nenabled = true\nbind_port = {port}\n"
        f"{SLOW_HEARTBEAT}"
    )
    agent = AgentProcess(directory, transport_url, "", more, PYTHONPATH=str(installed))
    agent.monitoring_url = f"http://127.0.0.1:{port}"
    return agent


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with CombinedCloud(tmp_path_factory.mktemp("cloud")) as cloud:
        yield cloud.start()


@pytest.fixture
def cloud(running):
    yield running
    running.clear()


@pytest.fixture
def files(cloud, tmp_path, documented_backend):
    """Gives the lines of a network's file."""
    with start_files_agent(tmp_path, cloud.neutron.transport_url, documented_backend) as agent:
        agent.wait_for_log(" networks; we host")
        cloud.files_agent = agent
        yield lambda key: [
            n for f in tmp_path.glob(f"*/{key}.hosts") for n in f.read_text().split()
        ]
        cloud.clear()
        soon(lambda: not list(tmp_path.glob("*/*.hosts")))
    assert "Traceback" not in agent.log
    cloud.rest.delete("agent", cloud.dhcp_agent("files-1"))


def line_of(port):
    return f"{port['mac_address']},{port['fixed_ips'][0]['ip_address']}"


def test_an_external_network_goes_to_the_back_end_that_serves_it(cloud, files, documented_backend):
    network_id = cloud.rest.create("network", **EXTERNAL)["id"]
    assert cloud.hosts(network_id) == ["files-1"]
    cloud.add_subnet(network_id)
    second = cloud.add_subnet(network_id, SECOND)
    port = cloud.add_instance(second, address="203.0.113.9", **{"binding:host_id": COMPUTE_HOST})
    cloud.l2_agent.wire_until_active(cloud.rest, port["id"])
    assert (files(network_id), cloud.dhcp_ports(network_id)) == ([line_of(port)], [])

    dhcpv6 = {"cidr": "2001:db8::/64", "ip_version": 6, "ipv6_address_mode": "dhcpv6-stateful"}
    status, error = cloud.rest.try_create("subnet", network_id=network_id, **dhcpv6)
    assert (status, "no DHCPv6" in error["message"]) == (409, True)

    agent, path = cloud.files_agent, {"PYTHONPATH": str(documented_backend)}
    soon(lambda: agent.unwell() == {})
    assert (
        "\nok      files           it writes to"
        in manage(*agent.config_arguments, "check", **path).stdout
    )
    [file] = agent.config_file.parent.glob("*/*.hosts")
    file.write_text("")
    result = manage(*agent.config_arguments, "net-sync", network_id, "-f", "value", **path)
    assert result.stdout == f"{network_id} files {file.name} differs True\n", result.stderr
    assert files(network_id) == [line_of(port)]


def test_a_network_with_two_subnets_migrates_to_the_back_end_that_serves_both(cloud, files):
    subnet = cloud.add_served_legacy_network(**upper_pool("192.0.2"))
    network_id = subnet["network_id"]
    second = cloud.add_subnet(network_id, SECOND, **upper_pool("203.0.113"))
    ports = (
        cloud.add_instance(subnet, address="192.0.2.9"),
        cloud.add_instance(second, address="203.0.113.9"),
    )
    assert cloud.report(network_id)["why_not"] == []
    status, lsn = cloud.migrate(network_id)
    assert (status, cloud.hosts(network_id)) == (201, ["files-1"]), lsn
    assert sorted(files(network_id)) == sorted(map(line_of, ports))
    assert any("spare DHCP port" in warning for warning in lsn["report"]["warnings"])

    assert cloud.roll_back(network_id)[0] == 204
    assert (cloud.hosts(network_id), files(network_id)) == ([STOCK_HOST], [])


def test_with_nsx_alone_an_external_network_stays_with_dhcp_agents(cloud):
    network_id = cloud.rest.create("network", **EXTERNAL)["id"]
    assert cloud.report(network_id)["why_not"] == ["it is an external network"]


def test_of_the_agents_that_share_servers_only_the_rows_holder_gets_networks(cloud):
    capabilities = Capabilities(external_networks=True, writer_group="pair").as_dict()
    state = {"binary": AGENT_BINARY, "agent_mode": "combined", "capabilities": capabilities}
    with contextlib.ExitStack() as stack:
        first, second = (stack.enter_context(cloud.another_agent(h, **state)) for h in "ab")
        assert (second.hold_writer("pair"), first.hold_writer("pair")) == (True, False)
        network_ids = [cloud.rest.create("network", **EXTERNAL)["id"] for _ in range(2)]
        assert [cloud.hosts(key) for key in network_ids] == [["b"]] * 2

        cloud.sql("UPDATE lsn_writer SET held_until = 0")
        assert (first.hold_writer("pair"), second.hold_writer("pair")) == (True, False)
        first.list_networks()
        assert [cloud.hosts(key) for key in network_ids] == [["a"]] * 2


def test_a_member_who_shares_its_network_cannot_take_anothers_address(cloud):
    member = Rest(cloud.neutron.url, "b2" * 16, "member,reader")
    cloud.add_switch(network_id := member.create("network")["id"])
    subnet = member.add_subnet_to(network_id, "192.0.2.0/24")
    policy = {"object_type": "network", "action": "access_as_shared", "target_tenant": PROJECT}
    member.create("rbac-policy", object_id=network_id, **policy)
    pair = {"allowed_address_pairs": [{"ip_address": address_of(cloud.add_instance(subnet))}]}
    own = member.add_port(subnet)
    status, error = member.try_update("port", own["id"], **pair)
    assert (status, error["type"]) == (409, "WouldAllowSpoofing")
    assert cloud.rest.try_update("port", own["id"], **pair)[0] == 200
    assert f"port {own['id']} can pose as" in str(cloud.report(network_id)["warnings"])
    member.delete("port", own)


def test_a_back_end_without_dhcp_ports_waits_for_the_plugin(tmp_path, documented_backend):
    with (
        virtual_host() as url,
        server_on(url) as (neutron, _),
        start_files_agent(tmp_path, url, documented_backend, "agentless") as agent,
    ):
        agent.wait_for_log("[lsn] backend: files needs our plugin")
    assert neutron.reports == []
