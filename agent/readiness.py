"""Telling neutron-server which ports are served, so that their instances may boot."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping

import prometheus_client

from ..model.port_index import differing
from ..model.resources import Port, Snapshot, Subnet
from ..rpc.errors import NeutronRefused
from ..rpc.neutron import NeutronClient

LOG = logging.getLogger(__name__)

#: Half the stock agent's: the server takes a second for each unbound instance port, and the
#: call must end within its 60 s timeout.
_BATCH = 32
#: How long a port whose report the server has refused is left out of later ones.
_POSTPONED_SECONDS = 10
#: If the server refuses this many ports in a row, one by one, the fault is not theirs.
_MOST_REFUSED = 3


class Readiness:
    """Each version of a port is reported once: the server blocks it anew when it changes."""

    def __init__(
        self,
        neutron: NeutronClient,
        is_current: Callable[[Port, Mapping[str, Subnet]], bool],
        wake: Callable[[float], None],
    ) -> None:
        """`wake` has `report` called after so many seconds."""
        self._is_current = is_current
        self._neutron = neutron
        self._wake = wake
        self._lock = threading.Lock()
        #: By network and port id, the version that was found served.
        self._served: dict[str, dict[str, Port]] = {}
        self._unreported: dict[str, Port] = {}
        #: By network id, the subnets by which its unreported ports were found served.
        self._subnets: dict[str, Mapping[str, Subnet]] = {}
        self._postponed_until: dict[str, float] = {}
        self.seconds = prometheus_client.Histogram(
            "neutron_lsn_event_to_ready_seconds",
            "From hearing of a port until neutron-server has taken it as ready.",
            buckets=(0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300),
            registry=None,
        )

    @property
    def backlog(self) -> int:
        return len(self._unreported)

    def withdraw_changed(self, snapshot: Snapshot) -> list[Port]:
        """Drop the reports of ports that have changed or gone. Returns those not yet served."""
        served = self._served.get(snapshot.network.id, {})
        changed = differing(served, snapshot.ports) if served else snapshot.ports.keys()
        changed |= snapshot.index.suspects.keys()
        with self._lock:
            if self._subnets.get(snapshot.network.id) != snapshot.subnets:
                changed |= served.keys() & self._unreported.keys()
            self._subnets[snapshot.network.id] = snapshot.subnets
            for port_id in changed & served.keys():
                del served[port_id]
                self._unreported.pop(port_id, None)
        return [snapshot.ports[port_id] for port_id in changed if port_id in snapshot.ports]

    def add(self, network_id: str, ports: Iterable[Port]) -> None:
        if by_id := {port.id: port for port in ports}:
            with self._lock:
                self._served.setdefault(network_id, {}).update(by_id)
                self._unreported.update(by_id)
        if self._unreported:
            self._wake(0)

    def forget(self, network_id: str) -> None:
        with self._lock:
            self._subnets.pop(network_id, None)
            for port_id in self._served.pop(network_id, ()):
                self._unreported.pop(port_id, None)

    def report(self) -> None:
        now = time.monotonic()
        self._postponed_until = {key: at for key, at in self._postponed_until.items() if at > now}
        while batch := self._next_batch():
            try:
                self._send(batch)
            except NeutronRefused:
                self._send_singly(batch)
        if self._postponed_until:
            self._wake(min(self._postponed_until.values()) - time.monotonic())

    def _send_singly(self, batch: list[Port]) -> None:
        refused_in_a_row = 0
        for port in filter(self._is_due, batch):
            try:
                self._send([port])
                refused_in_a_row = 0
            except NeutronRefused as error:
                self._postponed_until[port.id] = time.monotonic() + _POSTPONED_SECONDS
                if (refused_in_a_row := refused_in_a_row + 1) == _MOST_REFUSED:
                    raise
                LOG.warning("Network %s, port %s is not ready: %s", port.network_id, port.id, error)

    def _send(self, batch: list[Port]) -> None:
        self._neutron.report_ready([port.id for port in batch])
        with self._lock:
            for port in batch:
                if self._unreported.get(port.id) is port:
                    del self._unreported[port.id]
        for port in batch:
            self._log_ready(port)

    def _is_due(self, port: Port) -> bool:
        """One that has changed since it was served is left for its next pass to withdraw."""
        if self._unreported.get(port.id) is not port or port.id in self._postponed_until:
            return False
        return self._is_current(port, self._subnets.get(port.network_id, {}))

    def _log_ready(self, port: Port) -> None:
        if cause := port.cause:
            seconds = time.monotonic() - cause.heard_at
            self.seconds.observe(seconds)
            LOG.info(
                "Network %s, port %s: ready after %.3f s (%s)",
                *(port.network_id, port.id, seconds, cause.request_id),
            )

    def _next_batch(self) -> list[Port]:
        # Newest first: a booting instance goes ahead of the backlog that a restart leaves.
        with self._lock:
            due = filter(self._is_due, reversed(self._unreported.values()))
            return list(itertools.islice(due, _BATCH))
