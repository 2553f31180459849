"""Neutron's dnsmasq driver, without its agent. Each line of input is a namespace and a network."""

import json
import os
import signal
import sys
from pathlib import Path
from unittest import mock

from neutron import privileged
from neutron.agent import dhcp_agent
from neutron.agent.linux import dhcp, external_process
from oslo_config import cfg

from tests.dhcp_table.cloud import DOMAIN, LEASE_SECONDS
from tools.lab.waiting import eventually


def _has_unread_packets(pid):
    """Such as the releases that the driver has just sent."""
    sockets = Path(f"/proc/{pid}/net/udp").read_text().splitlines()[1:]
    return any(int(line.split()[4].partition(":")[2], 16) for line in sockets)


def _restart(manager):
    """dnsmasq 2.90 can crash at a SIGHUP. The agent would start it again on the same leases."""
    eventually(lambda: not _has_unread_packets(manager.pid), timeout=60, pause=0.01)
    os.kill(manager.pid, signal.SIGTERM)
    eventually(lambda: not manager.active, timeout=60, pause=0.01)
    manager.enable()


def main(directory):
    # As nobody, dnsmasq could not read its hosts from a private temporary directory.
    (directory / "dnsmasq.conf").write_text(
        f"user=root\nlog-dhcp\nlog-facility={directory}/dnsmasq.log\n"
    )
    (file := directory / "dhcp_agent.ini").write_text(f"""\
[DEFAULT]
state_path = {directory}
dnsmasq_config_file = {directory}/dnsmasq.conf
dnsmasq_enable_addr6_list = true
dns_domain = {DOMAIN}.
dhcp_lease_duration = {LEASE_SECONDS}
[agent]
root_helper = env
[oslo_concurrency]
lock_path = {directory}
""")
    dhcp_agent.register_options(cfg.CONF)
    cfg.CONF(["--config-file", str(file)])
    for context in vars(privileged).values():
        if hasattr(context, "set_client_mode"):
            context.set_client_mode(False)  # We are root already.
    # The namespace has its interface already, and there is no neutron-server to ask for a port.
    devices = mock.Mock(**{"setup.return_value": "eth0", "plugin.get_ports.return_value": []})
    dhcp.DeviceManager = lambda *_: devices
    external_process.ProcessManager.reload_cfg = _restart
    for line in sys.stdin:
        namespace, info = json.loads(line)
        network = dhcp.NetModel(info)
        network._ns_name = namespace
        driver = dhcp.Dnsmasq(cfg.CONF, network, mock.Mock())
        if driver.active:
            driver.reload_allocations()
        else:
            driver.enable()
        print("done", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
