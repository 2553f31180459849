"""A seeded stream of the changes that tenants make, through Neutron's API."""

import contextlib
import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

from tools.lab.neutron.server import COMPUTE_HOST

_MOST_CHANGES, _MOST_NETWORKS, _MOST_PORTS = 400, 4, 20


class Changes:
    def __init__(self, rest, seed):
        self._rest = rest
        self.random = random.Random(seed)
        self._numbers = itertools.count(1)
        self.subnets, self.ports = [], []

    @contextlib.contextmanager
    def streaming(self, pause=0.3, *, frees_addresses=True):
        stop = threading.Event()

        def stream():
            for _ in range(_MOST_CHANGES):
                self.make(1, frees_addresses=frees_addresses)
                if stop.wait(pause):
                    return

        with ThreadPoolExecutor(1) as thread:
            result = thread.submit(stream)
            try:
                yield
            finally:
                stop.set()
        result.result()

    def make(self, count, *, frees_addresses=True):
        """If the events for more than three freed addresses are lost, the agent may keep them."""
        for _ in range(count):
            weights = {
                self.add_port: 8 * (len(self.ports) < _MOST_PORTS),
                self.delete_port: 4 * bool(self.ports) * frees_addresses,
                self._move_port: 2 * bool(self.ports) * frees_addresses,
                self._give_port_away: 2 * bool(self.ports),
                self._change_subnet: 1,
                self.add_network: 1 * (len(self.subnets) < _MOST_NETWORKS),
                self.delete_network: 0.5 * (len(self.subnets) > 2) * frees_addresses,
            }
            self.random.choices(list(weights), list(weights.values()))[0]()

    def add_network(self):
        # Small, so that addresses pass from port to port.
        self.subnets.append(self._rest.add_subnet("192.0.2.0/27", dns_nameservers=["198.51.100.1"]))
        return self.subnets[-1]

    def add_port(self, subnet=None):
        fields = {"device_owner": "compute:nova", "binding:host_id": COMPUTE_HOST}
        subnet = subnet or self.random.choice(self.subnets)
        self.ports.append(self._rest.add_port(subnet, device_id=self._instance(), **fields))
        return self.ports[-1]

    def delete_port(self, port=None):
        port = port or self.random.choice(self.ports)
        self.ports.remove(port)
        self._rest.delete("port", port)

    def delete_network(self):
        network_id = self.subnets.pop(self.random.randrange(len(self.subnets)))["network_id"]
        for port in [port for port in self.ports if port["network_id"] == network_id]:
            self.delete_port(port)
        self._rest.delete("network", {"id": network_id})

    def _move_port(self):
        port = self.random.choice(self.ports)
        address = f"192.0.2.{self.random.randrange(2, 31)}"
        self._update("port", port, fixed_ips=[port["fixed_ips"][0] | {"ip_address": address}])

    def _give_port_away(self):
        self._update("port", self.random.choice(self.ports), device_id=self._instance())

    def _change_subnet(self):
        servers = [f"198.51.100.{self.random.randrange(1, 99)}"]
        self._update("subnet", self.random.choice(self.subnets), dns_nameservers=servers)

    def _instance(self):
        return f"instance-{next(self._numbers)}"

    def _update(self, kind, resource, **fields):
        status, reply = self._rest.send("PUT", f"{kind}s/{resource['id']}", {kind: fields})
        assert status == 200 or reply["type"] == "IpAddressAlreadyAllocated", reply
