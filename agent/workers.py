"""The threads that take networks from a queue, and what they do with each."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass

from .control import Waiters
from .identities import Identities
from .lease import Lease
from .reconciler import Reconciler
from .status import EXPECTED_ERRORS
from .work_queue import WorkQueue

LOG = logging.getLogger(__name__)


class Workers:
    def __init__(
        self, name: str, count: int, queue: WorkQueue, work: Callable[[str], None]
    ) -> None:
        """`work` tells the queue how it went."""
        self._queue = queue
        self._work = work
        self._threads = [
            threading.Thread(target=self._loop, name=f"{name}-{number}", daemon=True)
            for number in range(count)
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Returns when the urgent work is done."""
        self._queue.close()
        for thread in self._threads:
            thread.join()

    def are_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def _loop(self) -> None:
        while network_id := self._queue.get():
            self._work(network_id)


@dataclass(frozen=True)
class Pass:
    queue: WorkQueue
    reconciler: Reconciler
    lease: Lease
    waiters: Waiters

    def __call__(self, network_id: str) -> None:
        status, pictures = self.reconciler.status, self.reconciler.pictures
        verdicts, reason = self.waiters.take(network_id), None
        self.lease.begin_pass()
        try:
            self.reconciler.reconcile(network_id)
        except Exception as error:
            if not isinstance(error, EXPECTED_ERRORS):
                LOG.exception("Unexpected failure on network %s", network_id)
            status.set_waiting(network_id, error)
            reason = status.waiting[network_id]
            self.queue.failed(network_id)
        else:
            status.set_waiting(network_id, None)
            if pictures.in_doubt(network_id):  # Its own read was overtaken.
                self.queue.add(network_id)
            self.queue.done(network_id)
        for verdict in verdicts:
            verdict.set_result(reason)


@dataclass(frozen=True)
class Withdrawal:
    queue: WorkQueue
    identities: Identities
    lease: Lease

    def __call__(self, network_id: str) -> None:
        self.lease.begin_pass()
        try:
            self.identities.withdraw_stale(network_id)
        except EXPECTED_ERRORS as error:  # The network's pass meets it too, and reports it.
            LOG.debug("Network %s keeps a stale identity for now: %s", network_id, error)
            self.queue.failed(network_id)
        except Exception:
            LOG.exception("Unexpected failure on the identities of network %s", network_id)
            self.queue.failed(network_id)
        else:
            self.queue.done(network_id)
