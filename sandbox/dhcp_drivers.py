"""The drivers that the stock neutron-dhcp-agent loads in the sandbox."""

import functools
import os
from pathlib import Path
from typing import Any

from neutron.agent.linux import dhcp

from tests.support.bridge_interface import BridgeDriver

from .switch import bridge_of, in_switch


class SwitchInterface(BridgeDriver):
    """Plugs dnsmasq into the sandbox's switch, where a cloud would use Open vSwitch."""

    def plug_new(self, network_id: str, *arguments: Any, **options: Any) -> None:
        Path(os.environ["BRIDGES"], network_id).write_text(bridge_of(network_id))
        in_switch(functools.partial(super().plug_new, network_id, *arguments, **options))

    def unplug(self, *arguments: Any, **options: Any) -> None:
        in_switch(functools.partial(super().unplug, *arguments, **options))


class WithoutDnsmasq(dhcp.DhcpBase):
    """dnsmasq needs root. This takes and gives up the DHCP port as it would, and serves nobody."""

    active = True

    def enable(self) -> None:
        if any(subnet.enable_dhcp for subnet in self.network.subnets):
            self.device_manager.setup_dhcp_port(self.network, self.segment)

    def disable(self, retain_port: bool = False, block: bool = False, **options: Any) -> None:
        if not retain_port:
            device_id = self.device_manager.get_device_id(self.network, self.segment)
            self.device_manager.plugin.release_dhcp_port(self.network.id, device_id)

    def reload_allocations(self) -> None:
        pass

    def clean_devices(self) -> None:
        pass

    @classmethod
    def check_version(cls) -> None:
        pass

    @classmethod
    def should_enable_metadata(cls, conf: Any, network: Any) -> bool:
        return False
