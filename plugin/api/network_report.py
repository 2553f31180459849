"""`GET /v2.0/lsns/{network}`: who serves a network, what it lacks, and whether it can move."""

from collections.abc import Iterator, Sequence
from typing import Any

from oslo_config import cfg

from ...model.dhcp_options import DhcpSettings, differences_from_neutron
from ...model.resources import DHCP_OWNER
from ...model.rules.eligibility import Obstacle, Severity
from ...model.sides import Side
from ...rpc.lsn_api import AgentFailed, LsnAgentClient, LsnReport
from ..guards import rights
from ..moves import losses
from ..moves.checks import UNREACHED, MoveChecks, blocking
from ..moves.move import Step
from ..moves.spare_ports import SparePorts
from ..placement import agents
from ..placement.cloud import NetworkReader
from ..placement.picture import Agent

_UNFINISHED = {Side.MIGRATING: "migration", Side.LEAVING: "rollback"}
_PICKED_BY_NEUTRON = (
    "Neutron picked its VLAN for a member, so net-migrate --all leaves it out; "
    "move it by name once that VLAN has a relay"
)


class NetworkReport:
    def __init__(self, network: NetworkReader, client: LsnAgentClient) -> None:
        self.network = network
        self._checks = MoveChecks(network)
        self._spare_ports = SparePorts(network)
        self._client = client

    @property
    def agent_to_ask(self) -> Agent | None:
        """The agent that knows what guests would lose, unless the network cannot move anyway."""
        is_stopped = blocking(self._checks.against_migration, force=True)
        return None if is_stopped else self._checks.destinations.best

    def as_dict(self, lost: Sequence[Obstacle] | None = None) -> dict[str, Any]:
        """`lost` is the answer of `agent_to_ask`, if the caller has asked for many networks."""
        network, checks = self.network, self._checks
        if lost is None and (asked := self.agent_to_ask):
            lost = losses.of_one(self._client, network.id, asked.host)
        found = [*checks.against_migration, *(lost or ())]
        obstacles, is_reached = blocking(found, force=False), UNREACHED not in found
        if is_reached and network.side is not Side.LSN and not checks.destinations.agents:
            obstacles.append(Obstacle(Severity.CONFLICT, checks.why_no_destination))
        service, warnings = self._service(), list(self._warnings())
        differences = [each.reason for each in found if each.severity is Severity.NOTICE]
        can_ever_move = all(obstacle.severity is not Severity.UNSUITABLE for obstacle in obstacles)
        if can_ever_move and (
            agent := checks.reporting_agent or next(iter(network.lsn_agents), None)
        ):
            differences += _dhcp_differences(network, agent)
            warnings += rights.warnings(network, agent)
        if lacks_a_relay := can_ever_move and self._may_lack_a_relay():
            differences.append(_PICKED_BY_NEUTRON)
        return service | {
            "qualifies": is_reached and not lacks_a_relay,
            "can_migrate": not obstacles,
            "can_force": all(obstacle.severity is Severity.LOSS for obstacle in obstacles),
            "why_not": [obstacle.reason for obstacle in obstacles],
            "why_not_back": [obstacle.reason for obstacle in checks.against_rollback],
            "unfinished": _UNFINISHED.get(network.side),
            "warnings": warnings + differences,
            "differences": differences,
        }

    def _service(self) -> dict[str, Any]:
        if not self.network.is_served_by_lsn:
            ports = sorted(
                p.id for p in self._spare_ports.dhcp_ports if p.device_owner == DHCP_OWNER
            )
            services = sorted(agent.id for agent in self.network.dhcp_agents)
            return {"type": "agent", "services": services, "ports": ports, "unserved": []}
        held = self._ask_agent()
        return {
            "type": "lsn",
            "services": [held.lsn_id] if held.lsn_id else [],
            "ports": sorted(held.port_ids),
            "unserved": [*held.unserved, *self._unknown_to_agents()],
        }

    def _warnings(self) -> Iterator[str]:
        network, checks = self.network, self._checks
        yield from self._spare_ports.warnings()
        if network.side is Side.LEAVING and not checks.record.is_held:
            yield "its LSN may answer beside DHCP agents, until either move is run again"
        if network.is_served_by_lsn:
            if not any(map(agents.is_enabled, network.lsn_agents)) and checks.disabled_agents:
                yield f"new guests get nothing, since {checks.disabled_agents}"
        elif checks.record.step == Step.DISCARD and self._ask_agent() != LsnReport(None, [], []):
            yield "its LSN may still answer, until the LSN agent can delete it"

    def _may_lack_a_relay(self) -> bool:
        """Nobody sets up a relay for each VLAN that Neutron may pick."""
        if not self.network.side.is_on_agents:
            return False
        needs_one = bool(self._checks.destinations.likeliest.capabilities.physical_networks)
        return needs_one and not self.network.is_provider

    def _unknown_to_agents(self) -> Iterator[str]:
        """What is unserved for a reason that no LSN agent can see."""
        network = self.network
        if not network.lsn_agents:
            yield f"whole network: no LSN agent{network.in_its_zones} hosts it"
        hidden = (str(s["cidr"]) for s in network.subnet_bodies if s["network_id"] != network.id)
        for cidr in sorted(hidden):
            yield f"subnet {cidr}: its network_id is in upper case, which hides it; create it anew"

    def _ask_agent(self) -> LsnReport:
        if (agent := self._checks.reporting_agent) is None:
            why = self._checks.disabled_agents or "no LSN agent is alive"
            return LsnReport(None, [], [f"nothing is known of its LSN: {why}"])
        try:
            return self._client.report(agent.host, self.network.id)
        except AgentFailed as error:
            return LsnReport(None, [], [f"nothing is known of its LSN: {error}"])


def _dhcp_differences(network: NetworkReader, lsn_agent: Agent) -> Iterator[str]:
    """How the domain and the lease time that the LSN gives differ from those of DHCP agents."""
    told = lsn_agent.configurations
    if "domain_name" not in told:  # The stored heartbeat may be from before an upgrade.
        return
    if not any(subnet.is_ipv4 and subnet.enable_dhcp for subnet in network.subnets):
        return
    ours = DhcpSettings(told["domain_name"], told["default_lease_time"])
    duration = agents.lease_durations(network.dhcp_agents)[0]
    yield from differences_from_neutron(ours, cfg.CONF.dns_domain or "", duration)
