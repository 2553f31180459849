"""The sandbox's switch: a network namespace with a bridge for each network.

The machine itself gets no interface, so its firewall and its routes play no part.
"""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from neutron_lsn.nsx.simulator.namespaces import bring_up_silently, call_in, ip

T = TypeVar("T")

_NAMESPACE = "switch"


def add_switch() -> None:
    ip("netns", "add", _NAMESPACE)


def in_switch(function: Callable[[], T]) -> T:
    """For the lab's code, which expects bridges in the namespace that it runs in."""
    return call_in(_NAMESPACE, function)


def bridge_of(network_id: str) -> str:
    """Creates it if need be. The sandbox and the stock DHCP agent may each be the first."""
    name = f"br-{network_id[:11]}"
    with contextlib.suppress(OSError):
        ip("-n", _NAMESPACE, "link", "add", name, "type", "bridge")
    ip("-n", _NAMESPACE, "link", "set", name, "up")
    return name


def plug(namespace: str, device: str, bridge: str, address: str) -> None:
    outer = f"{namespace}-{device}"
    ip("-n", _NAMESPACE, "link", "add", outer, "type", "veth", "peer", device, "netns", namespace)
    ip("-n", _NAMESPACE, "link", "set", outer, "master", bridge)
    bring_up_silently(outer, "-n", _NAMESPACE)
    ip("-n", namespace, "address", "add", address, "dev", device)
    ip("-n", namespace, "link", "set", device, "up")
