"""Real DHCP and metadata service: a bridge for each switch, a namespace for each LSN port."""

import contextlib
import logging
import os
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .dhcp_server import DhcpServer
from .metadata_proxy import MetadataProxy
from .namespaces import bring_up_silently, call_in, ip, program
from .state import Lsn, LsnPort, State

LOG = logging.getLogger(__name__)

_DEVICE = "lsn0"


def bridge_name(switch_id: str) -> str:
    return f"nsx-{switch_id[:11]}"


def why_unavailable() -> str | None:
    if os.geteuid():
        return "it needs root"
    return next((f"it needs {name}" for name in ("ip", "dnsmasq") if not program(name)), None)


class _Node:
    """One plugged LSN port. It answers from the address in the port's CIDR, such as 192.0.2.0."""

    def __init__(self, lsn: Lsn, port: LsnPort, bridge: str, directory: Path) -> None:
        self.bridge = bridge
        self._lsn = lsn
        self._port = port
        self._namespace = f"lsn-{port.id}"
        self._proxy: MetadataProxy | None = None
        self._dhcp = DhcpServer(self._namespace, _DEVICE, directory)
        outer, inside = f"lsn-{port.id[:11]}", ("-n", self._namespace)
        with contextlib.ExitStack() as undo:
            ip("netns", "add", self._namespace)
            undo.callback(ip, "netns", "delete", self._namespace)
            ip("link", "add", outer, "type", "veth", "peer", _DEVICE, "netns", self._namespace)
            undo.callback(ip, "link", "delete", outer)
            ip("link", "set", outer, "master", bridge)
            ip(*inside, "link", "set", _DEVICE, "address", port.body["mac_address"])
            ip(*inside, "address", "add", port.body["ip_address"], "dev", _DEVICE)
            bring_up_silently(_DEVICE, *inside)
            bring_up_silently(outer)
            self._undo = undo.pop_all()

    def follow(self) -> None:
        if self._lsn.proxy.enabled and self._proxy is None:
            address = self._port.body["ip_address"].partition("/")[0]
            listener = call_in(self._namespace, lambda: socket.create_server((address, 80)))
            self._proxy = MetadataProxy(listener, self._lsn, self._port)
        elif not self._lsn.proxy.enabled:
            self._stop_proxy()
        if self._lsn.dhcp_enabled:
            self._dhcp.serve(self._port)
        else:
            self._dhcp.stop()

    def remove(self) -> None:
        self._dhcp.stop()
        self._stop_proxy()
        self._undo.close()

    def _stop_proxy(self) -> None:
        if self._proxy:
            self._proxy.stop()
        self._proxy = None


class DataPlane:
    def __init__(self) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix="nsx-simulator-")
        self._bridges: set[str] = set()
        self._nodes: dict[str, _Node] = {}

    def follow(self, state: State) -> None:
        """Make the host match `state`. Failures are logged, and retried after the next write."""
        bridges = set(map(bridge_name, state.switches))
        plugged = {
            port.id: (lsn, port, bridge_name(port.switch_id))
            for lsn in state.lsns.values()
            for port in lsn.ports.values()
            if port.switch_id
        }
        for port_id, node in list(self._nodes.items()):
            if port_id not in plugged or plugged[port_id][2] != node.bridge:
                with _logging_failure():
                    self._nodes.pop(port_id).remove()
        for bridge in self._bridges - bridges:
            with _logging_failure():
                self._bridges.remove(bridge)
                ip("link", "delete", bridge)
        for bridge in bridges - self._bridges:
            with _logging_failure():
                ip("link", "add", bridge, "type", "bridge")
                self._bridges.add(bridge)
                ip("link", "set", bridge, "arp", "off")
                bring_up_silently(bridge)
        for port_id, place in plugged.items():
            with _logging_failure():
                if port_id not in self._nodes:
                    self._nodes[port_id] = _Node(*place, Path(self._directory.name))
                self._nodes[port_id].follow()

    def close(self) -> None:
        self.follow(State())
        self._directory.cleanup()


@contextlib.contextmanager
def _logging_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        LOG.error("Cannot serve: %s", error)
