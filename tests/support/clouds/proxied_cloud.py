"""A cloud with Kea, and a metadata proxy on each of its two machines."""

import contextlib
import re

from neutron_lsn.nsx.simulator.namespaces import ip
from tests.support.clouds.kea_cloud import KeaCloud
from tools.lab.haproxy import MANUAL, Connection, HaproxyDaemon
from tools.lab.neutron.rest import address_of


class CloudWithProxies(KeaCloud):
    proxies = ()

    def start_agent(self, more=""):
        """On the manual's own lines."""
        self.proxies = self.proxies or [
            self.enter_context(HaproxyDaemon(machine, f"198.18.0.{number}")).start()
            for number, machine in enumerate(self.lab.machines, 2)
        ]
        [documented, _] = re.findall(r"^```ini\n(.*?)^```", MANUAL, re.M | re.S)
        sockets = ", ".join(proxy.name for proxy in self.proxies)
        super().start_agent(re.sub("(?m)^sockets = .*", f"sockets = {sockets}", documented) + more)

    def restart_agent(self, more=""):
        self.agent.stop()
        self.start_agent(more)

    def add_routed_link(self):
        link = self.lab.add_link()
        ip("netns", "exec", link.router, "sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
        return link

    @contextlib.contextmanager
    def booted(self, link, port):
        """The guest takes its lease, and routes to the proxies alone."""
        with link.guest(port["mac_address"]) as guest:
            guest.leased = guest.lease()
            ip("-n", guest.name, "route", "add", "198.18.0.0/15", "via", guest.leased["router"])
            yield guest

    def answers(self, guest):
        return [ask(guest, proxy.address) for proxy in self.proxies]

    def reuse(self, subnet, port, device_id):
        self.rest.delete("port", port)
        new = self.add_instance(subnet, address=address_of(port), device_id=device_id)
        self.l2_agent.wire(new["id"])
        return new


def ask(guest, address, source=""):
    with contextlib.closing(Connection(guest.name, address, source)) as connection:
        return connection.identity()
