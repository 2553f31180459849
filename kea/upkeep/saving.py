"""Having Kea write its configuration to a file, so that it restarts with what it had."""

import logging
import math
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from ...backend.errors import BackendError, BackendUnreachable, RetryLater
from ..api.server import Server
from ..api.working_copy import SAVED
from ..settings import KeaSettings

LOG = logging.getLogger(__name__)

#: Kea answers no guest while it writes a file, so it gets this many times as long to rest.
_REST_AFTER_SAVING = 20
#: After its return only this many, since ports may be waiting for the save.
_REST_AFTER_A_RETURN = 2
_LONGEST_REST_SECONDS = 300
#: Kea does not wait for the disk. This is for one file to get there before the other is emptied.
_FLUSH_SECONDS = (0.25, 2)
_SPARE_TRIES = 2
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


class _Rests:
    """When a server may save again."""

    def __init__(self) -> None:
        self._began_at = -math.inf
        self._epoch: int | None = None
        #: Of the last two saves. The shorter counts, because one may merely have stalled.
        self._seconds = 0.0, 0.0

    def note(self, epoch: int, began_at: float, seconds: float) -> None:
        self._epoch, self._began_at, self._seconds = epoch, began_at, (self._seconds[1], seconds)

    def is_over(self, epoch: int) -> bool:
        factor = _REST_AFTER_SAVING if epoch == self._epoch else _REST_AFTER_A_RETURN
        rest = min(min(self._seconds) * factor, _LONGEST_REST_SECONDS)
        return time.monotonic() >= self._began_at + rest


class _State(NamedTuple):
    epoch: int
    revision: int


class Saver:
    def __init__(self, server: Server, turns: Turns, *, persist: bool | None) -> None:
        self._server = server
        self._turns = turns
        self._persist = persist
        self._rests = _Rests()
        #: What the server's files hold. None unless we have seen to that.
        self._saved: _State | None = None
        #: The epoch in which the working file's write failed. The spare is then the only whole one.
        self._torn_in: int | None = None
        self._is_revoking = False
        self._paused = 0.0
        #: Why the server's file could not be written.
        self.problem: str | None = None

    @property
    def writes_own_file(self) -> bool:
        return self._persist is True and self._server.working_copy is None

    def covers(self, revision: int) -> bool:
        """Whether no restart can bring back what the server held before this revision."""
        if not self._may_have_a_save():
            return True
        saved = self._saved
        if saved is None or saved.epoch != self._server.epoch:
            return False
        is_revoked = self._persist is False
        return is_revoked or saved.revision >= revision

    def save_if_due(self) -> None:
        if self._is_needed() and self._rests.is_over(self._server.epoch) and self._turns.take(self):
            try:
                self.save()
            finally:
                self._turns.give_back(self)

    def save(self) -> None:
        if not self._is_needed():
            return
        server, began_at, self._paused = self._server, time.monotonic(), 0.0
        state = _State(server.epoch, server.revision)
        try:
            if self._persist is False:
                self._revoke()
            else:
                self._write()
        except (RetryLater, BackendUnreachable):  # That says nothing of how long a save takes.
            return
        except BackendError as error:
            self._complain(error)
            self._rests.note(state.epoch, began_at, time.monotonic() - began_at - self._paused)
            return
        self._rests.note(state.epoch, began_at, time.monotonic() - began_at - self._paused)
        self.problem = None
        server.probe()  # If it has restarted meanwhile, this was a save of something else.
        self._saved = None if server.failure else state

    def _may_have_a_save(self) -> bool:
        copy = self._server.working_copy
        if self._persist is False:  # One from before it was turned off.
            return self._is_revoking or (copy is not None and copy.has_save)
        was_never_reached = self._server.epoch == 0
        return self._persist is True or copy is not None or was_never_reached

    def _complain(self, error: BackendError) -> None:
        if self.problem is None:
            LOG.warning("Kea's file is out of date: %s", error)
        remedy = "let Kea's user write it (with AppArmor, see the manual), and see to disk space"
        self.problem = f"{error}; {remedy}"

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
                self._write_spare(copy.spare)
        self._torn_in = server.epoch
        server.write_file()
        self._torn_in = None

    def _write_spare(self, name: str) -> None:
        """While that is quick, it catches up with changes, so that the two files are alike."""
        shortest, longest = _FLUSH_SECONDS
        for _ in range(_SPARE_TRIES):
            began_at, revision = time.monotonic(), self._server.revision
            self._server.write_file(name)
            pause = min(max(shortest, time.monotonic() - began_at), longest)
            time.sleep(pause)
            self._paused += pause
            if pause > shortest or self._server.revision == revision:
                return

    def _revoke(self) -> None:
        """Left alone, the last save would come back at every restart, older each time."""
        self._is_revoking = True
        if copy := self._server.working_copy:
            self._server.write("network{}-del", {"name": SAVED}, needs_saving=False)
            self._server.write_file(copy.spare)
        self._is_revoking = False


def savers(servers: Sequence[Server], settings: KeaSettings) -> dict[Server, Saver]:
    turns = {server.version: Turns() for server in servers}
    return {s: Saver(s, turns[s.version], persist=settings.persist) for s in servers}
