"""Which ports are served, and must be reported ready so that their instances may boot."""

import logging
import threading
import time
from collections.abc import Collection, Iterable
from dataclasses import replace

import prometheus_client

from ...model.messages.events import PortChanged
from ...model.resources import Port
from ...model.sharded_map import TrackedMap, differing
from ...rpc.neutron import NeutronClient
from ..cache.state import NetworkState, View
from ..cache.store import NetworkCache
from ..runtime.work_queue import Backoff
from .ready_reports import ReadyReports, Standing

LOG = logging.getLogger(__name__)


class Readiness:
    """Each version of a port is reported once, since the server blocks a changed port again.

    A version that our plugin has shown to be unblocked is not reported at all.
    """

    def __init__(self, neutron: NeutronClient, cache: NetworkCache, backoff: Backoff) -> None:
        self._cache = cache
        self._lock = threading.Lock()
        self.reports = ReadyReports(neutron, backoff, self._standing, self._note_reported)
        self.seconds = prometheus_client.Histogram(
            "neutron_lsn_event_to_ready_seconds",
            "From hearing of a port until neutron-server has taken it as ready.",
            buckets=(0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300),
            registry=None,
        )

    @property
    def backlog(self) -> int:
        return sum(len(cached.state.unreported) for cached in self._cache.all().values())

    def pending_ports(self, view: View) -> Collection[Port]:
        """The ports whose present version is not known to be served. Older reports are dropped."""
        snapshot, state = view.snapshot, view.state
        state.to_report = {key for key in state.to_report if key in snapshot.ports}
        state.timed = {key: cause for key, cause in state.timed.items() if key in snapshot.ports}
        if not state.served:  # As on a network that we never serve, where a list would be wasted.
            state.served_subnets = snapshot.subnets
            return snapshot.ports.values()
        changed = differing(state.served, snapshot.ports)
        changed.update(snapshot.index.suspects, state.to_report)
        with self._lock:
            if state.served_subnets != snapshot.subnets:
                changed |= state.unreported.keys()
            state.served_subnets = snapshot.subnets
            for port_id in changed:
                if served := state.served.pop(port_id, None):
                    _note_if_timed(state, served)
                if outdated := state.unreported.pop(port_id, None):
                    self.reports.discard(outdated)
        return list(filter(None, map(snapshot.ports.get, changed)))

    def add(self, view: View, served: Iterable[Port]) -> None:
        state, by_id = view.state, {port.id: port for port in served}
        unreported = {
            port.id: port
            for port in (_with_only_a_real_wait(state, each) for each in by_id.values())
            if port.cause or not port.is_unblocked or port.id in state.to_report
        }
        state.to_report.difference_update(by_id)
        state.was_interrupted = False
        with self._lock:
            state.served.adopt(view.snapshot.ports, by_id)
            state.unreported.update(unreported)
        self.reports.add(unreported.values())

    def reset(self, state: NetworkState) -> None:
        """None of the network's ports counts as served any more."""
        with self._lock:
            for port in state.served.values():
                _note_if_timed(state, port)
            for port in state.unreported.values():
                self.reports.discard(port)
            state.served, state.unreported = TrackedMap(), {}
            state.was_interrupted = True

    def _state_awaiting(self, port: Port) -> NetworkState | None:
        cached = self._cache.get(port.network_id)
        return cached.state if cached and cached.state.unreported.get(port.id) is port else None

    def _standing(self, port: Port) -> Standing:
        if (state := self._state_awaiting(port)) is None:
            return Standing.OUTDATED
        is_current = self._cache.is_current(port, state.served_subnets)
        return Standing.DUE if is_current else Standing.AWAITS_A_PASS

    def _note_reported(self, sent: list[Port], changed: list[Port]) -> None:
        by_id = {port.id: port for port in sent}
        for present in changed:  # It is served in turn, and then reported.
            self._cache.apply(PortChanged(replace(present, cause=by_id.pop(present.id).cause)))
        ports = by_id.values()
        with self._lock:
            for port in ports:
                if state := self._state_awaiting(port):
                    del state.unreported[port.id]
        for port in ports:
            if cause := port.cause:
                seconds = time.monotonic() - cause.heard_at
                self.seconds.observe(seconds)
                LOG.info(
                    "Network %s, port %s: ready after %.3f s (%s)",
                    *(port.network_id, port.id, seconds, cause.request_id),
                )


def _note_if_timed(state: NetworkState, served: Port) -> None:
    waiting = state.unreported.get(served.id)
    if served.cause and not (waiting and waiting.cause):
        state.timed[served.id] = served.cause


def _with_only_a_real_wait(state: NetworkState, port: Port) -> Port:
    """A port that is reported again, as after the agent was disabled, has not waited meanwhile.

    Nor has one that was ACTIVE when it changed during that time. Without its cause, a port is not
    timed, and is reported after the ports that do wait.
    """
    is_timed = state.timed.pop(port.id, None) is port.cause
    is_old = is_timed or (state.was_interrupted and port.is_active)
    return replace(port, cause=None) if is_old and port.cause else port
