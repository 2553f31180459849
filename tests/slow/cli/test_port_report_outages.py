"""`port-report` while a part is silent, and on a server without our plugin."""

import contextlib
import time

from tests.support.clouds.kea_cloud import KeaCloud
from tests.support.clouds.port_report import as_admin, as_member, port_report
from tools.lab.deployment import AgentProcess, Simulator
from tools.lab.neutron.counted_cloud import BOUND
from tools.lab.neutron.rest import INSTANCE, Rest
from tools.lab.neutron.runbook import OLD_PLUGIN_CONFIG
from tools.lab.neutron.server import L2Agent, neutron_server
from tools.lab.private_servers import PrivateBroker
from tools.lab.waiting import soon


@contextlib.contextmanager
def within(seconds):
    began = time.monotonic()
    yield
    assert time.monotonic() - began < seconds


def test_a_silent_kea_agent_or_api_is_a_finding(tmp_path):
    with KeaCloud(tmp_path) as cloud:
        subnet = cloud.start().add_subnet(cloud.add_provider_network(), "10.1.0.0/24")
        port, kea = cloud.add_ready_instance(subnet), cloud.lab.daemons[0]
        for number in range(3):
            cloud.add_provider_network(name=f"more-{number}")
        with kea.cut_off():
            with within(35):
                cloud.port_report(port, 1).assert_first("dhcp", "", "check", "unknown")
            soon(lambda: cloud.agent.unwell())
            report = cloud.port_report(port, 1)
            assert sorted(report.states("dhcp")) == ["ok", "unknown"]
            assert kea.url in report.failing[0]["detail"]
        soon(lambda: not cloud.agent.unwell())
        with cloud.agent.paused(), within(35):  # Once, and not once for each of the four networks.
            lsns = cloud.rest.send("GET", "lsns")[1]
        assert ["nothing is known" in str(lsn["report"]) for lsn in lsns] == [True] * 4
        assert "does not answer" in str(lsns[0]["report"])
        cloud.add_ready_instance(subnet)
        with cloud.agent.paused(), within(35):
            cloud.port_report(port, 1).assert_first("agent", "does not answer", "check")
        with cloud.neutron.api_process.paused(), within(69):  # One timeout, and not two.
            cloud.port_report(port, 1).assert_first("port", "", "neutron-server runs", "unknown")


def test_a_broker_that_is_down_is_a_finding(tmp_path):
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(PrivateBroker(tmp_path / "broker"))
        neutron = stack.enter_context(neutron_server(tmp_path, broker.url))
        neutron.configure(OLD_PLUGIN_CONFIG, notifications="noop")
        assert neutron.manage("db-sync").returncode == 0
        neutron.start()
        _, port = served_port(stack, neutron, tmp_path, "[lsn]\nagent_mode = combined")
        soon(lambda: as_admin(neutron.url, "port-report", port["id"]).returncode == 0)
        broker.stop()
        with within(45):
            port_report(neutron.url, port, 1).assert_first("agent", "broker", "check")
        broker.start()


def test_without_the_plugin_it_says_all_that_the_api_can_tell(tmp_path):
    with contextlib.ExitStack() as stack:
        neutron = stack.enter_context(neutron_server(tmp_path))
        neutron.start()
        rest, l2_agent = Rest(neutron.url), L2Agent(neutron.transport_url)
        stack.callback(l2_agent.close)
        for host in ("compute-1", "lsn-1"):
            soon(lambda host=host: l2_agent.report(host))
        agent, port = served_port(stack, neutron, tmp_path, **BOUND)
        l2_agent.wire_until_active(rest, port["id"])
        report = port_report(neutron.url, port, 1)
        report.assert_first("ipam", "lacks our plugin", "net-sync", "unknown")
        assert [row["link"] for row in report.failing] == ["ipam", "dhcp", "options", "metadata"]
        assert "is on an LSN" in report.details("network")

        [ours] = rest.send("GET", "agents?binary=neutron-lsn-agent")[1]
        rest.try_update("agent", ours["id"], admin_state_up=False)
        port_report(neutron.url, port, 1).assert_first("agent", "is disabled", ours["id"])
        agent.wait_for_log("The agent was disabled")

        refused = as_member(neutron.url, "port-report", port["id"])
        assert (refused.returncode, "get_dhcp-agents" in refused.stderr) == (1, True), refused


def served_port(stack, neutron, directory, more="", **fields):
    nsx = stack.enter_context(Simulator(directory, "--no-data-plane"))
    agent = stack.enter_context(AgentProcess(directory, neutron.transport_url, nsx.url, more))
    stack.callback(agent.kill)
    agent.wait_for_log(" networks; we host")
    rest = Rest(neutron.url)
    port = rest.add_port(rest.add_subnet("192.0.2.0/24"), **INSTANCE, **fields)
    soon(lambda: port["mac_address"] in nsx.hosts(port["network_id"]))
    return agent, port
