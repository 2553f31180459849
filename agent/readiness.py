"""Telling neutron-server which ports are served, so that their instances may boot."""

import itertools
import threading
from collections.abc import Callable, Iterable

from ..model.resources import Port, Snapshot
from ..rpc.neutron import NeutronClient

#: Half the stock agent's: the server takes a second for each unbound instance port, and the
#: call must end within its 60 s timeout.
_BATCH = 32


class Readiness:
    """Each version of a port is reported once: the server blocks it anew when it changes."""

    def __init__(self, neutron: NeutronClient, wake: Callable[[], None]) -> None:
        self._neutron = neutron
        self._wake = wake
        self._lock = threading.Lock()
        #: By network and port id, the version that was found served.
        self._served: dict[str, dict[str, Port]] = {}
        self._unreported: dict[str, Port] = {}

    def withdraw_changed(self, snapshot: Snapshot) -> None:
        """Ports that changed or went since they were served must not be reported any more."""
        served = self._served.get(snapshot.network.id, {})
        changed = [
            port_id
            for port_id, was in served.items()
            if (now := snapshot.ports.get(port_id)) is not was and now != was  # `is` is faster.
        ]
        with self._lock:
            for port_id in changed:
                del served[port_id]
                self._unreported.pop(port_id, None)

    def not_yet_served(self, snapshot: Snapshot) -> list[Port]:
        served = self._served.get(snapshot.network.id, {})
        return [port for port_id, port in snapshot.ports.items() if port_id not in served]

    def add(self, network_id: str, ports: Iterable[Port]) -> None:
        if by_id := {port.id: port for port in ports}:
            with self._lock:
                self._served.setdefault(network_id, {}).update(by_id)
                self._unreported.update(by_id)
            self._wake()

    def forget(self, network_id: str) -> None:
        with self._lock:
            for port_id in self._served.pop(network_id, ()):
                self._unreported.pop(port_id, None)

    def report(self) -> None:
        while batch := self._next_batch():
            self._neutron.report_ready([port.id for port in batch])
            with self._lock:
                for port in batch:
                    if self._unreported.get(port.id) is port:
                        del self._unreported[port.id]

    def _next_batch(self) -> list[Port]:
        # Newest first: a booting instance goes ahead of the backlog that a restart leaves.
        with self._lock:
            return list(itertools.islice(reversed(self._unreported.values()), _BATCH))
