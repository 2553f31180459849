"""A cloud with the stock DHCP agent that has turned on combined mode as the runbook says."""

import contextlib
import json
import shlex

from neutron_lsn.nsx.client import path
from neutron_lsn.nsx.simulator.data_plane import bridge_name
from tests.support.clouds.port_report import port_report
from tools.lab.commands import manage
from tools.lab.deployment import AgentProcess, Simulator
from tools.lab.network.guest import Guest, require_data_plane
from tools.lab.neutron.dhcp_agents import STOCK_HOST, ListeningDhcpAgent, StockDhcpAgent
from tools.lab.neutron.rest import INSTANCE, RESOLVER, Rest
from tools.lab.neutron.runbook import PLUGIN_CONFIG
from tools.lab.neutron.server import L2Agent, neutron_server
from tools.lab.nsx import ZONE, client_for
from tools.lab.waiting import soon


class CombinedCloud(contextlib.ExitStack):
    #: For the API that lacks the plugin.
    stock_server_config = ""

    def __init__(self, directory):
        super().__init__()
        require_data_plane()
        self.directory = directory
        self.commands_run = set()
        self._bridges = directory / "bridges"
        self._bridges.mkdir()
        self.agent = None

    def start(self, server_config="", stock_config="", **processes):
        self.neutron = self.enter_context(neutron_server(self.directory))
        self.nsx = self.enter_context(Simulator(self.directory))
        assert self.run("--config-file /etc/neutron/neutron.conf db-sync").returncode == 0
        (self.directory / "stock").mkdir()
        self._stock_api = self.neutron.twin(self.directory / "stock")
        self.callback(self._stock_api.stop)
        self._stock_api.configure(self.stock_server_config)
        self._stock_api.start(rpc=False)
        self.restart_server(server_config, **processes)
        self.l2_agent = self.enter_context(contextlib.closing(L2Agent(self.neutron.transport_url)))
        soon(self.l2_agent.report)
        self.l2_agent.report(STOCK_HOST)
        self.stock = self.enter_context(
            StockDhcpAgent(self.directory, self.neutron.transport_url, self._bridges, stock_config)
        )
        self.callback(self.stop_agent_at_once)
        self.start_agent()
        self.stock.wait_until(lambda: self.dhcp_agent(STOCK_HOST))
        return self

    def restart_server(self, config="", **processes):
        """Notifications are off: the plugin must make do without them."""
        self.neutron.stop()
        self.neutron.configure(f"{PLUGIN_CONFIG}[DEFAULT]\n{config}", notifications="noop")
        self.neutron.start(**processes)

    def restart_server_and_agent(self, config="", **processes):
        """An agent whose heartbeat dies with the server writes nothing until its next one."""
        self.stop_agent_at_once()
        self.restart_server(config, **processes)
        self.start_agent()

    def stop_agent_at_once(self):
        """On SIGTERM it would wait for the answer to a call that the server has lost."""
        if self.agent:
            self.agent.kill()
            self.agent.stop()

    def start_agent(self, mode="combined"):
        more = f"default_tz_uuid =\n[agent]\nreport_interval = 2\n[lsn]\nagent_mode = {mode}"
        self.agent = AgentProcess(self.directory, self.neutron.transport_url, self.nsx.url, more)
        self.agent.wait_for_log(" networks; we host")

    @contextlib.contextmanager
    def another_agent(self, host, **state):
        """One that registers and listens, and serves nothing."""
        listening = ListeningDhcpAgent(self.neutron.transport_url, host, **state)
        self.l2_agent.report(host)
        try:
            yield listening
        finally:
            listening.close()
            self.rest.delete("agent", self.dhcp_agent(host))

    def wait_for_heartbeat(self, host):
        """Call this just before silencing an agent: a report in flight would bring it back."""
        last = self.dhcp_agent(host)["heartbeat_timestamp"]
        soon(lambda: self.dhcp_agent(host)["heartbeat_timestamp"] != last)

    def mark_dead(self, host):
        self.sql("UPDATE agents SET heartbeat_timestamp = '2020-01-01' WHERE host = :h", h=host)

    @property
    def rest(self):
        return Rest(self.neutron.url)

    @property
    def stock_rest(self):
        """An API on the same database that lacks the plugin, and so refuses nothing for it."""
        return Rest(self._stock_api.url)

    def run(self, command):
        """A command of neutron-nsx-manage, as an operator would type it."""
        self.commands_run.add(command)
        typed = command.replace("/etc/neutron/neutron.conf", str(self.neutron.config_file))
        endpoint = getattr(self.neutron, "url", "")
        return manage(*shlex.split(typed), OS_AUTH_TYPE="none", OS_ENDPOINT=endpoint)

    def rows(self, command, status=0):
        result = self.run(f"{command} -f json")
        assert result.returncode == status, result.stdout + result.stderr
        return json.loads(result.stdout)

    def port_report(self, port, status):
        """Its findings, and the lines that name the first link that fails."""
        return port_report(self.neutron.url, port, status)

    @contextlib.contextmanager
    def disabled(self, kind, resource_id):
        assert self.rest.try_update(kind, resource_id, admin_state_up=False)[0] == 200
        try:
            yield
        finally:
            self.rest.try_update(kind, resource_id, admin_state_up=True)

    def sql(self, statement, **values):
        return self.neutron.sql(statement, **values)

    def add_network(self, *, legacy, **fields):
        # Through a stock API on the same database, a network is one that predates the plugin.
        network_id = (self.stock_rest if legacy else self.rest).create("network", **fields)["id"]
        self.add_switch(network_id)
        return network_id

    def add_switch(self, network_id):
        """As the L2 plugin would."""
        body = {
            "display_name": "switch",
            "transport_zones": [{"zone_uuid": ZONE, "transport_type": "stt"}],
            "tags": [{"scope": "quantum_net_id", "tag": network_id}],
        }
        switch = client_for(self.nsx.url).post(path("lswitch"), body)
        (self._bridges / network_id).write_text(bridge_name(switch["uuid"]))

    def add_subnet(self, network_id, cidr="192.0.2.0/24", **fields):
        version, resolver = (6, {}) if ":" in cidr else (4, RESOLVER)
        place = {"network_id": network_id, "cidr": cidr, "ip_version": version}
        return self.rest.create("subnet", **place, **(resolver | fields))

    def add_served_legacy_network(self, cidr="192.0.2.0/24", name="", **subnet_fields):
        subnet = self.add_subnet(self.add_network(legacy=True, name=name), cidr, **subnet_fields)
        soon(lambda: self.stock.serves(subnet["network_id"]))
        return subnet

    def add_instance(self, subnet, **fields):
        return self.rest.add_port(subnet, **(INSTANCE | fields))

    def add_router(self, *subnets):
        router = self.rest.create("router")
        for subnet in subnets:
            action = f"routers/{router['id']}/add_router_interface"
            assert self.rest.send("PUT", action, {"subnet_id": subnet["id"]})[0] == 200

    def bind_by_hand(self, host, network_id):
        networks = f"agents/{self.dhcp_agent(host)['id']}/dhcp-networks"
        status, error = self.rest.send("POST", networks, {"network_id": network_id})
        assert status == 201, error

    def guest(self, port):
        bridge = (self._bridges / port["network_id"]).read_text()
        return Guest(bridge, port["mac_address"], self.directory)

    def dhcp_agent(self, host):
        return next(
            iter(self.rest.send("GET", f"agents?host={host}&agent_type=DHCP agent")[1]), None
        )

    def hosting(self, network_id):
        return self.rest.send("GET", f"networks/{network_id}/dhcp-agents")[1]

    def hosts(self, network_id):
        return sorted(agent["host"] for agent in self.hosting(network_id))

    def dhcp_ports(self, network_id):
        return self.rest.send("GET", f"ports?network_id={network_id}&device_owner=network:dhcp")[1]

    def report(self, network_id):
        status, lsn = self.rest.send("GET", f"lsns/{network_id}")
        assert status == 200, lsn
        return lsn["report"]

    def migrate(self, network, **more):
        return self.rest.send("POST", "lsns", {"lsn": {"network": network, **more}})

    def roll_back(self, network_id):
        return self.rest.send("DELETE", f"lsns/{network_id}")

    def strike(self, fault):
        (self.directory / "fault").write_text(fault)

    def clear(self):
        """Delete everything that a test has made."""
        rest = self.rest
        for floating_ip in rest.send("GET", "floatingips")[1]:
            rest.delete("floatingip", floating_ip)
        for port in rest.send("GET", "ports?device_owner=network:router_interface")[1]:
            rest.send(
                "PUT",
                f"routers/{port['device_id']}/remove_router_interface",
                {"port_id": port["id"]},
            )
        for kind, query in (
            ("router", ""),
            ("port", "?device_owner=compute:nova"),
            ("network", ""),
        ):
            for resource in rest.send("GET", f"{kind}s{query}")[1]:
                rest.delete(kind, resource)
        soon(lambda: self.nsx.state()["lsns"] == [])
