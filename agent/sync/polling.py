"""Rereading a stock server that sends no notifications.

It casts no change of a port's instance, so only a read shows that an identity has gone stale.
"""

import logging
from dataclasses import dataclass, field

from ...notifiers.base import NO_NOTIFICATIONS, Notifier
from ...rpc.neutron import NeutronClient
from ..cache.store import NetworkCache
from ..ownership.cloud import Cloud
from ..ownership.resolvers import is_never_scheduled
from .resync import Resync

LOG = logging.getLogger(__name__)


@dataclass
class Poller:
    neutron: NeutronClient
    cloud: Cloud
    cache: NetworkCache
    notifier: Notifier
    resync: Resync
    _has_warned: bool = field(default=False, init=False)

    @property
    def lacks_notifications(self) -> bool:
        return self.notifier.misses_notifications and not self.neutron.has_plugin

    def run(self) -> None:
        """It also polls until the first notification, since a reattached port causes no cast."""
        if self.lacks_notifications and not self._has_warned:
            LOG.warning(NO_NOTIFICATIONS)
        self._has_warned = self.lacks_notifications
        is_told = self.notifier.notifications.handled and not self.lacks_notifications
        if self.neutron.has_plugin or is_told or not self.resync.completed:
            return
        self.cloud.refresh()  # The plugin may only have been slow to start.
        self.resync.list_scheduled()
        for network_id in self.cache.all():
            view = self.cache.view(network_id)
            if view and is_never_scheduled(view.snapshot) and any(view.snapshot.index.identities):
                self.cache.invalidate(network_id)
