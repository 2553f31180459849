"""Having Kea write its configuration to a file, so that it restarts with what it had."""

import logging
import time
from collections.abc import Sequence

from ..backend.errors import BackendError, RetryLater
from .server import Server
from .settings import KeaSettings

LOG = logging.getLogger(__name__)

#: Kea answers no guest while it writes its file, so it gets this many times as long to rest.
_REST_AFTER_SAVING = 20
#: A write that only stalled, or timed out, must not leave the file out of date for much longer.
_LONGEST_REST_SECONDS = 300


class Saver:
    def __init__(self, server: Server, *, persist: bool) -> None:
        self._server = server
        self._persist = persist
        self._save_at = 0.0
        self._saved_revision = 0
        #: Why the server's file could not be written.
        self.problem: str | None = None

    def covers(self, revision: int) -> bool:
        """Whether no restart can bring back what the server held before this revision."""
        return not self._persist or self._saved_revision >= revision

    def save_if_due(self) -> None:
        if time.monotonic() >= self._save_at:
            self.save()

    def save(self) -> None:
        if not (self._persist and self._server.is_unsaved) or self._server.failure:
            return
        began, revision = time.monotonic(), self._server.revision
        try:
            self._server.save()
            self.problem, self._saved_revision = None, revision
        except RetryLater:
            return
        except BackendError as error:
            if self.problem is None:
                LOG.warning("Kea's file is out of date: %s", error)
            self.problem = f"{error}; let Kea write its file, or turn [kea] persist off"
        rest = (time.monotonic() - began) * _REST_AFTER_SAVING
        self._save_at = began + min(rest, _LONGEST_REST_SECONDS)


def savers(servers: Sequence[Server], settings: KeaSettings) -> dict[Server, Saver]:
    return {server: Saver(server, persist=settings.persist) for server in servers}
