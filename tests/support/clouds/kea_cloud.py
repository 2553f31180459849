"""A cloud with provider networks, the stock DHCP agent, and an agent whose back end is Kea."""

import contextlib
import itertools
import json
import re

from tests.support.clouds.combined_cloud import CombinedCloud
from tools import CLONE
from tools.lab.commands import manage
from tools.lab.deployment import METADATA, AgentProcess
from tools.lab.kea.lab import KeaLab
from tools.lab.neutron.counted_cloud import provider_vlan
from tools.lab.neutron.dhcp_agents import STOCK_HOST
from tools.lab.neutron.server import COMPUTE_HOST
from tools.lab.processes import free_port
from tools.lab.waiting import soon

MANUAL = (CLONE / "docs/kea.md").read_text()
KEA_HOST = "kea-1"
#: Neutron gives a tenant's network a VLAN on rack1.
PROVIDER_CLOUD = """\
service_plugins = router,segments{lsn}
dns_domain = cloud.example.org.
dhcp_lease_duration = 600
[ml2]
type_drivers = flat,vlan,vxlan
project_network_types = vlan
tenant_network_types = vlan
extension_drivers = dns
[ml2_type_vlan]
network_vlan_ranges = rack1:3000:3999,rack2:3000:3999,rack9:3000:3000
[DEFAULT]
"""


class KeaCloud(CombinedCloud):
    stock_server_config = PROVIDER_CLOUD.format(lsn="")
    stock_agent_config = "dns_domain = cloud.example.org.\ndhcp_lease_duration = 600"

    def start(self, server_config="", **processes):
        self.lab = self.enter_context(KeaLab(self.directory)).start()
        self._vlans = itertools.count(100)
        super().start(server_config, self.stock_agent_config, **processes)
        for host in (STOCK_HOST, COMPUTE_HOST):
            self.l2_agent.report(host, bridge_mappings={"rack1": "br-rack1"})
        return self

    def restart_server(self, config="", **processes):
        super().restart_server(PROVIDER_CLOUD.format(lsn=",lsn") + config, **processes)

    def start_agent(self, more=""):
        self.agent = self.kea_agent(KEA_HOST, more)

    def kea_agent(self, host, more=""):
        agent = self.launch_kea_agent(host, more)
        agent.wait_for_log(" networks; we host")
        return agent

    def launch_kea_agent(self, host, more=""):
        """On the manual's own lines, with the lab's addresses."""
        [documented, *_] = re.findall(r"^```ini\n(.*?)^```", MANUAL, re.M | re.S)
        directory, port = self.directory / host, free_port()
        directory.mkdir(exist_ok=True)
        (file := directory / "agent.conf").write_text(f"""\
{documented}
[DEFAULT]
host = {host}
transport_url = {self.neutron.transport_url}
dns_domain = cloud.example.org.
dhcp_lease_duration = 600
[agent]
report_interval = 2
[database]
connection = sqlite:///{self.directory}/agents.sqlite
[monitoring]
enabled = true
bind_port = {port}
probe_interval = 1
{METADATA}
[kea]
dhcp4_urls = {", ".join(self.lab.urls(4))}
dhcp6_urls = {", ".join(self.lab.urls(6))}
physical_networks = rack1, rack2
allowed_prefixes = 10.0.0.0/8, 2001:db8::/32
{more}
""")
        agent = AgentProcess(directory, config_files=[file])
        agent.monitoring_url = f"http://127.0.0.1:{port}"
        return agent

    @contextlib.contextmanager
    def second_agent(self, host):
        """It is always unregistered, or Neutron would give it the networks of later tests."""
        agent = self.kea_agent(host)
        try:
            yield agent
            self.wait_for_heartbeat(host)
        finally:
            agent.stop()
            self.rest.delete("agent", self.dhcp_agent(host))

    @contextlib.contextmanager
    def dead_agent(self):
        """Neutron knows that it is dead. Afterwards it is started again."""
        self.wait_for_heartbeat(KEA_HOST)
        self.agent.kill()
        self.mark_dead(KEA_HOST)
        try:
            yield
        finally:
            self.agent.stop()
            self.start_agent()

    def manage(self, *arguments):
        return manage(*self.agent.config_arguments, *arguments)

    def find_planted(self, plant_fault, look):
        """Return the result of `look`, which asserts that it has found the fault.

        A resync may repair the fault first. Only then is it planted again.
        """
        for _ in range(4):
            repairs = self.agent.metric("repairs_total")
            plant_fault()
            try:
                return look()
            except AssertionError:
                if self.agent.metric("repairs_total") == repairs:
                    raise
        raise AssertionError("the agent keeps repairing the fault unasked")

    def only_difference(self):
        """The one row that net-sync lists."""
        result = self.manage("net-sync", "-f", "json")
        rows = json.loads(result.stdout)
        assert len(rows) == 1, result.stdout + result.stderr
        return rows[0]

    def provider(self, physical_network="rack1"):
        return provider_vlan(next(self._vlans), physical_network)

    def add_provider_network(self, link=None, *, legacy=False, **fields):
        rest = self.stock_rest if legacy else self.rest
        network_id = rest.create("network", **(self.provider() | fields))["id"]
        if link:
            (self._bridges / network_id).write_text(link.bridge)
        return network_id

    def add_instance(self, subnet, **fields):
        """Bound, since the server takes seconds over the report of each unbound one."""
        return super().add_instance(subnet, **{"binding:host_id": COMPUTE_HOST} | fields)

    def add_ready_instance(self, subnet, **fields):
        port = self.add_instance(subnet, **fields)
        self.l2_agent.wire_until_active(self.rest, port["id"])
        return port

    def status_of(self, port):
        return self.rest.send("GET", f"ports/{port['id']}")[1]["status"]

    def clear(self):
        super().clear()
        soon(lambda: not any(daemon.subnets() for daemon in self.lab.daemons))
        assert "Traceback" not in self.agent.log
