"""A thread for each proxy, which notices its reload or return, and renews its deadlines."""

import contextlib
import logging
import math
import time

from ..backend.errors import BackendError, RetryLater
from ..backend.kit.threads import Watcher
from .api.entries import Changes
from .fleet import Fleet
from .proxy import Proxy

LOG = logging.getLogger(__name__)

_POLL_SECONDS = 1
#: In place of a network, for the sources that have no entry. Until then they get 503, not 404.
_STRANGERS = "strangers"


class ProxyWatcher(Watcher):
    def __init__(self, proxy: Proxy, fleet: Fleet) -> None:
        super().__init__("metadata proxy", proxy, _POLL_SECONDS)
        self._proxy = proxy
        self._fleet = fleet
        self._had_nova = True
        #: The proxy's epoch when we last vouched for its whole map, and when that is next due.
        self._vouched = (-1, -math.inf)

    def upkeep(self) -> None:
        self._log_nova()
        proxy, epoch = self._proxy, self._proxy.epoch
        # Before the networks, so that one which has its first pass meanwhile is among them.
        has_caught_up = self._fleet.backend.agent.has_caught_up()
        for identities in self._fleet.tended.copy().values():
            with contextlib.suppress(BackendError, RetryLater):
                identities.tend(proxy)
        is_due = self._vouched[0] != epoch or time.monotonic() >= self._vouched[1]
        if has_caught_up and is_due and epoch == proxy.epoch:
            with contextlib.suppress(BackendError, RetryLater):
                proxy.update(lambda held: Changes(vouch_for=_STRANGERS))
                self._vouched = epoch, time.monotonic() + proxy.expiry.renewal_seconds

    def _log_nova(self) -> None:
        proxy = self._proxy
        if proxy.nova_failure and self._had_nova:
            LOG.warning("The metadata proxy %s", proxy.nova_failure)
        elif not (proxy.nova_failure or self._had_nova or proxy.failure):
            LOG.info("The metadata proxy %s reaches Nova again", proxy.name)
        self._had_nova = not proxy.nova_failure
