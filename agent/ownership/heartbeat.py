"""Reporting to neutron-server as a DHCP agent. Each answered report renews the write fence."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...backend.errors import RetryLater
from ...rpc.neutron import AgentState, NeutronClient
from ..cache.store import NetworkCache
from ..runtime.triggers import Triggers
from .fence import WriteFence
from .writer import WriterLease

LOG = logging.getLogger(__name__)


@dataclass
class Heartbeat:
    neutron: NeutronClient
    fence: WriteFence
    writer: WriterLease
    cache: NetworkCache
    triggers: Triggers
    is_first: bool = field(default=True, init=False)
    _was_away: bool = field(default=False, init=False)

    def beat(self, availability_zone: str, configurations: Mapping[str, object]) -> None:
        sent_at = self.fence.clock()
        state = AgentState(availability_zone, configurations, self.is_first)
        status = self.neutron.report_state(state)
        if status is None:
            raise RetryLater("neutron-server took the report for stale: compare the two clocks")
        is_back = self.fence.has_lapsed or (status != "alive" and not self.is_first)
        if is_back:
            self.cache.mark_all_stale()
            self.fence.begin_term()
        self.fence.renew(sent_at)
        self._was_away |= is_back  # Noted now, since renewing the lease may raise.
        self.writer.renew()
        if self.is_first or is_back:
            LOG.info("Registered as the DHCP agent on %s (%s)", self.neutron.host, status)
        # Resync twice after an absence: a failover that is under way takes networks without a cast.
        if self.is_first or is_back or self._was_away:
            self.triggers.resync_at_once()
        self.is_first, self._was_away = False, is_back or status == "revived"
