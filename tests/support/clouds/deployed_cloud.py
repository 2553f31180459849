"""A stock cloud with a deployment tool's neutron.conf, which an operator then changes."""

import contextlib
import json

from neutron_lsn.nsx.simulator.cluster import DEFAULT_CLUSTER_ID
from tests.support import deployment_tools
from tests.support.clouds.combined_cloud import CombinedCloud
from tools.lab.commands import manage
from tools.lab.deployment import METADATA, AgentProcess, Simulator
from tools.lab.neutron.dhcp_agents import STOCK_HOST, StockDhcpAgent
from tools.lab.neutron.server import L2Agent, neutron_server
from tools.lab.waiting import soon

#: What the tests' neutron-server, which is not under uWSGI or systemd, cannot take from a tool.
_SERVER_ONLY = """\
[DEFAULT]
use_journal = false
[oslo_messaging_rabbit]
heartbeat_in_pthread = false
"""


class DeployedCloud(CombinedCloud):
    def start(self, tool):
        self.neutron = neutron = self.enter_context(neutron_server(self.directory))
        self.nsx = self.enter_context(Simulator(self.directory))
        self.callback(deployment_tools.remove_queue_counters, neutron.transport_url)
        self.callback(lambda: self.agent and self.agent.stop())
        self.callback(lambda: self.agent and self.agent.kill())
        self._settings = deployment_tools.settings_of(
            tool, self.directory, neutron.transport_url, neutron.database_url
        )
        self.client_url = deployment_tools.url_with_queues_of(tool, neutron.transport_url)
        self.l2_agent = self.enter_context(contextlib.closing(L2Agent(self.client_url)))
        neutron.server_only = _SERVER_ONLY
        return self

    def restart_server(self, config="", **environment):
        self.neutron.stop()
        self.neutron.environment = environment
        self.neutron.configure(f"{self._settings}[DEFAULT]\n{config}")
        self.neutron.start()
        soon(self.l2_agent.report)

    def start_stock_agent(self):
        self.l2_agent.report(STOCK_HOST)
        more = "dns_domain = cloud.example.org.\ndhcp_lease_duration = 600\n"
        # A restart of the server may lose its call. By default it would then report no port
        # ready for up to two minutes, and a rollback waits for that report.
        more += "rpc_response_timeout = 10"
        stock = StockDhcpAgent(self.directory, self.client_url, self._bridges, more)
        self.stock = self.enter_context(stock)
        self.stock.wait_until(lambda: self.dhcp_agent(STOCK_HOST))

    def start_agent(self, mode="combined", more="", **environment):
        self.launch_agent(mode, more, **environment)
        self.agent.wait_for_log(" networks; we host")

    def launch_agent(self, mode, more="", **environment):
        """On the server's own file, and a second with only what that cannot know."""
        own_file = self.directory / "agent.conf"
        own_file.write_text(f"""\
[DEFAULT]
host = lsn-1
nsx_controllers = {self.nsx.url}
default_service_cluster_uuid = {DEFAULT_CLUSTER_ID}
[agent]
report_interval = 1
[nsx]
agent_mode = {mode}
{METADATA}
[DEFAULT]
{more}
""")
        files = [self.neutron.config_file, own_file]
        self.agent = AgentProcess(self.directory, config_files=files, **environment)

    def stop_agent(self):
        assert self.agent.stop() == 0
        assert "Traceback" not in self.agent.log
        assert "hunter2" not in self.agent.log

    def manage(self, *arguments, status=0, **environment):
        """On the agent's files."""
        result = manage(*self.agent.config_arguments, *arguments, **environment)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout

    def listed(self, *arguments, **options):
        return json.loads(self.manage(*arguments, "-f", "json", **options))
