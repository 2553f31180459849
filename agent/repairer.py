"""Having a network repaired, for `net-sync`, by the one agent that may write to it."""

import functools

from ..model.capabilities import Capabilities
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
        # A deleted network has no agent, and only the writer can remove it, whichever that is.
        for peer in self._peers if may_delete and not host else ():
            self._ask(peer, network_id, may_delete=True)
        if self._ask(asked, network_id, may_delete=may_delete):
            return
        if asked != own_host:
            raise self._silent[asked]
        agent = self._service.agent
        if problem := agent.sync_here(network_id, scheduled=bool(host), may_delete=may_delete):
            raise AgentFailed(problem)

    def _ask(self, host: str, network_id: str, *, may_delete: bool) -> bool:
        """False if that agent does not answer. It is then not asked again."""
        if host not in self._silent:
            try:
                self._client.sync(host, network_id, may_delete=may_delete)
            except AgentSilent as error:
                self._silent[host] = error
        return host not in self._silent

    @functools.cached_property
    def _peers(self) -> list[str]:
        """The other agents of our writer group."""
        neutron, group = self._service.neutron, self._service.backend.capabilities.writer_group
        facts = neutron.cloud_facts() if group else None
        return [
            each.host
            for each in (facts.dhcp_agents if facts else ())
            if each.is_lsn_agent and each.host != neutron.host
            if Capabilities.from_dict(each.configurations.get("capabilities")).writer_group == group
        ]
