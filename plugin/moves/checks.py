"""Whether a network can move now, and to which agent. Moves and reports ask the same questions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from ...db.side_records import SideRecord, SideRecords
from ...model.resources import Network
from ...model.rules.eligibility import (
    NO_LSN_UNDER_OVN,
    Obstacle,
    Severity,
    why_not_prefix,
    why_unfit,
)
from ...model.sides import AgentMode, Side
from ...model.snapshot import Snapshot
from ..guards import member_prefixes
from ..placement import dhcp_agents
from ..placement.cloud import NetworkReader
from ..placement.decision import Choice, Reason, as_migrating, place
from ..placement.picture import Agent
from ..server.database import SeparateDatabase
from ..server.settings import agent_mode, runs_ovn
from .move import Step

UNREACHED = Obstacle(
    Severity.UNSUITABLE, "it is not a flat or VLAN network on an LSN agent's physical networks"
)
_NOT_BESIDE_OVN = Obstacle(
    Severity.UNSUITABLE, f"{NO_LSN_UNDER_OVN}; only Kea serves beside it, and has no agent here"
)
_NOT_COMBINED = Obstacle(Severity.UNSUITABLE, "the server is not in combined mode")


class MoveChecks:
    """It caches what it reads, so make a new one after each write."""

    def __init__(self, network: NetworkReader) -> None:
        self.network = network

    @cached_property
    def record(self) -> SideRecord:
        return SideRecords(SeparateDatabase()).get(self.network.id)

    @cached_property
    def destinations(self) -> Choice:
        """The LSN agents that a migration would choose from."""
        return place(self.network.cloud.picture, as_migrating(self.network.picture))

    @cached_property
    def reporting_agent(self) -> Agent | None:
        """A working LSN agent that can report or discard the LSN, even if it may not host it."""
        picture = self.network.picture
        if picture.side is Side.LEGACY:  # After a rollback, the LSN is on the stored back end.
            picture = as_migrating(picture)
        choice = place(self.network.cloud.picture, replace(picture, side=Side.LSN))
        return next(iter(choice.despite(Reason.OUT_OF_ZONE, Reason.SERVES_LESS)), None)

    @property
    def dhcp_agents_to_return_to(self) -> list[Agent]:
        return dhcp_agents.choose(self.network, self.record.legacy_hosts)

    @cached_property
    def against_migration(self) -> list[Obstacle]:
        """The obstacles that the plugin can see by itself. Only an agent knows the `losses`."""
        side, ours = self.network.side, self.network.cloud.lsn_agents
        if runs_ovn() and not any(agent.capabilities.beside_ovn for agent in ours):
            return [_NOT_BESIDE_OVN]
        if agent_mode() is not AgentMode.COMBINED:
            return [_NOT_COMBINED]
        if side is Side.LSN:
            return [Obstacle(Severity.CONFLICT, "it is on an LSN already")]
        if side is Side.MIGRATING and self.record.step != Step.CHECK:
            return []  # It has passed these, and only has to be finished.
        if side is not Side.MIGRATING and ours and not self.destinations.eligible:
            return [UNREACHED]
        return self._obstacles_on(self.destinations.likeliest) + self._dead_dhcp_agents()

    @property
    def against_rollback(self) -> list[Obstacle]:
        if agent_mode() is not AgentMode.COMBINED:
            return [_NOT_COMBINED]
        if self.network.side.is_on_agents:
            return [Obstacle(Severity.CONFLICT, "it is on DHCP agents already")]
        if dhcp_agents.are_needed(self.network) and not self.dhcp_agents_to_return_to:
            where = self.network.in_its_zones
            return [Obstacle(Severity.CONFLICT, f"no live DHCP agent{where} can reach it")]
        return []

    @property
    def why_no_destination(self) -> str:
        where = self.network.in_its_zones
        return self.disabled_agents or f"no LSN agent in combined mode is alive{where}"

    @property
    def disabled_agents(self) -> str:
        """Names the live agents that could have the network if they were enabled, if any."""
        able = self.network.lsn_agents or self.destinations.eligible
        hosts = sorted(a.host for a in able if a.is_alive and not a.admin_state_up)
        return f"the LSN agent on {', '.join(hosts)} is disabled" if hosts else ""

    def _obstacles_on(self, agent: Agent) -> list[Obstacle]:
        network, subnets = self.network, {each.id: each for each in self.network.subnets}
        without_ports = Snapshot(Network(network.id, external=network.is_external), subnets)
        obstacles = [unfit] if (unfit := why_unfit(without_ports, agent.capabilities)) else []
        for subnet in network.subnets:
            in_the_way = network.cloud.subnets_in_the_way(agent, subnet)
            if reason := why_not_prefix(subnet, in_the_way, agent.capabilities):
                obstacles.append(Obstacle(Severity.CONFLICT, f"subnet {subnet.cidr}: {reason}"))
        of_others = member_prefixes.losses(network, agent)
        return obstacles + [Obstacle(Severity.LOSS, loss) for loss in of_others]

    def _dead_dhcp_agents(self) -> list[Obstacle]:
        hosts = {*self.record.legacy_hosts, *(agent.host for agent in self.network.dhcp_agents)}
        return [
            Obstacle(Severity.LOSS, f"the DHCP agent on {host} is dead; its dnsmasq may live on")
            for host in self.network.cloud.dead_dhcp_hosts(hosts)
        ]


def blocking(obstacles: Sequence[Obstacle], *, force: bool) -> list[Obstacle]:
    """Those that stop a move, the gravest first."""
    ignored = {Severity.NOTICE, Severity.LOSS} if force else {Severity.NOTICE}
    found = (obstacle for obstacle in obstacles if obstacle.severity not in ignored)
    return sorted(found, key=lambda obstacle: obstacle.severity.value)
