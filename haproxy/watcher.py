"""A thread for each proxy, which notices its reload or return, and vouches for it."""

import contextlib
import logging
import math
import threading
import time

from ..backend.errors import BackendError, RetryLater
from .entries import Changes
from .identities import Fleet
from .proxy import Proxy

LOG = logging.getLogger(__name__)

_POLL_SECONDS = 1
#: In place of a network, for the sources that have no entry. Until then they get 503, not 404.
_STRANGERS = "strangers"


class ProxyWatcher:
    def __init__(self, proxy: Proxy, fleet: Fleet) -> None:
        self._proxy = proxy
        self._fleet = fleet
        self._was_up = True
        #: The proxy's epoch when we last vouched for its whole map, and when that is next due.
        self._vouched = (-1, -math.inf)
        self._stopping = threading.Event()

    def start(self) -> None:
        name = f"watcher of {self._proxy.name}"
        threading.Thread(target=self._loop, name=name, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def look(self) -> None:
        proxy = self._proxy
        had_nova = not proxy.nova_failure
        proxy.probe()
        if proxy.nova_failure and had_nova:
            LOG.warning("The metadata proxy %s", proxy.nova_failure)
        elif not (proxy.nova_failure or had_nova or proxy.failure):
            LOG.info("The metadata proxy %s reaches Nova again", proxy.name)
        if proxy.failure and self._was_up:
            LOG.warning("A metadata proxy is left out until it works again: %s", proxy.failure)
        elif not (proxy.failure or self._was_up):
            LOG.info("The metadata proxy %s is back", proxy.name)
        self._was_up, epoch = not proxy.failure, proxy.epoch
        # Before the networks, so that one which has its first pass meanwhile is among them.
        has_caught_up = self._fleet.backend.agent.has_caught_up()
        for identities in self._fleet.tended.copy().values():
            with contextlib.suppress(BackendError, RetryLater):
                identities.tend(proxy)
        is_due = self._vouched[0] != epoch or time.monotonic() >= self._vouched[1]
        if has_caught_up and is_due and epoch == proxy.epoch:
            with contextlib.suppress(BackendError, RetryLater):
                proxy.update(lambda held: Changes(vouch_for=_STRANGERS))
                self._vouched = epoch, time.monotonic() + proxy.vouch_interval

    def _loop(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            try:
                self.look()
            except Exception:  # Without this thread, every guest would lose metadata.
                LOG.exception("Watching %s failed", self._proxy.name)
