"""The threads that take keys, such as network ids, from a queue."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass

from .errors import EXPECTED_ERRORS
from .work_queue import WorkQueue

LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkResult:
    #: If there is one, the key is queued again after a back-off.
    error: Exception | None = None

    @property
    def problem(self) -> str | None:
        return None if self.error is None else str(self.error) or repr(self.error)


def attempt(subject: str, work: Callable[[], None]) -> WorkResult:
    try:
        work()
    except Exception as error:
        if not isinstance(error, EXPECTED_ERRORS):
            LOG.exception("Unexpected failure on %s", subject)
        return WorkResult(error)
    return WorkResult()


class Workers:
    def __init__(
        self, name: str, count: int, queue: WorkQueue, work: Callable[[str], WorkResult]
    ) -> None:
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
        while key := self._queue.get():
            if self._work(key).error:
                self._queue.failed(key)
            else:
                self._queue.done(key)
