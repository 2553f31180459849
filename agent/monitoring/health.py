"""Whether what the agent depends on answers. Probes run by themselves, so asking never waits."""

import functools
import math
import time
from collections.abc import Callable, Mapping

from ..task import Task
from ..work_queue import Backoff

#: Raises if its part is unwell.
Probe = Callable[[], object]

#: A probe that hangs gives no verdict, so its last one counts only this much longer.
_GRACE_SECONDS = 10


class Health:
    def __init__(self, probes: Mapping[str, Probe], interval: float) -> None:
        self._probes = probes
        self._valid_seconds = interval + _GRACE_SECONDS
        self._verdicts: dict[str, tuple[float, str | None]] = {}
        self._tasks = [
            Task(f"probe of {part}", functools.partial(self._probe, part), Backoff(), interval)
            for part in probes
        ]

    def start(self) -> None:
        for task in self._tasks:
            task.trigger()
            task.start()

    def problems(self) -> dict[str, str | None]:
        """For each part; None if it is well."""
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
