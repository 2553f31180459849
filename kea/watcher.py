"""A thread for each server, which notices its restart or return. Kea announces neither."""

import logging
import threading
import time

from ..backend.contract import AgentLink
from ..backend.errors import BackendError, RetryLater
from .catalogue import Catalogue

LOG = logging.getLogger(__name__)

_POLL_SECONDS = 2
#: Kea answers no guest while it writes its file, so it gets this many times as long to rest.
_REST_AFTER_SAVING = 20
#: A write that only stalled, or timed out, must not leave the file out of date for much longer.
_LONGEST_REST_SECONDS = 300


class Watcher:
    def __init__(self, catalogue: Catalogue, agent: AgentLink, *, persist: bool) -> None:
        self._catalogue = catalogue
        self._server = catalogue.server
        self._agent = agent
        self._persist = persist
        self._epoch = self._server.epoch
        self._was_up = True
        self._save_at = 0.0
        self._stopping = threading.Event()
        #: Why the server's file could not be written.
        self.problem: str | None = None

    def start(self) -> None:
        threading.Thread(
            target=self._loop, name=f"watcher of {self._server.url}", daemon=True
        ).start()

    def stop(self) -> None:
        self._stopping.set()
        self._save()

    def _loop(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            try:
                self._look()
            except Exception:  # Without this thread, a restarted server would stay empty.
                LOG.exception("Watching %s failed", self._server.url)

    def _look(self) -> None:
        server = self._server
        server.probe()
        if server.failure and self._was_up:
            LOG.warning("Kea is left out until it works again: %s", server.failure)
        self._was_up = server.failure is None
        if self._was_up and server.epoch != self._epoch:
            LOG.info("%s has restarted or is back, so every network is audited", server.url)
            self._epoch, missed, self._catalogue.missed = (
                server.epoch,
                self._catalogue.missed,
                set(),
            )
            for network_id in sorted(missed):  # There it may still answer with stale entries.
                self._agent.audit(network_id)
            self._agent.audit_all()
        if time.monotonic() >= self._save_at:
            self._save()

    def _save(self) -> None:
        if not (self._persist and self._server.is_unsaved) or self._server.failure:
            return
        began = time.monotonic()
        try:
            self._server.save()
            self.problem = None
        except RetryLater:
            return
        except BackendError as error:
            if self.problem is None:
                LOG.warning("Kea's file is out of date: %s", error)
            self.problem = f"{error}; let Kea write its file, or turn [kea] persist off"
        rest = (time.monotonic() - began) * _REST_AFTER_SAVING
        self._save_at = began + min(rest, _LONGEST_REST_SECONDS)
