"""The threads that take networks from the queue, and make a pass over each."""

import logging
import threading

from .control import Waiters
from .lease import Lease
from .reconciler import Reconciler
from .status import EXPECTED_ERRORS
from .work_queue import WorkQueue

LOG = logging.getLogger(__name__)


class Workers:
    def __init__(
        self, count: int, queue: WorkQueue, reconciler: Reconciler, lease: Lease, waiters: Waiters
    ) -> None:
        self._queue = queue
        self._reconciler = reconciler
        self._lease = lease
        self._waiters = waiters
        self._threads = [
            threading.Thread(target=self._work, name=f"worker-{number}", daemon=True)
            for number in range(count)
        ]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def join(self) -> None:
        for thread in self._threads:
            thread.join()

    def are_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def _work(self) -> None:
        status, pictures = self._reconciler.status, self._reconciler.pictures
        while network_id := self._queue.get():
            verdicts, reason = self._waiters.take(network_id), None
            self._lease.begin_pass()
            try:
                self._reconciler.reconcile(network_id)
            except Exception as error:
                if not isinstance(error, EXPECTED_ERRORS):
                    LOG.exception("Unexpected failure on network %s", network_id)
                status.set_waiting(network_id, error)
                reason = status.waiting[network_id]
                self._queue.failed(network_id)
            else:
                status.set_waiting(network_id, None)
                if pictures.in_doubt(network_id):  # Its own read was overtaken.
                    self._queue.add(network_id)
                self._queue.done(network_id)
            for verdict in verdicts:
                verdict.set_result(reason)
