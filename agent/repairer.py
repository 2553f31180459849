"""Having a network repaired, for `net-sync`, by the one agent that may write to it."""

from ..rpc.lsn_api import AgentFailed, AgentSilent, LsnAgentClient
from .service import Service


class Repairer:
    def __init__(self, service: Service) -> None:
        """`service` is this host's, and is not started."""
        self._service = service
        self._client = LsnAgentClient(service.bus.rpc_transport)
        self._silent: dict[str, AgentSilent] = {}

    def repair(self, network_id: str, host: str | None, *, may_delete: bool) -> None:
        """`host` is None for a network that has no LSN agent. Raises AgentFailed.

        If this host's own agent is not running, the pass runs here, on the caller's thread.
        """
        own_host = self._service.neutron.host
        asked = host or own_host
        if asked not in self._silent:
            try:
                return self._client.sync(asked, network_id, may_delete=may_delete)
            except AgentSilent as error:
                self._silent[asked] = error
        if asked != own_host:
            raise self._silent[asked]
        agent = self._service.agent
        if problem := agent.sync_here(network_id, scheduled=bool(host), may_delete=may_delete):
            raise AgentFailed(problem)
        return None
