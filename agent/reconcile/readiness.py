"""Telling neutron-server which ports are served, so that their instances may boot."""

import logging
import threading
import time
from collections.abc import Iterable

import prometheus_client

from ...model.port_index import differing
from ...model.resources import Port
from ...rpc.errors import NeutronRefused
from ...rpc.neutron import NeutronClient
from ..cache.state import NetworkState, View
from ..cache.store import NetworkCache
from ..runtime.triggers import Triggers

LOG = logging.getLogger(__name__)

#: Half the stock agent's: the server takes a second for each unbound instance port, and the
#: call must end within its 60 s timeout.
_BATCH = 32
#: How long a port whose report the server has refused is left out of later ones.
_POSTPONED_SECONDS = 10
#: If the server refuses this many ports in a row, one by one, the ports are not at fault.
_MOST_REFUSED = 3


class Readiness:
    """Each version of a port is reported once, since the server blocks a changed port again."""

    def __init__(self, neutron: NeutronClient, cache: NetworkCache, triggers: Triggers) -> None:
        self._neutron = neutron
        self._cache = cache
        self._triggers = triggers
        self._lock = threading.Lock()
        #: The order of the reports. One that its network's `unreported` lacks is discarded.
        self._queue: dict[str, Port] = {}
        self._postponed_until: dict[str, float] = {}
        self.seconds = prometheus_client.Histogram(
            "neutron_lsn_event_to_ready_seconds",
            "From hearing of a port until neutron-server has taken it as ready.",
            buckets=(0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300),
            registry=None,
        )

    @property
    def backlog(self) -> int:
        return sum(len(cached.state.unreported) for cached in self._cache.all().values())

    def pending_ports(self, view: View) -> list[Port]:
        """The ports whose present version is not known to be served. Older reports are dropped."""
        snapshot, state = view.snapshot, view.state
        changed = differing(state.served, snapshot.ports) if state.served else snapshot.ports.keys()
        changed |= snapshot.index.suspects.keys()
        with self._lock:
            if state.served_subnets != snapshot.subnets:
                changed |= state.unreported.keys()
            state.served_subnets = snapshot.subnets
            for port_id in changed & state.served.keys():
                del state.served[port_id]
                state.unreported.pop(port_id, None)
                self._queue.pop(port_id, None)
        return [snapshot.ports[port_id] for port_id in changed if port_id in snapshot.ports]

    def add(self, state: NetworkState, ports: Iterable[Port]) -> None:
        by_id = {port.id: port for port in ports}
        with self._lock:
            for each in (state.served, state.unreported, self._queue):
                each.update(by_id)
        if self._queue:
            self._triggers.ready_report.fire()

    def reset(self, state: NetworkState) -> None:
        """None of the network's ports counts as served any more."""
        with self._lock:
            for port_id in state.unreported:
                self._queue.pop(port_id, None)
            state.served, state.unreported = {}, {}

    def report(self) -> None:
        now = time.monotonic()
        self._postponed_until = {key: at for key, at in self._postponed_until.items() if at > now}
        while batch := self._next_batch():
            try:
                self._send(batch)
            except NeutronRefused:
                self._send_singly(batch)
        if self._postponed_until:
            self._triggers.ready_report.fire(min(self._postponed_until.values()) - time.monotonic())

    def _next_batch(self) -> list[Port]:
        """Newest first: a booting instance goes ahead of the backlog that a restart leaves."""
        batch, discarded = [], []
        with self._lock:
            for port in reversed(self._queue.values()):
                if self._state_awaiting(port) is None:
                    discarded.append(port.id)
                elif self._is_due(port):
                    batch.append(port)
                if len(batch) == _BATCH:
                    break
            for port_id in discarded:
                del self._queue[port_id]
        return batch

    def _state_awaiting(self, port: Port) -> NetworkState | None:
        cached = self._cache.get(port.network_id)
        return cached.state if cached and cached.state.unreported.get(port.id) is port else None

    def _is_due(self, port: Port) -> bool:
        """A port that has changed since it was served must wait for the next pass."""
        state = None if port.id in self._postponed_until else self._state_awaiting(port)
        return state is not None and self._cache.is_current(port, state.served_subnets)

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
                if state := self._state_awaiting(port):
                    del state.unreported[port.id]
        for port in batch:
            if cause := port.cause:
                seconds = time.monotonic() - cause.heard_at
                self.seconds.observe(seconds)
                LOG.info(
                    "Network %s, port %s: ready after %.3f s (%s)",
                    *(port.network_id, port.id, seconds, cause.request_id),
                )
