"""A real neutron-server and agents, watched for what must hold whatever fails."""

import contextlib
import threading
from collections import Counter, defaultdict

import sqlalchemy as sa

from neutron_lsn.db.database import EngineDatabase
from neutron_lsn.ipam_drivers.contract import DriverContext
from neutron_lsn.ipam_drivers.sql.driver import NeutronIPAM
from neutron_lsn.nsx.records import LsnRecords
from neutron_lsn.nsx.simulator.cluster import Cluster
from neutron_lsn.nsx.simulator.server import ControllerServer
from tools.lab.commands import manage
from tools.lab.deployment import AgentProcess
from tools.lab.neutron.rest import Rest
from tools.lab.neutron.runbook import PLUGIN_CONFIG
from tools.lab.neutron.server import L2Agent
from tools.lab.processes import free_port
from tools.lab.waiting import eventually, soon

AGENTLESS_PLUGIN = f"{PLUGIN_CONFIG}[lsn]\nagent_mode = agentless\n[DEFAULT]\n"

# Nothing wires the ports, so each keeps its L2 block, and is ready when it has no other.
_READY = sa.text("""
    SELECT mac_address, COUNT(*) = 1 FROM ports JOIN provisioningblocks USING (standard_attr_id)
    WHERE device_owner = 'compute:nova' GROUP BY mac_address
""")


class WatchedCloud(contextlib.ExitStack):
    def __init__(self, neutron, database_url):
        """`database_url` is that of the agents' tables."""
        super().__init__()
        self.neutron, self.rest, self._database_url = neutron, Rest(neutron.url), database_url
        self.database = EngineDatabase(database_url)
        self.callback(self.database.close)
        self._neutron_tables = sa.create_engine(neutron.database_url, isolation_level="AUTOCOMMIT")
        self.callback(self._neutron_tables.dispose)
        self.nsx = _WatchedCluster()
        self._ready_too_early, self._last_agents = set(), {}
        l2_agent = self.enter_context(contextlib.closing(L2Agent(neutron.transport_url)))
        soon(l2_agent.report)
        self.report_l2_agent = l2_agent.report
        self._repeat(self._watch_readiness, every=0.05)

    def _repeat(self, action, every):
        stop = threading.Event()

        def loop():
            while not stop.wait(every):
                action()

        thread = threading.Thread(target=loop, daemon=True)
        thread.start()
        self.callback(thread.join, 10)
        self.callback(stop.set)

    def add_controller(self, port=0):
        controller = ControllerServer(self.nsx, port=port)
        self.callback(controller.stop)
        return controller

    def start_agent(self, host, controllers, more="", transport_url=None, **arguments):
        directory = self.neutron.directory / host
        directory.mkdir(exist_ok=True)
        port = free_port()
        settings = f"""\
host = {host}
debug = false
rpc_response_timeout = 10
[database]
connection = {self._database_url}
[nsx_metadata]
enable_isolated_metadata = true
[oslo_messaging_rabbit]
heartbeat_timeout_threshold = 6
[monitoring]
enabled = true
bind_port = {port}
probe_interval = 0.5
[DEFAULT]
{more}"""
        urls = transport_url or self.neutron.transport_url, ",".join(c.url for c in controllers)
        agent = AgentProcess(directory, *urls, settings, **arguments)
        agent.monitoring_url = f"http://127.0.0.1:{port}"
        self._last_agents[host] = agent
        return self.enter_context(agent)

    def manage(self, agent, *arguments):
        return manage("--config-file", agent.config_file, *arguments)

    def lsn_ids(self):
        with self.nsx.lock:
            return {lsn.tag("n_network_id"): lsn.id for lsn in self.nsx.state.lsns.values()}

    def wait_until_right(self, timeout=90):
        """NSX and IPAM equal Neutron, with one LSN a network; all is ready, and nothing early."""
        try:
            eventually(self._is_right, timeout, pause=0.3)
        except AssertionError as error:
            for host, agent in self._last_agents.items():
                error.add_note(f"The log of {host} ends:\n{agent.log[-8000:]}")
            raise
        assert self._ready_too_early == set()

    def _is_right(self):
        networks, subnets, ports = (self._list(kind) for kind in ("networks", "subnets", "ports"))
        with self.nsx.lock:
            lsns = list(self.nsx.state.lsns.values())
            assert Counter(lsn.tag("n_network_id") for lsn in lsns) == Counter(networks.keys())
            assert len(self.nsx.state.switches) <= len(networks)
            assert self._served(lsns) == self._wanted(subnets, ports)
        records = LsnRecords(self.database)
        assert {key: records.lsn_id(key) for key in records.network_ids()} == self.lsn_ids()
        assert self._recorded() == {
            key: {
                fixed["ip_address"]: port["id"]
                for port in ports.values()
                for fixed in port["fixed_ips"]
                if fixed["subnet_id"] == key
            }
            for key in subnets
        }
        guests = [p["mac_address"] for p in ports.values() if p["device_owner"] == "compute:nova"]
        assert self._readiness() == dict.fromkeys(guests, True)
        return True

    def _list(self, kind):
        status, resources = self.rest.send("GET", kind)
        assert status == 200, resources
        return {resource["id"]: resource for resource in resources}

    def _served(self, lsns):
        return {
            port.tag("n_subnet_id"): (
                bool(lsn.dhcp_enabled and lsn.proxy.enabled and port.switch_id),
                [port.body["mac_address"]],
                port.dhcp_options.get("domain_name_servers"),
                {
                    address: (host["mac_address"], port.metadata_hosts.get(address, {}))
                    for address, host in port.dhcp_hosts.items()
                },
                len(port.metadata_hosts),
            )
            for lsn in lsns
            for port in lsn.ports.values()
        }

    def _wanted(self, subnets, ports):
        guests, dhcp_macs = defaultdict(dict), defaultdict(list)
        for port in ports.values():
            for fixed in port["fixed_ips"]:
                address = fixed["ip_address"]
                identity = {"instance_id": port["device_id"], "tenant_id": port["project_id"]}
                if port["device_owner"] == "network:dhcp":
                    dhcp_macs[fixed["subnet_id"]].append(port["mac_address"])
                else:
                    entry = port["mac_address"], identity | {"ip_address": address}
                    guests[fixed["subnet_id"]][address] = entry
        return {
            key: (True, dhcp_macs[key], subnet["dns_nameservers"][0], guests[key], len(guests[key]))
            for key, subnet in subnets.items()
        }

    def _recorded(self):
        return {
            subnet.details.subnet_id: {
                record.ip_address: record.owner.port_id for record in subnet.list_addresses()
            }
            for subnet in NeutronIPAM(DriverContext(None, self.database)).list_subnets()
        }

    def _readiness(self):
        with self._neutron_tables.connect() as connection:
            return {mac: bool(is_ready) for mac, is_ready in connection.execute(_READY)}

    def _watch_readiness(self):
        ready = {mac for mac, is_ready in self._readiness().items() if is_ready}
        self._ready_too_early |= ready - self.nsx.ever_served


class _WatchedCluster(Cluster):
    def __init__(self):
        super().__init__()
        #: The MACs that a plugged LSN port has held at some time.
        self.ever_served = set()
        #: Attempts to write, by controller.
        self.writes = Counter()
        self.on_change = self._note_served

    def handle(self, controller, method, target, headers, body):
        self.writes[controller] += method != "GET" and target != "/ws.v1/login"
        return super().handle(controller, method, target, headers, body)

    def _note_served(self, state):
        self.ever_served = self.ever_served | {
            host["mac_address"]
            for lsn in state.lsns.values()
            for port in lsn.ports.values()
            if lsn.dhcp_enabled and port.switch_id
            for host in port.dhcp_hosts.values()
        }
