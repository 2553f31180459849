"""Our agent and a real neutron-server, which counts the work that the agent causes it."""

import contextlib
import dataclasses
import itertools
import sys
import time
from collections import Counter
from pathlib import Path

from neutron_lsn.rpc.lsn_api import DhcpAgentsClient
from tools.lab import usage
from tools.lab.deployment import AgentProcess, Simulator
from tools.lab.kea.daemon import KeaDaemon
from tools.lab.neutron.rest import INSTANCE, RESOLVER, Rest
from tools.lab.neutron.runbook import PLUGIN_CONFIG
from tools.lab.neutron.server import COMPUTE_HOST, PROJECT, L2Agent, neutron_server, transport_for
from tools.lab.processes import free_port
from tools.lab.waiting import eventually, soon

BOUND = {"binding:host_id": COMPUTE_HOST}
VLANS = """\
[ml2]
type_drivers = vlan
project_network_types = vlan
tenant_network_types = vlan
[ml2_type_vlan]
network_vlan_ranges = rack1:3000:3999
"""

_LAUNCHER = "counted_rpc_server.py"
_QUIET_SECONDS = 1.5


def provider_vlan(number, physical_network="rack1"):
    """The fields by which an administrator names a VLAN."""
    values = {"network_type": "vlan", "physical_network": physical_network}
    return {f"provider:{k}": v for k, v in (values | {"segmentation_id": number}).items()}


@dataclasses.dataclass
class Cost:
    #: These two are by RPC method.
    calls: Counter = dataclasses.field(default_factory=Counter)
    statements: Counter = dataclasses.field(default_factory=Counter)
    #: Until the server's last statement.
    seconds: float = 0
    server_cpu_seconds: float = 0


class CountedCloud(contextlib.ExitStack):
    """Its back end is Kea, or else the NSX simulator. Neither has a data plane."""

    def __init__(self, directory, *, plugin=True, kea=False):
        super().__init__()
        self.directory, self._plugin, self._kea = directory, plugin, kea
        self._numbers = itertools.count(1)
        self.agent = None

    def start(self):
        self.neutron = neutron = self.enter_context(neutron_server(self.directory))
        neutron.rpc_server = [sys.executable, "-P", Path(__file__).with_name(_LAUNCHER)]
        neutron.environment = usage.marking(self.directory)
        neutron.configure(PLUGIN_CONFIG * self._plugin + VLANS, notifications="noop")
        assert neutron.manage("db-sync").returncode == 0
        neutron.start()
        self.rest = Rest(neutron.url)
        transport = transport_for(neutron.transport_url)
        self.callback(transport.cleanup)
        self._agents = DhcpAgentsClient(transport)
        self.l2_agent = self.enter_context(contextlib.closing(L2Agent(neutron.transport_url)))
        for host in (COMPUTE_HOST, "lsn-1"):  # A stock server wants one beside a DHCP agent.
            soon(lambda host=host: self.l2_agent.report(host, {"rack1": "br-rack1"}))
        if self._kea:
            self.kea = self.enter_context(KeaDaemon(4)).start()
            url = self.kea.url
            self._backend = f"backend = kea\n[kea]\nphysical_networks = rack1\ndhcp4_urls = {url}"
            self._nsx_url = ""
        else:
            self._nsx_url = self.enter_context(Simulator(self.directory, "--no-data-plane")).url
            self._backend = ""
        self.callback(lambda: self.agent and self.agent.kill())
        self.restart_agent()
        return self

    def restart_agent(self):
        if self.agent:
            self.agent.kill()
        port, mode = free_port(), "combined" if self._plugin else "agentless"
        more = (
            f"debug = false\nresync_interval = 0\nresync_rate = 0\n[agent]\nreport_interval = 30\n"
            f"[monitoring]\nenabled = true\nbind_port = {port}\n"
            f"[lsn]\nagent_mode = {mode}\n{self._backend}"
        )
        self.agent = AgentProcess(self.directory, self.neutron.transport_url, self._nsx_url, more)
        self.agent.monitoring_url = f"http://127.0.0.1:{port}"
        self._await_resyncs(1)

    def resync(self):
        done = self.agent.log.count(" networks; we host")
        self._agents.cast({}, "lsn-1", "agent_updated", {"admin_state_up": True})
        self._await_resyncs(done + 1)

    def add_network(self, ports):
        """With that many bound instance ports. Returns its subnet."""
        n = next(self._numbers)
        network = self.rest.create("network", **provider_vlan(n))
        place = {"network_id": network["id"], "cidr": f"10.{n // 256}.{n % 256}.0/24"}
        subnet = self.rest.create("subnet", ip_version=4, **place, **RESOLVER)
        self.add_instances(subnet, ports, **BOUND)
        return subnet

    def add_instances(self, subnet, count, **fields):
        port = {"network_id": subnet["network_id"], "project_id": PROJECT, **INSTANCE, **fields}
        status, ports = self.rest.send("POST", "ports", {"ports": [port] * count})
        assert status == 201, ports
        return ports

    def blocked(self):
        """The ids of the ports that wait for DHCP."""
        query = (
            "SELECT id FROM ports JOIN provisioningblocks USING (standard_attr_id) "
            "WHERE entity IN ('DHCP', 'LSN')"
        )
        return {row.id for row in self.neutron.sql(query)}

    def time_a_boot(self, subnet):
        """From the request for a bound port until it is ACTIVE, with an L2 agent that is prompt."""
        began = time.monotonic()
        port = self.rest.add_port(subnet, **INSTANCE, **BOUND)
        eventually(lambda: port["id"] not in self.blocked(), timeout=600, pause=0.01)
        self.l2_agent.wire_until_active(self.rest, port["id"])
        return time.monotonic() - began

    def settle(self):
        """Wait until the agent has reported all, and the server has gone quiet."""
        began = time.time()  # Earlier silence proves nothing: an event may still be on its way.

        def is_quiet():
            silence = time.time() - max(began, self._counts.stat().st_mtime)
            work = ("queue_depth", "unreported_ports")
            return silence > _QUIET_SECONDS and not any(map(self.agent.metric, work))

        eventually(is_quiet, timeout=900, pause=0.2)

    @contextlib.contextmanager
    def costing(self):
        self.settle()
        cost, offset, began = Cost(), self._counts.stat().st_size, time.time()
        server = usage.marked(self.directory)
        cpu_before = usage.cpu_seconds(*server)
        yield cost
        self.settle()
        cost.server_cpu_seconds = usage.cpu_seconds(*server) - cpu_before
        cost.seconds = self._counts.stat().st_mtime - began
        for line in self._counts.read_text()[offset:].splitlines():
            kind, method = line.split()
            (cost.calls if kind == "call" else cost.statements)[method] += 1

    @property
    def _counts(self):
        return self.directory / "counts"

    def _await_resyncs(self, count):
        self.agent.wait_until(lambda: self.agent.log.count(" networks; we host") >= count, 900)
