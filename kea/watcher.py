"""A thread for each server, which notices its restart or return. Kea announces neither."""

import logging
import time

from ..backend.contract import AgentLink, Authority
from ..backend.errors import BackendError, RetryLater
from ..backend.kit.threads import Watcher
from .network.shared import Shared, Upkeep
from .upkeep.declines import Declines
from .upkeep.unblocker import Unblocker

LOG = logging.getLogger(__name__)

_POLL_SECONDS = 2
#: A review lists the server's subnets, so it comes only with every third poll.
_REVIEW_SECONDS = 5
#: A refill pauses this often for the watcher's other work.
_REFILLING_SECONDS = 8
_OWNERS = Authority.OWNER, Authority.STALE_OWNER


class KeaWatcher(Watcher):
    def __init__(self, upkeep: Upkeep, shared: Shared, agent: AgentLink) -> None:
        super().__init__("Kea server", upkeep.catalogue.server, _POLL_SECONDS)
        self._upkeep = upkeep
        self._catalogue = upkeep.catalogue
        self._server = upkeep.catalogue.server
        self._shared = shared
        self._unblocker = Unblocker(upkeep.catalogue)
        self._agent = agent
        self._declines = Declines(upkeep.catalogue)
        self._epoch = self._server.epoch
        self._review_at = 0.0
        #: The networks that the server lacked at the last look.
        self._lacking: set[str] = set()

    def stop(self) -> None:
        super().stop()
        self._upkeep.saver.save()

    def upkeep(self) -> None:
        server, upkeep = self._server, self._upkeep
        for step in (
            self._notice_hearing,
            self._audit_if_back,
            self._review,
            self._refill_if_stalled,
            self._unblock,
            upkeep.sweeper.run,
            upkeep.saver.save_if_due,
        ):
            try:
                server.require_up()
                step()
            except (BackendError, RetryLater) as error:  # Health names it, or a peer is the writer.
                LOG.debug("Watching %s: %s", server.url, error)
        self._shared.formers.settle(server)

    def _notice_hearing(self) -> None:
        if self._upkeep.hearing.has_recovered():  # Ports have waited for that.
            self._agent.audit_all()

    def _audit_if_back(self) -> None:
        if self._server.epoch == self._epoch:
            return
        LOG.info("%s has restarted or is back, so every network is audited", self._server.url)
        self._epoch, self._review_at = self._server.epoch, 0
        missed, self._catalogue.missed = self._catalogue.missed, set()
        for network_id in sorted(missed):  # There it may still answer with stale entries.
            self._agent.audit(network_id)
        self._agent.audit_all()

    def _review(self) -> None:
        """Looks for what others have changed: guests, the operator, or Kea's own back ends."""
        if time.monotonic() < self._review_at:
            return
        self._server.require_write_access()  # A standby leaves this to the writer.
        self._review_at = time.monotonic() + _REVIEW_SECONDS
        epoch, catalogue = self._server.epoch, self._catalogue
        catalogue.listing(fresh=True)
        self._shared.formers.confirm(self._server, epoch, lambda n: n not in catalogue.network_ids)
        self._upkeep.silence.mend()
        for network_id in self._declines.new_network_ids():  # An audit frees the address.
            self._agent.audit(network_id)
        if catalogue.classes.were_lost():
            self._server.forget()
            self._audit_if_back()

    def _unblock(self) -> None:
        self._server.require_write_access()
        self._unblocker.run()

    def _refill_if_stalled(self) -> None:
        """Passes refill a server, unless they all wait for the database, IPAM or Neutron."""
        server, lacking = self._server, {}
        for network_id, network in list(self._shared.written.items()):
            if network.needs_refill(server) and self._agent.authority(network_id) in _OWNERS:
                lacking[network_id] = network
        before, self._lacking = self._lacking, set(lacking)
        if before - self._lacking:  # The passes are making progress.
            return
        until = time.monotonic() + _REFILLING_SECONDS
        for network_id in sorted(before):
            if time.monotonic() < until and self._agent.authority(network_id) in _OWNERS:
                lacking[network_id].refill(server)
        self._lacking = {key for key in lacking if lacking[key].needs_refill(server)}
