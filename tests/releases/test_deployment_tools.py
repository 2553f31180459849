"""The agent and its commands on each tool's neutron.conf, with this environment's libraries."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from neutron_lsn.nsx.simulator.cluster import DEFAULT_CLUSTER_ID
from tests.support import deployment_tools, payloads
from tests.support.agent.fake_server import l2_agent_on, server_on
from tools.lab import servers
from tools.lab.commands import manage_afresh
from tools.lab.deployment import METADATA, AgentProcess, Simulator
from tools.lab.nsx import ZONE


@pytest.fixture
def transport_url():
    with servers.virtual_host() as url:
        yield url
        deployment_tools.remove_queue_counters(url)


@pytest.mark.parametrize("tool", deployment_tools.TOOLS)
def test_a_port_is_served_on_the_tools_file(tool, transport_url, tmp_path):
    with (
        servers.empty_database("mariadb") as database_url,
        Simulator(tmp_path, "--no-data-plane") as nsx,
        server_on(deployment_tools.url_with_queues_of(tool, transport_url)) as (neutron, client),
        l2_agent_on(deployment_tools.url_with_queues_of(tool, transport_url)),
    ):
        files = tmp_path / "neutron.conf", tmp_path / "agent.conf"
        files[0].write_text(
            deployment_tools.settings_of(tool, tmp_path, transport_url, database_url)
        )
        files[1].write_text(
            f"[DEFAULT]\nhost = lsn-1\nnsx_controllers = {nsx.url}\ndefault_tz_uuid = {ZONE}\n"
            f"default_service_cluster_uuid = {DEFAULT_CLUSTER_ID}\n[nsx]\nagent_mode = agentless\n"
            f"{METADATA}"
        )
        (tmp_path / "lock").rmdir()  # As on a machine without neutron-server.
        assert manage_afresh("--config-file", files[0], "db-sync").returncode == 0
        neutron.learn("subnet.create.end", {"subnet": payloads.subnet()})
        with AgentProcess(tmp_path, config_files=files) as agent:
            agent.wait_for_log("Read 1 networks")
            with ThreadPoolExecutor() as threads:
                checks = threads.map(
                    lambda _: manage_afresh(*agent.config_arguments, "check"), range(2)
                )
                for check in checks:
                    assert (check.returncode, check.stderr) == (0, ""), check.stdout
            for port_id, address, route in (
                ("A", "192.0.2.10", {"server": "lsn-1"}),
                ("B", "192.0.2.11", {"fanout": True}),
            ):
                neutron.learn("port.create.end", body := {"port": payloads.port(port_id, address)})
                client.prepare(**route).cast({}, "port_create_end", payload=body)
                agent.wait_until(lambda port_id=port_id: port_id in neutron.ready, timeout=30)
            options = nsx.plugged_port(payloads.NET)["dhcp_options"]
            assert options["domain_name"] == "cloud.example.org"
            assert options["default_lease_time"] == "600"
            assert agent.stop() == 0
        assert "Traceback" not in agent.log
        assert "hunter2" not in agent.log
        assert not (tmp_path / "lock").exists()
