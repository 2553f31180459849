"""Bridges and network namespaces, which are deleted afterwards."""

import contextlib
import subprocess
import uuid

from neutron_lsn.nsx.simulator.namespaces import bring_up_silently, ip
from tools.lab.network.guest import require_data_plane
from tools.lab.network.ipv6 import skip_duplicate_address_detection
from tools.lab.servers import program
from tools.lab.waiting import soon


class Lab(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        require_data_plane()

    def plug(self, namespace, device, bridge, *addresses):
        outer = _name()
        ip("link", "add", outer, "type", "veth", "peer", device, "netns", namespace)
        self.callback(ip, "link", "delete", outer)
        ip("link", "set", outer, "master", bridge)
        bring_up_silently(outer)
        ip("-n", namespace, "link", "set", device, "up")
        for address in addresses:
            ip("-n", namespace, "address", "add", address, "dev", device)
        # A server skips an interface that is not running yet.
        show = [program("ip", "iproute2"), "-n", namespace, "address", "show", device]
        soon(lambda: b"fe80::" in subprocess.run(show, capture_output=True).stdout)

    def add_bridge(self):
        ip("link", "add", name := _name(), "type", "bridge", "mcast_snooping", "0")
        self.callback(ip, "link", "delete", name)
        bring_up_silently(name)
        return name

    def add_namespace(self):
        ip("netns", "add", name := _name())
        self.callback(ip, "netns", "delete", name)
        skip_duplicate_address_detection(name)
        ip("-n", name, "link", "set", "lo", "up")
        return name


def _name():
    return f"lab-{uuid.uuid4().hex[:10]}"
