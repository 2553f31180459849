"""Having Kea write its configuration to a file, so that it restarts with what it had."""

import logging
import math
import threading
import time
from collections.abc import Sequence

from ..backend.errors import BackendError, RetryLater
from .server import Server
from .settings import KeaSettings
from .working_copy import SAVED

LOG = logging.getLogger(__name__)

#: Kea answers no guest while it writes a file, so it gets this many times as long to rest.
_REST_AFTER_SAVING = 20
#: A write that only stalled, or timed out, must not leave the file out of date for much longer.
_LONGEST_REST_SECONDS = 300
#: Kea does not wait for the disk. This is for one file to get there before the other is emptied.
_FLUSH_SECONDS = (0.25, 2)
#: A server that hangs holds up the saves of its peers for no longer.
_LONGEST_TURN_SECONDS = 15


class Turns:
    """The servers of one IP version save one at a time, so that guests always have an answer."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder: object = None
        self._until = -math.inf

    def take(self, who: object) -> bool:
        with self._lock:
            if time.monotonic() < self._until:
                return False
            self._holder, self._until = who, time.monotonic() + _LONGEST_TURN_SECONDS
            return True

    def give_back(self, who: object) -> None:
        with self._lock:
            if self._holder is who:
                self._until = -math.inf


class Saver:
    def __init__(self, server: Server, turns: Turns, *, persist: bool | None) -> None:
        self._server = server
        self._turns = turns
        self._persist = persist
        self.writes_own_file = persist is True
        self._save_at = 0.0
        #: The server's epoch and revision that its files hold. None unless we have seen to that.
        self._saved: tuple[int, int] | None = None
        #: The epoch in which the working file's write failed. The spare is then the only whole one.
        self._torn_in: int | None = None
        self._is_revoking = False
        self._paused = 0.0
        #: Why the server's file could not be written.
        self.problem: str | None = None

    def covers(self, revision: int) -> bool:
        """Whether no restart can bring back what the server held before this revision."""
        server, copy = self._server, self._server.working_copy
        if self._persist is False:
            return not (self._is_revoking or (copy and copy.has_save and not self._is_current()))
        if self._persist is None and server.epoch and copy is None:
            return True
        return bool(self._saved and self._saved[0] == server.epoch and self._saved[1] >= revision)

    def save_if_due(self) -> None:
        if self._is_needed() and time.monotonic() >= self._save_at and self._turns.take(self):
            try:
                self.save()
            finally:
                self._turns.give_back(self)

    def save(self) -> None:
        if not self._is_needed():
            return
        server, began, self._paused = self._server, time.monotonic(), 0.0
        state = server.epoch, server.revision
        try:
            self._revoke() if self._persist is False else self._write()
            self._save_at = self._rested(began)
            server.probe()  # If it has restarted meanwhile, this was a save of something else.
            self.problem, self._saved = None, None if server.failure else state
        except RetryLater:
            self._saved = None
        except BackendError as error:
            if self.problem is None:
                LOG.warning("Kea's file is out of date: %s", error)
            remedy = (
                "let Kea's user write it (with AppArmor, see the manual), and see to disk space"
            )
            self.problem = f"{error}; {remedy}"
            self._save_at = self._rested(began)

    def _is_current(self) -> bool:
        return bool(self._saved and self._saved[0] == self._server.epoch)

    def _is_needed(self) -> bool:
        """Kea cannot say whether its file is current, so each new epoch begins unsaved."""
        server = self._server
        if not server.is_up():
            return False
        try:
            server.require_write_access()
        except RetryLater:  # Another agent may change it, and die before it saves.
            self._saved = None
            return False
        if self.covers(server.revision):
            self.problem = None
            return False
        return True

    def _write(self) -> None:
        server = self._server
        if copy := server.working_copy:
            if server.mark(SAVED) is None:
                marks = {"shared-networks": [{"name": SAVED}]}
                server.write("network{}-add", marks, needs_saving=False)
            if self._torn_in != server.epoch:
                began = time.monotonic()
                server.write_file(copy.spare)
                shortest, longest = _FLUSH_SECONDS
                self._paused = min(max(shortest, time.monotonic() - began), longest)
                time.sleep(self._paused)
        self._torn_in = server.epoch
        server.write_file()
        self._torn_in = None

    def _revoke(self) -> None:
        """Left alone, the last save would come back at every restart, older each time."""
        self._is_revoking = True
        if copy := self._server.working_copy:
            self._server.write("network{}-del", {"name": SAVED}, needs_saving=False)
            self._server.write_file(copy.spare)
        self._is_revoking = False

    def _rested(self, began: float) -> float:
        rest = (time.monotonic() - began - self._paused) * _REST_AFTER_SAVING
        return began + min(rest, _LONGEST_REST_SECONDS)


def savers(servers: Sequence[Server], settings: KeaSettings) -> dict[Server, Saver]:
    turns = {server.version: Turns() for server in servers}
    return {s: Saver(s, turns[s.version], persist=settings.persist) for s in servers}
