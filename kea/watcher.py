"""A thread for each server, which notices its restart or return. Kea announces neither."""

import logging
import threading

from ..backend.contract import AgentLink
from .catalogue import Catalogue
from .saving import Saver

LOG = logging.getLogger(__name__)

_POLL_SECONDS = 2


class Watcher:
    def __init__(self, catalogue: Catalogue, saver: Saver, agent: AgentLink) -> None:
        self._catalogue = catalogue
        self._server = catalogue.server
        self._agent = agent
        self._saver = saver
        self._epoch = self._server.epoch
        self._was_up = True
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(
            target=self._loop, name=f"watcher of {self._server.url}", daemon=True
        ).start()

    def stop(self) -> None:
        self._stopping.set()
        self._saver.save()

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
        if self._was_up and self._catalogue.classes.were_lost():
            server.forget()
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
        self._saver.save_if_due()
