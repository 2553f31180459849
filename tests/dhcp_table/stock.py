"""The reference: a real dnsmasq on each link, which Neutron's own driver configures and runs."""

import json
import os
import subprocess
import sys
import threading

from tests.dhcp_table.paths import OnLink
from tools import CLONE
from tools.lab.network.lab import Lab
from tools.lab.neutron.dhcp_agents import kill_dnsmasq
from tools.lab.servers import program


class Stock(Lab):
    seconds_to_free_a_lease = 0

    def __init__(self, directory):
        super().__init__()
        program("dhcp_release", "dnsmasq-utils")
        self._directory, self._namespaces, self._lock = directory, {}, threading.Lock()
        self._driver = self.enter_context(
            subprocess.Popen(
                [sys.executable, "-Wignore", "-m", "tests.dhcp_table.stock_driver", directory],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                cwd=CLONE,
                env=os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"},
            )
        )

    def add(self, info):
        bridge, server, guests = self.add_bridge(), self.add_namespace(), self.add_namespace()
        lengths = {subnet["id"]: subnet["cidr"].partition("/")[2] for subnet in info["subnets"]}
        [port] = (each for each in info["ports"] if each["device_owner"] == "network:dhcp")
        addresses = (f"{f['ip_address']}/{lengths[f['subnet_id']]}" for f in port["fixed_ips"])
        self.plug(server, "eth0", bridge, *addresses)
        self.plug(guests, "eth0", bridge)
        self._namespaces[info["id"]] = server
        self.callback(kill_dnsmasq, self._directory / "dhcp" / info["id"])
        self.update(info)
        return self.enter_context(OnLink(guests))

    def update(self, info):
        with self._lock:
            print(json.dumps([self._namespaces[info["id"]], info]), file=self._driver.stdin)
            self._driver.stdin.flush()
            assert self._driver.stdout.readline() == "done\n", "Neutron's driver has failed"
