"""Legacy DHCP agents: the stock one with dnsmasq, and one that only listens."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import oslo_messaging

from neutron_lsn.rpc.caller import BusCaller
from neutron_lsn.rpc.endpoints import DhcpAgentEndpoint
from neutron_lsn.rpc.neutron import NeutronClient, dhcp_device_id
from tools import CLONE
from tools.lab.neutron.server import PROJECT, report_state, transport_for
from tools.lab.processes import SlowToStop, installed
from tools.lab.servers import program

STOCK_HOST = "network-1"


def kill_dnsmasq(folder):
    """The one whose files are there. If it has ended, its id may be another process's by now."""
    with contextlib.suppress(OSError, ValueError):
        pid = int((folder / "pid").read_text())
        if f"--pid-file={folder}/pid" in Path(f"/proc/{pid}/cmdline").read_text().split("\0"):
            os.kill(pid, signal.SIGKILL)


class StockDhcpAgent(SlowToStop):
    def __init__(self, directory, transport_url, bridges, more="", **environment):
        program("dhcp_release", "dnsmasq-utils")
        program("iptables-save", "iptables")
        self._state = directory / "dhcp"
        # As nobody, dnsmasq could not read its hosts from a private temporary directory.
        (directory / "dnsmasq.conf").write_text("user=root\n")
        (directory / "dhcp_agent.ini").write_text(f"""\
[DEFAULT]
host = {STOCK_HOST}
transport_url = {transport_url}
state_path = {directory}
dnsmasq_config_file = {directory}/dnsmasq.conf
interface_driver = tools.lab.neutron.bridge_interface.BridgeDriver
{more}
[agent]
root_helper = env
report_interval = 2
[oslo_concurrency]
lock_path = {directory}
""")
        super().__init__(
            [installed("neutron-dhcp-agent"), "--config-file", directory / "dhcp_agent.ini"],
            directory / "dhcp-agent.log",
            BRIDGES=str(bridges),
            PYTHONPATH=str(CLONE),
            PATH=f"{Path(installed('python')).parent}:{os.environ['PATH']}:/usr/sbin:/sbin",
            **environment,
        )

    def serves(self, network_id):
        return (self._state / network_id / "pid").exists()

    def has_host(self, network_id, port):
        file = self._state / network_id / "host"
        hosts = file.read_text() if self.serves(network_id) else ""
        return all(fixed["ip_address"] in hosts for fixed in port["fixed_ips"])

    def stop(self):
        """The agent leaves its dnsmasqs and namespaces behind, by design."""
        status = super().stop()
        for network in self._state.glob("*"):
            kill_dnsmasq(network)
            delete = [program("ip", "iproute2"), "netns", "delete", f"qdhcp-{network.name}"]
            subprocess.run(delete, capture_output=True)
        return status


class ListeningDhcpAgent:
    """Registers as a stock agent, unless told otherwise, and notes the casts that it gets."""

    def __init__(self, transport_url, host, binary="neutron-dhcp-agent", **state):
        self.host, self.casts = host, []
        self._transport = transport_for(transport_url)
        self._caller = BusCaller(self._transport)
        target = oslo_messaging.Target(topic="dhcp_agent", server=host)
        self._server = oslo_messaging.get_rpc_server(
            self._transport, target, [DhcpAgentEndpoint(self)]
        )
        self._server.start(override_pool_size=1)
        self._state = {"agent_type": "DHCP agent", "binary": binary, "topic": "dhcp_agent", **state}
        self.report()

    def report(self):
        report_state(self._caller, self.host, **self._state)

    def hold_writer(self, writer_group, seconds=60, *, is_writing=False):
        client = NeutronClient(self._caller, self.host)
        return client.hold_writer(writer_group, seconds, is_writing=is_writing)

    def notify(self, context, data, methodname):
        self.casts.append((methodname, data))

    def agent_updated(self, context, data):
        pass

    def list_networks(self):
        return self._caller.call("q-plugin", "1.1", "get_active_networks_info", host=self.host)

    def take_port(self, network_id):
        port = {"network_id": network_id, "project_id": PROJECT, "name": "", "admin_state_up": True}
        port["device_id"] = dhcp_device_id(self.host, network_id)
        return self._caller.call(
            "q-plugin", "1.1", "create_dhcp_port", host=self.host, port={"port": port}
        )

    def close(self):
        self._server.stop()
        self._server.wait()
        self._transport.cleanup()
