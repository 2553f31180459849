"""The installed simulator and agent, as processes."""

import contextlib
import json
import socket
import uuid

import requests
from prometheus_client.parser import text_string_to_metric_families

from neutron_lsn.nsx.simulator.cluster import DEFAULT_CLUSTER_ID
from tools.lab.commands import manage
from tools.lab.nsx import ZONE
from tools.lab.processes import Process, free_port, installed, is_listening

#: Settings that `check` accepts, under the name that every release reads. The simulator calls that
#: address only when a guest asks for metadata, so a test whose guest asks must name loopback.
METADATA = """\
[nsx_metadata]
metadata_server_address = 203.0.113.10
metadata_shared_secret = SECRET
enable_isolated_metadata = false
"""


class Simulator(Process):
    def __init__(self, directory, *arguments, port=None):
        port = port or free_port()
        self.url = f"http://127.0.0.1:{port}"
        command = [installed("neutron-nsx-simulator"), "--listen", f"127.0.0.1:{port}", *arguments]
        super().__init__(command, directory / "simulator.log")
        self.wait_until(lambda: is_listening(port))

    def state(self):
        return requests.get(f"{self.url}/simulator/state", timeout=30).json()

    def behave(self, **changes):
        requests.put(f"{self.url}/simulator/behaviour", json=changes, timeout=30).raise_for_status()

    def lsn(self, network_id):
        lsns = [lsn for lsn in self.state()["lsns"] if lsn["network_id"] == network_id]
        assert len(lsns) <= 1
        return lsns[0] if lsns else None

    def plugged_port(self, network_id):
        lsn = self.lsn(network_id)
        return next((port for port in lsn["ports"] if port["bridge"]), None) if lsn else None

    def hosts(self, network_id):
        port = self.plugged_port(network_id) or {"dhcp_hosts": []}
        return {host["mac_address"]: host["ip_address"] for host in port["dhcp_hosts"]}


#: Neutron's default. With the lab's quick heartbeats, one late answer sets off a resync.
SLOW_HEARTBEAT = "[agent]\nreport_interval = 30"


def write_config(directory, transport_url, nsx_url, more=""):
    config_file = directory / "agent.conf"
    config_file.write_text(f"""\
[DEFAULT]
host = lsn-1
debug = true
transport_url = {transport_url}
nsx_controllers = {nsx_url}
default_service_cluster_uuid = {DEFAULT_CLUSTER_ID}
default_tz_uuid = {ZONE}
[agent]
report_interval = 1
[nsx]
agent_mode = agentless
[database]
connection = sqlite:///{directory}/agent.sqlite
{METADATA}
[DEFAULT]
{more}
""")
    return config_file


class AgentProcess(Process):
    def __init__(
        self,
        directory,
        transport_url=None,
        nsx_url=None,
        more="",
        concurrency="eventlet",
        *,
        config_files=None,
        **environment,
    ):
        config_files = config_files or [write_config(directory, transport_url, nsx_url, more)]
        self.config_file = config_files[-1]
        self.config_arguments = [f"--config-file={file}" for file in config_files]
        self._own_log = directory / "log/neutron-lsn-agent.log"
        self._own_log.unlink(missing_ok=True)
        socket_name = f"neutron-lsn-test-{uuid.uuid4()}"
        self._systemd = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._systemd.bind(f"\0{socket_name}")
        self._told_systemd = []
        super().__init__(
            [installed("neutron-lsn-agent"), *self.config_arguments],
            directory / "agent.log",
            NEUTRON_LSN_CONCURRENCY=concurrency,
            NOTIFY_SOCKET=f"@{socket_name}",
            **environment,
        )

    @property
    def log(self):
        """With what `log_dir` has diverted."""
        return (self._own_log.read_text() if self._own_log.exists() else "") + super().log

    def told_systemd(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self._told_systemd.append(self._systemd.recv(100))
        return self._told_systemd

    def is_ready(self):
        return {b"READY=1", b"STATUS=Running"} <= set(self.told_systemd())

    def unwell(self):
        """What /health complains of, by part."""
        reply = requests.get(f"{self.monitoring_url}/health", timeout=30)
        problems = {part: text for part, text in reply.json().items() if text != "ok"}
        assert reply.status_code == (503 if problems else 200)
        return problems

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        text = requests.get(f"{self.monitoring_url}/metrics", timeout=30).text
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == f"neutron_lsn_{name}" and labels.items() <= sample.labels.items()
        )

    def wait_until_ready(self):
        self.wait_until(self.is_ready)
        return self

    def ipam(self, subnet_id):
        """Owners by address."""
        result = manage(*self.config_arguments, "ipam-list", "-f", "json")
        assert result.returncode == 0, result.stderr
        rows = json.loads(result.stdout)
        return {row["ip_address"]: row["owner"] for row in rows if row["subnet_id"] == subnet_id}

    def stop(self):
        with self._systemd:
            return super().stop()
