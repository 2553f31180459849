"""Three clouds, each a real neutron-server with one large network, and its own kind of DHCP."""

import contextlib
import itertools
import json
import re
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import kombu

from tools.lab import usage
from tools.lab.deployment import AgentProcess
from tools.lab.kea.lab import KeaLab
from tools.lab.network.dhcp_client import ask_ipv4
from tools.lab.neutron.counted_cloud import VLANS, provider_vlan
from tools.lab.neutron.dhcp_agents import STOCK_HOST, StockDhcpAgent
from tools.lab.neutron.ovn import Ovn
from tools.lab.neutron.rest import RESOLVER, Rest
from tools.lab.neutron.runbook import PLUGIN_CONFIG
from tools.lab.neutron.server import PROJECT, L2Agent, neutron_server
from tools.lab.waiting import soon

PORTS = 1_000
_ASKING_SECONDS, _PATIENCE_SECONDS = 0.004, 60


class Sample(NamedTuple):
    """In seconds."""

    api: float
    from_request: float
    #: Under OVN there is no cast.
    from_cast: float | None


class Cloud(contextlib.ExitStack):
    cidr = "10.0.0.0/21"

    def __init__(self, directory: Path) -> None:
        super().__init__()
        directory.mkdir()
        self.directory, self._numbers = directory, itertools.count(1)

    def fill(self) -> None:
        port = {"network_id": self.subnet["network_id"], "project_id": PROJECT, "device_id": "old"}
        for _ in range(PORTS // 20):
            assert self.rest.send("POST", "ports", {"ports": [port] * 20})[0] == 201

    def time_a_port(self) -> Sample:
        """As Nova makes it: with a device, and not yet bound."""
        mac = "fa:16:3f:" + next(self._numbers).to_bytes(3).hex(":")
        with ThreadPoolExecutor(2) as threads, self._watching() as watch:
            served, cast = (
                threads.submit(self._await_service, mac, watch),
                threads.submit(self._await_cast, mac, watch),
            )
            time.sleep(0.05)
            began = time.perf_counter()
            self.port = self.rest.add_port(self.subnet, mac_address=mac, device_id=f"i-{mac}")
            api, served_at, cast_at = time.perf_counter() - began, served.result(), cast.result()
        return Sample(api, served_at - began, cast_at and served_at - cast_at)

    def pids(self) -> list[int]:
        """Of all that gives DHCP, without neutron-server."""
        raise NotImplementedError

    def _watching(self) -> contextlib.AbstractContextManager[Any]:
        raise NotImplementedError

    def _await_service(self, mac: str, watch: Any) -> float:
        raise NotImplementedError

    def _await_cast(self, mac: str, watch: Any) -> float | None:
        return None

    def _start_server(self, config: str, **environment: str) -> None:
        self.neutron = self.enter_context(neutron_server(self.directory))
        self.neutron.environment = environment
        self.neutron.configure(config, notifications="noop")
        assert self.neutron.manage("db-sync").returncode == 0
        self.neutron.start()
        self.rest = Rest(self.neutron.url)

    def _add_network(self, **fields: object) -> None:
        place = {"network_id": self.rest.create("network", **fields)["id"], "cidr": self.cidr}
        self.subnet = self.rest.create("subnet", ip_version=4, **place, **RESOLVER)


class _WithAnAgent(Cloud):
    """Its port is served once a client on the link has the lease."""

    def _start(self, lab: KeaLab, config: str, *, relayed: bool) -> None:
        self._link = lab.add_link(relayed=relayed)
        self.cidr = f"10.{self._link.number}.0.0/21"
        self._guest = self.enter_context(self._link.guest("fa:16:3f:ff:ff:ff"))
        self._start_server(config)
        l2_agent = self.enter_context(contextlib.closing(L2Agent(self.neutron.transport_url)))
        soon(lambda: l2_agent.report(STOCK_HOST, {"rack1": "br-rack1"}))

    @contextlib.contextmanager
    def _watching(self) -> Iterator[Any]:
        """A queue that gets a copy of each cast to the agent."""
        url = self.neutron.transport_url.replace("rabbit:", "amqp:")
        exchange = kombu.Exchange("neutron", no_declare=True)
        queue = kombu.Queue(
            "tap", exchange, f"dhcp_agent.{STOCK_HOST}", auto_delete=True, durable=False
        )
        with kombu.Connection(url) as connection, connection.SimpleQueue(queue, no_ack=True) as tap:
            yield tap

    def _await_cast(self, mac: str, watch: Any) -> float:
        while mac not in str(watch.get(timeout=_PATIENCE_SECONDS).body):
            pass
        return time.perf_counter()

    def _await_service(self, mac: str, watch: Any) -> float:
        tries = int(_PATIENCE_SECONDS / _ASKING_SECONDS)
        lease = ask_ipv4(self._guest.name, mac, b"\1\3\6", patience=_PATIENCE_SECONDS, tries=tries)
        served_at = time.perf_counter()
        soon(lambda: getattr(self, "port", {}).get("mac_address") == mac)
        assert lease["address"] == self.port["fixed_ips"][0]["ip_address"]
        return served_at


class StockCloud(_WithAnAgent):
    def start(self, lab: KeaLab) -> None:
        self._start(lab, VLANS, relayed=False)
        self._add_network(**provider_vlan(100))
        (self.directory / self.subnet["network_id"]).write_text(self._link.bridge)

    @contextlib.contextmanager
    def with_agent(self, more: str) -> Iterator[None]:
        place = self.directory, self.neutron.transport_url, self.directory
        with StockDhcpAgent(*place, more, **usage.marking(self.directory)) as agent:
            agent.wait_for_log("Synchronizing state complete")
            self.time_a_port()
            yield

    def pids(self) -> list[int]:
        return usage.marked(self.directory)


class KeaCloud(_WithAnAgent):
    def start(self, lab: KeaLab) -> None:
        self._start(lab, f"ipam_driver = lsn_sql\n{PLUGIN_CONFIG}{VLANS}", relayed=True)
        self._servers = [daemon for daemon in lab.daemons if daemon.version == 4]
        more = (
            f"host = {STOCK_HOST}\ndebug = false\n[agent]\nreport_interval = 30\n"
            f"[database]\nconnection = {self.neutron.database_url}\n"
            "[lsn]\nagent_mode = combined\nbackend = kea\n"
            f"[kea]\nphysical_networks = rack1\ndhcp4_urls = {', '.join(lab.urls(4))}"
        )
        self._agent = AgentProcess(self.directory, self.neutron.transport_url, "", more)
        self.enter_context(self._agent).wait_for_log(" networks; we host")
        self._add_network(**provider_vlan(100))

    def pids(self) -> list[int]:
        return [self._agent.pid, *(server.process.pid for server in self._servers)]


class OvnCloud(Cloud):
    """Its port is served once the southbound database has the flow that answers it."""

    def start(self, lab: KeaLab) -> None:
        self._ovn = self.enter_context(Ovn("trixie")).start()
        self.release = self._ovn.nbctl("--version").split()[1]
        config = f"service_plugins = ovn-router\n{self._ovn.neutron_config()}"
        self._start_server(config, ASGI_WORKERS="1")
        self._add_network()

    def pids(self) -> list[int]:
        return [process.pid for process in self._ovn.processes]

    @contextlib.contextmanager
    def _watching(self) -> Iterator[Any]:
        new_flows = {"Logical_Flow": {"columns": ["match"], "select": {"initial": False}}}
        request = {"id": 1, "method": "monitor", "params": ["OVN_Southbound", None, new_flows]}
        with socket.socket(socket.AF_UNIX) as database:
            database.settimeout(_PATIENCE_SECONDS)
            database.connect(self._ovn.southbound_socket)
            database.sendall(json.dumps(request).encode())
            yield database

    def _await_service(self, mac: str, watch: Any) -> float:
        flow, heard = re.compile(rf'eth\.src == {mac} [^"]*udp\.src == 68'.encode()), b""
        while not flow.search(heard):
            heard += (more := watch.recv(2**20))
            assert more, "the southbound database has hung up"
        return time.perf_counter()
