"""Having a network mended by the one agent that may write to it."""

import functools

from ..agent.core import Agent
from ..agent.service import Service
from ..rpc.lsn_api import AgentFailed, AgentSilent, LsnAgentClient


class Menders:
    """If this host's own agent is not running, the command does its work."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._client = LsnAgentClient(service.bus.rpc_transport)
        self._silent: dict[str, AgentSilent] = {}

    def mend(self, network_id: str, host: str | None, *, may_delete: bool) -> None:
        """`host` is None for a network that has no LSN agent. Raises AgentFailed."""
        own_host = self._service.neutron.host
        asked = host or own_host
        if asked not in self._silent:
            try:
                self._client.sync(asked, network_id, may_delete=may_delete)
            except AgentSilent as error:
                self._silent[asked] = error
            else:
                return
        if asked != own_host:
            raise self._silent[asked]
        agent = self._stand_in
        agent.lease.renew(agent.lease.clock())  # The pass begins by reading whose network it is.
        agent.pictures.doubt(network_id, hosted=host == own_host)
        if problem := agent.control.sync(network_id, may_delete=may_delete):
            raise AgentFailed(problem)

    def close(self) -> None:
        if self._service.neutron.host in self._silent:
            self._stand_in.stop()

    @functools.cached_property
    def _stand_in(self) -> Agent:
        self._service.agent.start_workers()
        return self._service.agent
