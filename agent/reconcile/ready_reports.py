"""Sending ready reports so that no port waits behind those of another tenant, or of a restart.

There are three lanes, each with a few threads of its own. Within a lane the projects take turns,
and a call names the ports of only one of them.
"""

import enum
import functools
import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterable

from ...model.resources import Port
from ...rpc.errors import NeutronError, NeutronRefused, NeutronUnreachable
from ...rpc.neutron import NeutronClient
from ..runtime.triggers import Trigger
from ..runtime.work_queue import Backoff, WorkQueue
from ..runtime.workers import Workers, WorkResult, attempt

LOG = logging.getLogger(__name__)

_BATCH = 32
#: A port may have lost its binding unannounced. A call with this many such ports ends in time.
_BATCH_AFTER_TIMEOUT = 8
#: How long a port waits that the server has refused, or that awaits a pass.
_POSTPONED_SECONDS = 10
#: If the server refuses this many ports in a row, one by one, the ports are not at fault.
_MOST_REFUSED = 3


class Lane(enum.Enum):
    """The value is its number of threads, and so of the server's RPC threads that it can hold."""

    #: Ports that an event has announced, whose instances may be booting.
    EVENTS = 3
    #: Instance ports without a host. A stock server sleeps for 4.5 s over each.
    UNBOUND = 2
    #: Ports that a read has found, as after a restart. Those that are ACTIVE go last.
    BACKLOG = 1


class ReadyReports:
    def __init__(
        self,
        neutron: NeutronClient,
        backoff: Backoff,
        is_due: Callable[[Port], bool | None],
        on_reported: Callable[[list[Port]], None],
    ) -> None:
        """`is_due` says whether a port may be reported now. None means that it never will be."""
        self._neutron, self._is_due, self._on_reported = neutron, is_due, on_reported
        self._lock = threading.Lock()
        self._turns = {lane: WorkQueue(lane.value, backoff) for lane in Lane}
        self._waiting: dict[tuple[Lane, str], dict[str, Port]] = {}
        self._timed_out: set[tuple[Lane, str]] = set()
        self._postponed: dict[str, tuple[float, Port]] = {}
        self._open_lanes = set(Lane)
        #: Asks for `requeue_postponed`.
        self.postponed_due = Trigger()
        self.workers = [
            Workers(
                f"reports-{lane.name.lower()}",
                lane.value,
                turns,
                functools.partial(self._take_turn, lane),
            )
            for lane, turns in self._turns.items()
        ]

    def add(self, ports: Iterable[Port]) -> None:
        is_last = {}
        with self._lock:
            for port in ports:
                self._waiting.setdefault(place := _place_of(port), {})[port.id] = port
                is_last[place] = place[0] is Lane.BACKLOG and port.is_active
        for (lane, key), background in is_last.items():
            self._turns[lane].add(key, background=background)

    def discard(self, port: Port) -> None:
        with self._lock:
            self._postponed.pop(port.id, None)
            self._waiting.get(_place_of(port), {}).pop(port.id, None)

    def requeue_postponed(self) -> None:
        with self._lock:
            now = time.monotonic()
            due = [port for until, port in self._postponed.values() if until <= now]
            for port in due:
                del self._postponed[port.id]
            if self._postponed:
                self.postponed_due.fire(min(until for until, _ in self._postponed.values()) - now)
        self.add(due)

    def is_idle(self) -> bool:
        return not any(any(turns.depths().values()) for turns in self._turns.values())

    def stop(self) -> None:
        """Only the lane of events is finished. The next start finds the other ports again."""
        self._open_lanes = {Lane.EVENTS}
        for workers in self.workers:
            workers.stop()

    def send_all_here(self) -> None:
        """On the caller's thread. Raises NeutronError."""
        for place in [place for place in self._waiting.copy() if place[0] in self._open_lanes]:
            while self._send_a_batch(place):
                pass

    def _take_turn(self, lane: Lane, key: str) -> WorkResult:
        def send() -> None:
            if lane in self._open_lanes and self._send_a_batch((lane, key)):
                self._turns[lane].add(key, background=key.endswith("/active"))

        result = attempt(f"the report of ready ports ({key})", send)
        if isinstance(result.error, NeutronError):
            LOG.warning("The report of ready ports failed and will be repeated: %s", result.error)
        return result

    def _send_a_batch(self, place: tuple[Lane, str]) -> bool:
        """Returns whether more ports wait."""
        if self._neutron.bulk.may_lift_blocks:
            report, size = self._neutron.bulk.lift_blocks, _BATCH
        elif place[0] is Lane.UNBOUND:
            report, size = self._neutron.report_ready, 1
        else:
            report = self._neutron.report_ready
            size = _BATCH_AFTER_TIMEOUT if place in self._timed_out else _BATCH
        with self._lock:  # Newest first, since an older port's instance may have given up.
            batch = list(itertools.islice(reversed(self._waiting.get(place, {}).values()), size))
        try:
            self._send(report, batch)
        except NeutronRefused:
            self._send_singly(report, batch)
        except NeutronUnreachable:
            self._timed_out.add(place)
            raise
        with self._lock:
            if not self._waiting.get(place):
                self._waiting.pop(place, None)
                self._timed_out.discard(place)
            return place in self._waiting

    def _send_singly(self, report: Callable[[list[str]], None], batch: list[Port]) -> None:
        refused_in_a_row = 0
        for port in batch:
            try:
                self._send(report, [port])
                refused_in_a_row = 0
            except NeutronRefused as error:
                self._dequeue(port, postpone=True)
                if (refused_in_a_row := refused_in_a_row + 1) == _MOST_REFUSED:
                    raise
                LOG.warning("Network %s, port %s is not ready: %s", port.network_id, port.id, error)

    def _send(self, report: Callable[[list[str]], None], batch: list[Port]) -> None:
        due = []
        for port in batch:
            if verdict := self._is_due(port):
                due.append(port)
            else:
                self._dequeue(port, postpone=verdict is not None)
        if due:
            report([port.id for port in due])
            self._on_reported(due)
        for port in due:
            self._dequeue(port)

    def _dequeue(self, port: Port, *, postpone: bool = False) -> None:
        """A later version of the port stays."""
        with self._lock:
            waiting = self._waiting.get(_place_of(port), {})
            if waiting.get(port.id) is port:
                del waiting[port.id]
                if postpone:
                    self._postponed[port.id] = time.monotonic() + _POSTPONED_SECONDS, port
                    self.postponed_due.fire(_POSTPONED_SECONDS)


def _place_of(port: Port) -> tuple[Lane, str]:
    """Its lane, and the key under which it takes turns there."""
    if port.is_unbound:  # Two keys, so that a project can use both threads while no other waits.
        return Lane.UNBOUND, f"{port.project_id}/{ord(port.id[-1]) % 2}"
    if port.cause:
        return Lane.EVENTS, f"{port.project_id}/"
    return Lane.BACKLOG, f"{port.project_id}/{'active' if port.is_active else ''}"
