"""Reporting to neutron-server as a DHCP agent."""

import logging
from collections.abc import Callable, Mapping

from ..rpc.neutron import AgentState, NeutronClient
from .lease import Lease
from .status import MustWait

LOG = logging.getLogger(__name__)


class Heartbeat:
    def __init__(
        self,
        neutron: NeutronClient,
        availability_zone: str,
        figures: Callable[[], Mapping[str, object]],
        lease: Lease,
        doubt_everything: Callable[[], None],
        resync: Callable[[], None],
        admit: Callable[[], None],
    ) -> None:
        self._neutron = neutron
        self._availability_zone = availability_zone
        self._figures = figures
        self._lease = lease
        self._doubt_everything = doubt_everything
        self._resync = resync
        self._admit = admit
        self._starting = True
        self._was_away = False

    def beat(self) -> None:
        if self._starting:
            self._admit()
        sent_at = self._lease.clock()
        state = AgentState(self._availability_zone, self._figures(), self._starting)
        status = self._neutron.report_state(state)
        if status is None:
            raise MustWait("neutron-server took the report for stale: compare the two clocks")
        is_back = self._lease.has_lapsed or (status != "alive" and not self._starting)
        if is_back:
            self._doubt_everything()
            self._lease.begin_term()
        self._lease.renew(sent_at)
        if self._starting or is_back:
            LOG.info("Registered as the DHCP agent on %s (%s)", self._neutron.host, status)
        # Twice after an absence: a failover that is under way takes networks off us in silence.
        if self._starting or is_back or self._was_away:
            self._resync()
        self._starting, self._was_away = False, is_back or status == "revived"
