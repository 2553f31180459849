"""Sending ready reports so that no port waits behind those of another tenant, or of a restart.

There are three lanes, each with a few threads of its own. Within a lane the projects take turns,
and a call names the ports of only one of them.
"""

import contextlib
import enum
import functools
import logging
import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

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
#: The end of the keys that take their turns last.
_RUNNING = "/running"


class Lane(enum.Enum):
    #: Ports that an event has announced, whose instances may be booting.
    EVENTS = enum.auto()
    #: Instance ports without a host. A stock server sleeps for 4.5 s over each.
    UNBOUND = enum.auto()
    #: Ports that only a read has found, as after a restart.
    BACKLOG = enum.auto()


#: Each of these threads holds one of the server's RPC threads at a time.
_THREADS = {Lane.EVENTS: 3, Lane.UNBOUND: 2, Lane.BACKLOG: 1}


class Standing(enum.Enum):
    """Whether a queued port may be reported."""

    DUE = enum.auto()
    #: It has changed since it was served.
    AWAITS_A_PASS = enum.auto()
    #: It is gone or reported, or a later version has taken its place.
    OUTDATED = enum.auto()


class _Place(NamedTuple):
    lane: Lane
    #: Under this, the port takes turns with the others of the lane.
    key: str


class ReadyReports:
    def __init__(
        self,
        neutron: NeutronClient,
        backoff: Backoff,
        standing: Callable[[Port], Standing],
        on_reported: Callable[[list[Port], list[Port]], None],
    ) -> None:
        """`on_reported` gets the ports that were sent, and those that have changed since."""
        self._neutron, self._standing, self._on_reported = neutron, standing, on_reported
        self._lock = threading.Lock()
        self._turns = {lane: WorkQueue(count, backoff) for lane, count in _THREADS.items()}
        self._waiting: dict[_Place, dict[str, Port]] = {}
        self._timed_out: set[_Place] = set()
        self._postponed: dict[str, tuple[float, Port]] = {}
        self._open_lanes = set(Lane)
        #: Asks for `requeue_postponed`.
        self.postponed_due = Trigger()
        self.workers = [
            Workers("reports", count, self._turns[lane], functools.partial(self._take_turn, lane))
            for lane, count in _THREADS.items()
        ]

    def add(self, ports: Iterable[Port]) -> None:
        for place in self._enqueue(ports, replace=True):
            self._give_a_turn(place)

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
        for place in self._enqueue(due, replace=False):
            self._give_a_turn(place)

    def is_idle(self) -> bool:
        return not any(any(turns.depths().values()) for turns in self._turns.values())

    def stop(self) -> None:
        """Only the lane of events is finished. The next start finds the other ports again."""
        self._open_lanes = {Lane.EVENTS}
        for workers in self.workers:
            workers.stop()

    def send_all_here(self) -> None:
        """On the caller's thread. Raises NeutronError."""
        for place in self._waiting.copy():
            while place.lane in self._open_lanes and self._send_a_batch(place):
                pass

    def _enqueue(self, ports: Iterable[Port], *, replace: bool) -> dict[_Place, None]:
        """Returns their places, in order. Without `replace`, a queued version of a port stays."""
        places: dict[_Place, None] = {}
        with self._lock:
            for port in ports:
                places[place := _place_of(port)] = None
                waiting = self._waiting.setdefault(place, {})
                if replace or port.id not in waiting:
                    waiting[port.id] = port
        return places

    def _give_a_turn(self, place: _Place) -> None:
        self._turns[place.lane].add(place.key, background=place.key.endswith(_RUNNING))

    def _take_turn(self, lane: Lane, key: str) -> WorkResult:
        def send() -> None:
            if lane in self._open_lanes and self._send_a_batch(place := _Place(lane, key)):
                self._give_a_turn(place)

        result = attempt(f"the ready ports of {key}", send)
        if isinstance(result.error, NeutronError):
            LOG.warning("The report of ready ports failed and will be repeated: %s", result.error)
        return result

    def _send_a_batch(self, place: _Place) -> bool:
        """Returns whether more ports wait."""
        size = self._batch_size(place)
        with self._lock:  # Newest first, since an older port's instance may have given up.
            waiting = self._waiting.get(place, {})
            batch = [waiting.popitem()[1] for _ in range(min(size, len(waiting)))]
        try:
            self._send_around_refusals(batch)
        except Exception as error:
            self._enqueue(reversed(batch), replace=False)
            if isinstance(error, NeutronUnreachable):
                self._timed_out.add(place)
            raise
        with self._lock:
            if not self._waiting.get(place):
                self._waiting.pop(place, None)
                self._timed_out.discard(place)
            return place in self._waiting

    def _batch_size(self, place: _Place) -> int:
        if self._neutron.has_plugin:  # It sleeps over no port.
            return _BATCH
        size = _BATCH_AFTER_TIMEOUT if place in self._timed_out else _BATCH
        return 1 if place.lane is Lane.UNBOUND else size

    def _send_around_refusals(self, batch: list[Port]) -> None:
        """A failure leaves in `batch` the ports that are still to be sent."""
        with contextlib.suppress(NeutronRefused):
            self._send(batch)
            return
        refused_in_a_row = 0
        while batch:
            try:
                self._send(batch[:1])
            except NeutronRefused as error:
                self._postpone(port := batch.pop(0))
                if (refused_in_a_row := refused_in_a_row + 1) == _MOST_REFUSED:
                    raise
                LOG.warning("Network %s, port %s is not ready: %s", port.network_id, port.id, error)
            else:
                del batch[0]
                refused_in_a_row = 0

    def _send(self, batch: list[Port]) -> None:
        due = []
        for port in batch:
            if (standing := self._standing(port)) is Standing.DUE:
                due.append(port)
            elif standing is Standing.AWAITS_A_PASS:  # In case the change is undone before that.
                self._postpone(port)
        if due:
            self._on_reported(due, self._neutron.report_ready(due))

    def _postpone(self, port: Port) -> None:
        with self._lock:
            self._postponed[port.id] = time.monotonic() + _POSTPONED_SECONDS, port
        self.postponed_due.fire(_POSTPONED_SECONDS)


def _place_of(port: Port) -> _Place:
    if port.is_unbound:  # Two keys, so that a project can use both threads while no other waits.
        return _Place(Lane.UNBOUND, f"project {port.project_id}/{ord(port.id[-1]) % 2}")
    if port.cause:
        return _Place(Lane.EVENTS, f"project {port.project_id}")
    return _Place(Lane.BACKLOG, f"project {port.project_id}{_RUNNING * port.is_active}")
