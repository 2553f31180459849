"""The NSX simulator, which needs no root. It holds what it is told, and answers no guest."""

import sys
from pathlib import Path

from neutron_lsn.nsx.simulator.cluster import DEFAULT_CLUSTER_ID
from tools import CLONE
from tools.lab.deployment import Simulator
from tools.lab.neutron.dhcp_agents import STOCK_HOST
from tools.lab.nsx import ZONE
from tools.lab.processes import Process

from ..parts import Parts, starting
from ..servers import SHARED_SETTINGS
from .backend import Attachment, Finding, Resource


class WithSimulator:
    introduction = (
        "The back end is a simulation of NSX, so no guest takes a lease. The sandbox prints what\n"
        "the simulator holds for each port. As root, it uses a real Kea and real guests."
    )

    def __init__(self, directory: Path, parts: Parts) -> None:
        self._directory, self._parts = directory, parts

    def start(self) -> str:
        with starting("The NSX simulator"):
            self._nsx = Simulator(self._directory, "--no-data-plane")
        self._parts.watch("The NSX simulator", self._nsx)
        return (
            f"[DEFAULT]\nnsx_controllers = {self._nsx.url}\ndefault_tz_uuid = {ZONE}\n"
            f"default_service_cluster_uuid = {DEFAULT_CLUSTER_ID}"
        )

    def start_stock_agent(self, transport_url: str) -> Process:
        (file := self._directory / "dhcp_agent.ini").write_text(f"""\
[DEFAULT]
host = {STOCK_HOST}
transport_url = {transport_url}
state_path = {self._directory}
dhcp_driver = tools.sandbox.rootless_dhcp_agent.WithoutDnsmasq
interface_driver = neutron.agent.linux.interface.NullDriver
{SHARED_SETTINGS}
[agent]
root_helper = false
report_interval = 2
[oslo_concurrency]
lock_path = {self._directory}
""")
        command = [sys.executable, "-m", "tools.sandbox.rootless_dhcp_agent", "--config-file", file]
        return Process(command, self._directory / "dhcp-agent.log", PYTHONPATH=str(CLONE))

    def stock_agent_serves(self, port: Resource) -> bool:
        return True  # Without dnsmasq, there is nothing to wait for.

    def look_at(self, port: Attachment) -> Finding:
        address = self._nsx.hosts(port.network_id).get(port.mac_address)
        if address:
            text = f"the simulator holds {address} for {port.mac_address}. No guest has asked."
            return Finding(text, settled=port.on_lsn and address == port.address)
        if port.on_lsn:
            return Finding(f"the simulator holds nothing for {port.mac_address}.", settled=False)
        return Finding("the simulator holds nothing; the network is the stock agent's.", True)

    def forget(self, port_id: str) -> None:
        pass
