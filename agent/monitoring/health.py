"""Whether the services that the agent needs answer. Probes have threads, so /health never waits."""

import functools
import math
import time
from collections.abc import Callable, Mapping

from ..runtime.task import Task
from ..runtime.work_queue import Backoff

#: Raises if its part is unhealthy.
Probe = Callable[[], object]

#: A probe that hangs gives no result, so its last result expires this long after the interval.
_GRACE_SECONDS = 10


class Health:
    def __init__(self, probes: Mapping[str, Probe], interval: float) -> None:
        self._probes = probes
        self._valid_seconds = interval + _GRACE_SECONDS
        self._verdicts: dict[str, tuple[float, str | None]] = {}
        self._tasks = [
            Task(
                f"probe of {part}",
                functools.partial(self._probe, part),
                None,
                interval,
                backoff=Backoff(),
            )
            for part in probes
        ]

    def start(self) -> None:
        for task in self._tasks:
            task.trigger.fire()
            task.start()

    def problems(self) -> dict[str, str | None]:
        """Each part's problem, or None if it is healthy."""
        found = {}
        for part in self._probes:
            given_at, problem = self._verdicts.get(part, (-math.inf, None))
            is_stale = time.monotonic() - given_at > self._valid_seconds
            found[part] = problem or ("it has not answered" if is_stale else None)
        return found

    def _probe(self, part: str) -> None:
        problem = None
        try:
            self._probes[part]()
        except Exception as error:  # noqa: BLE001 (any failure is the verdict)
            problem = str(error) or repr(error)
        self._verdicts[part] = time.monotonic(), problem
