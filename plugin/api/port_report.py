"""`GET /v2.0/lsn-port-reports/{port_id}`: each link between a port and its guest's lease."""

from collections.abc import Iterator
from typing import Any

from neutron_lib.plugins import directory

from ...db.neutron.ports import NeutronPorts
from ...db.side_records import SideRecords
from ...model.findings import IN_THE_BACK_END, Finding, Link, State, in_order, unseen
from ...model.resources import Network
from ...model.rules.port_chain import NO_DHCP_NEEDED, AgentStatus, PortInNeutron, of_agents
from ...model.serving import is_left_to_us
from ...model.sides import AgentMode, Side
from ...rpc.lsn_api import AgentFailed, LsnAgentClient
from ..guards import member_ports
from ..placement import agents, dhcp_agents
from ..placement.cloud import read_network
from ..placement.decision import Reason
from ..placement.picture import Agent
from ..server import snapshots
from ..server.database import ReadingDatabase
from ..server.settings import agent_mode, beside_ovn, runs_ovn

_MOVES = {Side.MIGRATING: ("migration", "net-migrate"), Side.LEAVING: ("rollback", "net-rollback")}


def findings(context: Any, port_id: str, client: LsnAgentClient) -> list[Finding]:
    return in_order(_PortReport(context, port_id, client).findings())


class _PortReport:
    def __init__(self, context: Any, port_id: str, client: LsnAgentClient) -> None:
        self._context, self._client, core = context, client, directory.get_plugin()
        body = snapshots.as_json(core.get_port(context, port_id))
        self._network = read_network(context, body["network_id"])
        subnet_ids = dict.fromkeys(fixed["subnet_id"] for fixed in body["fixed_ips"])
        subnets = [snapshots.as_json(core.get_subnet(context, key)) for key in subnet_ids]
        self._seen = PortInNeutron(body, self._network.body, subnets)
        self._ours = self._network.lsn_agents

    def findings(self) -> Iterator[Finding]:
        yield from self._seen.resources()
        yield self._of_the_side()
        yield from self._of_spoofing()
        if not self._seen.needs_dhcp:
            yield NO_DHCP_NEEDED
            yield from self._ask_for_ipam()
        elif self._is_answered_by_ovn():
            remedy = "Look at the port's dhcpv4_options with ovn-nbctl."
            yield Finding(Link.DHCP, State.UNKNOWN, "OVN answers this port itself", remedy)
            yield from self._ask_for_ipam()
        elif self._network.is_served_by_lsn:
            choice = self._network.choice
            writers = [
                a for a in choice.eligible if Reason.PASSIVE not in choice.refused.get(a, ())
            ]
            yield from self._of_agents(self._ours, writers)
            yield from self._ask(self._ours, (Link.IPAM, *IN_THE_BACK_END))
        else:
            both = self._network.dhcp_agents, self._network.cloud.dhcp_agents
            yield from self._of_agents(*map(self._on_its_segment, both))
            remedy = f"Look for its MAC in dhcp/{self._network.id}/host on a DHCP agent's machine."
            yield Finding(Link.DHCP, State.UNKNOWN, "a DHCP agent cannot be read back", remedy)
            yield from self._ask_for_ipam()
        blocks = NeutronPorts(ReadingDatabase(self._context)).blocks(self._seen.port.id)
        yield from self._seen.provisioning(blocks)

    def _of_the_side(self) -> Finding:
        others = "OVN" if runs_ovn() and not self._network.hosting else "DHCP agents"
        server = "an LSN" if self._network.is_served_by_lsn else others
        detail = f"{self._seen.network_name()} is on {server}"
        if self._network.side not in _MOVES:
            return Finding(Link.NETWORK, State.OK, detail)
        move, command = _MOVES[self._network.side]
        if SideRecords(ReadingDatabase(self._context)).get(self._network.id).is_held:
            return Finding(Link.NETWORK, State.NOTE, f"{detail}, and its {move} is under way")
        remedy = f"neutron-nsx-manage {command} {self._network.id}"
        return Finding(Link.NETWORK, State.BROKEN, f"{detail}, and its {move} is cut off", remedy)

    def _of_spoofing(self) -> Iterator[Finding]:
        remedy = "Take that away, unless you trust whoever runs the guest."
        for agent in self._ours[:1]:
            for line in member_ports.warnings(self._network, agent, self._seen.port.id):
                yield Finding(Link.PORT, State.NOTE, line, remedy)

    def _is_answered_by_ovn(self) -> bool:
        network = Network(self._network.id, placement=beside_ovn())
        with_dhcp = (subnet for subnet in self._seen.subnets if subnet.needs_dhcp)
        return not any(is_left_to_us(network, self._seen.port, subnet) for subnet in with_dhcp)

    def _on_its_segment(self, candidates: list[Agent]) -> list[Agent]:
        """On a routed network, a DHCP agent serves only the segments that its host reaches."""
        for subnet in self._seen.subnets:
            candidates = dhcp_agents.on_segment(self._context, subnet.segment_id, candidates)
        return candidates

    def _of_agents(self, hosting: list[Agent], candidates: list[Agent]) -> Iterator[Finding]:
        in_zones = [_status(agent) for agent in candidates if agent.is_in(self._network.zones)]
        return of_agents(self._network.id, list(map(_status, hosting)), in_zones)

    def _ask_for_ipam(self) -> list[Finding]:
        """Every LSN agent keeps the records of a network that none of them hosts."""
        if not self._seen.port.fixed_ips:
            return []
        if agent_mode() is AgentMode.AGENT:
            remedy = f"neutron-nsx-manage ipam-list --network {self._network.id}"
            return unseen([Link.IPAM], "in agent mode, no agent registers to be asked", remedy)
        return self._ask(self._ours or self._network.cloud.lsn_agents, (Link.IPAM,))

    def _ask(self, able: list[Agent], links: tuple[Link, ...]) -> list[Finding]:
        agent = next((agent for agent in able if agent.is_alive), None)
        if agent is None:
            remedy = "Start neutron-lsn-agent, or read its log."
            return unseen(links, "only a live LSN agent of the network can show this", remedy)
        try:
            return self._client.inspect_port(
                agent.host, self._network.id, self._seen.port.id, with_backend=Link.DHCP in links
            )
        except AgentFailed as error:
            remedy = f"On {agent.host}, read the agent's log and run: neutron-nsx-manage check"
            silent = [Finding(Link.AGENT, State.BROKEN, str(error), remedy)] * (Link.DHCP in links)
            return silent + unseen(links, str(error), remedy)


def _status(agent: Agent) -> AgentStatus:
    is_enabled = agents.is_enabled(agent)
    return AgentStatus(agent.id, agent.host, agent.is_lsn_agent, agent.is_alive, is_enabled)
