"""Starts the cloud's parts in order, and adds the network that is there to be moved."""

from collections.abc import Callable
from pathlib import Path

from tools.lab.deployment import METADATA, AgentProcess
from tools.lab.neutron.dhcp_agents import STOCK_HOST
from tools.lab.neutron.rest import Rest
from tools.lab.neutron.server import COMPUTE_HOST, L2Agent
from tools.lab.waiting import soon

from .backends.backend import Backend
from .parts import Parts, starting
from .servers import PHYSICAL_NETWORK, SHARED_SETTINGS, Neutron, prepare_neutron, run_to_end

_LSN_HOST = "lsn-1"


class Cloud:
    def __init__(self, directory: Path, parts: Parts, backend: Backend) -> None:
        self._directory, self._parts, self._backend = directory, parts, backend
        self.agent_config = directory / "neutron-lsn.conf"

    def start(self, say: Callable[[str], None]) -> None:
        say("Starting the back end")
        backend_settings = self._backend.start()
        say("Starting a private RabbitMQ and MariaDB, and creating Neutron's tables")
        neutron = prepare_neutron(self._directory, self._parts)
        say("Starting neutron-server with the plugin")
        neutron.start()
        self.url: str = neutron.url
        self.rest = Rest(neutron.url)
        self._l2_agent = L2Agent(neutron.transport_url)
        with starting("neutron-rpc-server", self._directory / "rpc-server.log"):
            soon(self.report_l2_agents)
        say("Starting neutron-lsn-agent, and a stock neutron-dhcp-agent beside it")
        stock = self._backend.start_stock_agent(neutron.transport_url)
        self._parts.watch("neutron-dhcp-agent", stock)
        self._start_agent(neutron, backend_settings)
        with starting("neutron-dhcp-agent", self._directory / "dhcp-agent.log"):
            soon(lambda: self.rest.send("GET", "agents?binary=neutron-dhcp-agent")[1])
            self._add_legacy_network()

    def report_l2_agents(self) -> bool:
        """No L2 agent runs, but Neutron gives a VLAN only to hosts where one reaches it."""
        mappings = {PHYSICAL_NETWORK: f"br-{PHYSICAL_NETWORK}"}
        return all(self._l2_agent.report(host, mappings) for host in (STOCK_HOST, COMPUTE_HOST))

    def _start_agent(self, neutron: Neutron, backend_settings: str) -> None:
        self.agent_config.write_text(f"""\
[DEFAULT]
host = {_LSN_HOST}
transport_url = {neutron.transport_url}
{SHARED_SETTINGS}
[agent]
report_interval = 2
[database]
connection = {neutron.agent_database_url}
{METADATA}
[lsn]
agent_mode = combined
{backend_settings}
""")
        run_to_end("neutron-nsx-manage", self.agent_config, "db-sync")
        agent = AgentProcess(self._directory, config_files=[self.agent_config])
        self._parts.watch("neutron-lsn-agent", agent)
        with starting("neutron-lsn-agent", self._directory / "agent.log"):
            agent.wait_for_log(" networks; we host")

    def _add_legacy_network(self) -> None:
        """Its project is not in `new_networks`, so it goes to the stock agent."""
        vlan = {
            "network_type": "vlan",
            "physical_network": PHYSICAL_NETWORK,
            "segmentation_id": 100,
        }
        provider = {f"provider:{name}": value for name, value in vlan.items()}
        network_id = self.rest.create("network", name="legacy", **provider)["id"]
        subnet = self.rest.create(
            "subnet",
            name="legacy",
            network_id=network_id,
            cidr="10.0.0.0/24",
            ip_version=4,
            dns_nameservers=["192.0.2.53"],
        )
        soon(lambda: self.rest.send("GET", "ports?device_owner=network:dhcp")[1])
        port = self.rest.add_port(subnet, name="old-guest")
        soon(lambda: self._backend.stock_agent_serves(port))
