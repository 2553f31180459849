"""An interface driver for the stock DHCP agent: a veth, on the bridge that a file names."""

import os
import subprocess
from pathlib import Path

from neutron.agent.linux import interface

from tools.lab.network.ipv6 import skip_duplicate_address_detection


def _ip(*arguments, check=True):
    subprocess.run(["ip", *arguments], check=check, capture_output=True)


def _outer_end(device_name):
    return "out" + device_name.removeprefix("tap")


class BridgeDriver(interface.LinuxInterfaceDriver):
    def plug_new(
        self,
        network_id,
        port_id,
        device_name,
        mac_address,
        bridge=None,
        namespace=None,
        prefix=None,
        mtu=None,
    ):
        outer = _outer_end(device_name)
        _ip("netns", "add", namespace, check=False)
        # While its own IPv6 address is tentative, dnsmasq answers "no addresses available".
        skip_duplicate_address_detection(namespace, check=False)
        _ip("link", "add", outer, "type", "veth", "peer", device_name, "netns", namespace)
        _ip("-n", namespace, "link", "set", device_name, "address", mac_address, "up")
        named = Path(os.environ["BRIDGES"], network_id)
        if named.exists():
            _ip("link", "set", outer, "master", named.read_text(), "up")

    def unplug(self, device_name, bridge=None, namespace=None, prefix=None):
        _ip("link", "delete", _outer_end(device_name), check=False)

    def set_mtu(self, device_name, mtu, namespace=None, prefix=None):
        pass
