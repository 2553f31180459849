"""The threads of a back end: those that poll, and those that write to servers side by side."""

import contextlib
import contextvars
import functools
import logging
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..errors import BackendError, RetryLater
from .health import Health

LOG = logging.getLogger(__name__)

T = TypeVar("T")


class Repeater:
    """Repeats a step until it is stopped. No error ends it, since guests depend on the step."""

    def __init__(self, name: str, seconds: float, step: Callable[[], None]) -> None:
        self._name = name
        self._seconds = seconds
        self._step = step
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._loop, name=self._name, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _loop(self) -> None:
        while not self._stopping.wait(self._seconds):
            try:
                self._step()
            except Exception:
                LOG.exception("The %s failed", self._name)


class Watcher(Repeater):
    """Probes one server, logs when it goes and returns, and then does the server's `upkeep`."""

    def __init__(self, kind: str, server: Health, seconds: float) -> None:
        super().__init__(f"watcher of {server.name}", seconds, self.look)
        self._kind = kind
        self._watched = server
        self._was_up = True

    def look(self) -> None:
        server = self._watched
        server.probe()
        if (failure := server.failure) and self._was_up:
            LOG.warning("A %s is left out until it works again: %s", self._kind, failure)
        elif not (failure or self._was_up):
            LOG.info("The %s %s is back", self._kind, server.name)
        self._was_up = not failure
        self.upkeep()

    def upkeep(self) -> None:
        """Called after each probe, even one that has failed."""


def side_by_side(step: Callable[[T], object], servers: Sequence[T]) -> dict[T, BackendError]:
    """Take the step for all servers at once, and return the failures of those that have failed.

    Any other error is raised once all have ended. Each thread gets the caller's context, in which
    the agent keeps the pass's right to write.
    """
    errors: dict[T, Exception] = {}

    def take(server: T) -> None:
        try:
            step(server)
        except Exception as error:  # noqa: BLE001 (the caller gets it)
            errors[server] = error

    steps = (functools.partial(contextvars.copy_context().run, take, each) for each in servers[1:])
    threads = [threading.Thread(target=each, name="writer", daemon=True) for each in steps]
    with contextlib.ExitStack() as started:
        for thread in threads:
            thread.start()
            started.callback(thread.join)
        if servers:
            take(servers[0])
    failures = {s: error for s in servers if isinstance(error := errors.get(s), BackendError)}
    if others := [errors[each] for each in servers if each in errors and each not in failures]:
        raise min(others, key=lambda error: isinstance(error, RetryLater))  # A bug comes first.
    return failures
