"""The interface driver of the stock neutron-dhcp-agent, when the sandbox has root."""

import functools
import os
from pathlib import Path
from typing import Any

from tools.lab.neutron.bridge_interface import BridgeDriver

from .switch import bridge_of, in_switch


class SwitchInterface(BridgeDriver):
    """Plugs dnsmasq into the sandbox's switch, where a cloud would use Open vSwitch."""

    def plug_new(self, network_id: str, *arguments: Any, **options: Any) -> None:
        Path(os.environ["BRIDGES"], network_id).write_text(bridge_of(network_id))
        in_switch(functools.partial(super().plug_new, network_id, *arguments, **options))

    def unplug(self, *arguments: Any, **options: Any) -> None:
        in_switch(functools.partial(super().unplug, *arguments, **options))
