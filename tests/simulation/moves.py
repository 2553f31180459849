"""A model of the plugin's migration and rollback, and of the DHCP agent on the other side."""

from neutron_lsn.rpc.errors import NeutronRefused
from neutron_lsn.rpc.neutron import dhcp_device_id
from tests.simulation.neutron import DHCP_AGENT, RESERVED
from tests.simulation.scheduler import Process


class _Interrupted(Exception):
    """The server has died between two steps, or the network is gone."""


class Moves:
    def __init__(self, world):
        self._world, self._neutron = world, world.neutron
        self._server = Process("server")
        self.running = set()

    def start(self, network_id, *, to_lsn):
        def run():
            try:
                if not (to_lsn and self._to_lsn(network_id)):
                    self._to_agents(network_id)
            except _Interrupted:
                self._world.log("neutron", f"the move of {network_id} breaks off")
            self.running.remove(network_id)

        if network_id not in self.running:
            self.running.add(network_id)
            self._world.scheduler.spawn(self._server, run)

    def stop(self):
        self._world.scheduler.kill(self._server)

    def run_dhcp_agent(self):
        """It takes a port on each network that it hosts and that has DHCP."""
        neutron, endpoint = self._neutron, self._world.endpoint
        for network_id in neutron.networks:
            device_id = dhcp_device_id(DHCP_AGENT, network_id)
            ports = {p["device_id"]: p for p in neutron.ports_on(network_id, "network:dhcp")}
            subnets = [s for s in neutron.subnets_on(network_id) if s["enable_dhcp"]]
            if DHCP_AGENT not in neutron.hosts[network_id] or device_id in ports or not subnets:
                continue
            port = {"network_id": network_id, "device_id": device_id}
            try:
                if RESERVED in ports:
                    endpoint.update_dhcp_port(DHCP_AGENT, ports[RESERVED]["id"], {"port": port})
                elif ":" not in subnets[0]["cidr"]:
                    port["fixed_ips"] = [{"subnet_id": subnets[0]["id"]}]
                    endpoint.create_dhcp_port(DHCP_AGENT, {"port": port})
            except NeutronRefused:
                continue

    def _to_lsn(self, network_id):
        neutron, host = self._neutron, self._lsn_agent(network_id)
        if host is None:
            return False
        self._begin(network_id, "build the LSN", "migrating")
        if not self._order(host, network_id, scheduled=None):
            return False
        self._begin(network_id, "bind the LSN agent")
        for other in neutron.lsn_hosts(network_id):
            if other != host:
                neutron.unbind(network_id, other)
        if host not in neutron.hosts[network_id]:
            neutron.bind(network_id, host)
        self._begin(network_id, "release the DHCP agents")
        if DHCP_AGENT in neutron.hosts[network_id]:
            neutron.unbind(network_id, DHCP_AGENT)
        self._begin(network_id, "plug in")
        if not self._order(host, network_id, scheduled=True):
            return False
        self._begin(network_id, "done", "lsn")
        return True

    def _to_agents(self, network_id):
        neutron, host = self._neutron, self._lsn_agent(network_id)
        self._begin(network_id, "release the LSN agent", "leaving")
        for bound in neutron.lsn_hosts(network_id):
            neutron.unbind(network_id, bound)
        self._begin(network_id, "start the DHCP agents")
        if DHCP_AGENT not in neutron.hosts[network_id]:
            neutron.bind(network_id, DHCP_AGENT)
        self.run_dhcp_agent()
        self._begin(network_id, "discard the LSN", "returned")
        if host:
            self._order(host, network_id, scheduled=False)

    def _lsn_agent(self, network_id):
        live = [host for host in self._neutron.agents if self._neutron.is_available(host)]
        return min(live, key=lambda host: host not in self._neutron.hosts[network_id], default=None)

    def _begin(self, network_id, step, side=None):
        world = self._world
        world.scheduler.wait(world.chance.uniform(0.01, 0.5))
        if network_id not in self._neutron.networks or world.strikes("server dies"):
            raise _Interrupted
        world.log("neutron", f"moving {network_id}: {step}")
        if side:
            self._neutron.sides[network_id] = side
            world.note_handover(network_id)

    def _order(self, host, network_id, scheduled):
        node = self._world.nodes[host]
        answers = node.ask(lambda control: control.catch_up(network_id, scheduled=scheduled))
        for _ in range(100):
            self._world.scheduler.wait(0.5)
            if answers:
                break
        return answers == [None]
