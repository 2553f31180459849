"""Reporting to neutron-server as a DHCP agent."""

import logging
from collections.abc import Callable, Mapping

from ..rpc.neutron import AgentState, NeutronClient

LOG = logging.getLogger(__name__)


class Heartbeat:
    def __init__(
        self,
        neutron: NeutronClient,
        availability_zone: str,
        figures: Callable[[], Mapping[str, object]],
        resync: Callable[[], None],
    ) -> None:
        self._neutron = neutron
        self._availability_zone = availability_zone
        self._figures = figures
        self._resync = resync
        self._starting = True

    def beat(self) -> None:
        state = AgentState(self._availability_zone, self._figures(), self._starting)
        status = self._neutron.report_state(state)
        # The server lists no networks for an agent that it does not know, or took for dead.
        if self._starting or status in ("new", "revived"):
            LOG.info("Registered as the DHCP agent on %s (%s)", self._neutron.host, status)
            self._resync()
        self._starting = False
