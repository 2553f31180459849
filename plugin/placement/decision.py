"""Which LSN agent gets a network, and why no other does.

Scheduling, failover, moves and the guards all ask `place`. Nothing here reads or writes anything.
Among stock DHCP agents, Neutron's own scheduler chooses.
"""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...model.rules.eligibility import NO_LSN_UNDER_OVN, Severity, migration_obstacles
from ...model.sides import AgentMode, Side
from .picture import UNKNOWN_AGENT, Agent, CloudPicture, NetworkPicture


class Reason(enum.Enum):
    """Why an LSN agent does not get a network."""

    OTHER_BACKEND = "its back end is {backend}; use net-rollback, and migrate it again"
    NOT_BESIDE_OVN = NO_LSN_UNDER_OVN
    UNREACHED = "it is not a flat or VLAN network on that agent's physical networks"
    NOT_A_PROVIDER_NETWORK = "no administrator has named its physical network, or has migrated it"
    OUTRANKED = "another agent names its physical network"
    DEAD = "the agent is not alive"
    DISABLED = "the agent is disabled"
    PASSIVE = "another agent writes to the same servers, and this one is passive"
    NO_WRITER = "the agent has yet to become the writer of its servers"
    NOT_COMBINED = "the agent is not in combined mode"
    OUT_OF_ZONE = "the agent is in another availability zone"
    HOSTED = "it has an LSN agent already; take it off that one first"
    SERVES_LESS = "another agent's back end leaves less of it unserved"


#: The agent can never serve the network. An operator cannot override these.
_UNABLE = (
    Reason.OTHER_BACKEND,
    Reason.NOT_BESIDE_OVN,
    Reason.UNREACHED,
    Reason.NOT_A_PROVIDER_NETWORK,
)
#: The agent cannot serve now, so `place` looks for another even if this one hosts the network.
_UNAVAILABLE = (Reason.DEAD, Reason.DISABLED, Reason.PASSIVE, Reason.NO_WRITER, Reason.NOT_COMBINED)


@dataclass(frozen=True)
class Choice:
    #: Those that may have the network now, the idlest first.
    agents: Sequence[Agent]
    #: Every other LSN agent, with all that speaks against it.
    refused: Mapping[Agent, Sequence[Reason]]

    @property
    def best(self) -> Agent | None:
        return next(iter(self.agents), None)

    @property
    def eligible(self) -> list[Agent]:
        """Those that could host it if available. An outage must not change its back end."""
        return self.despite(*_UNAVAILABLE, Reason.OUT_OF_ZONE, Reason.HOSTED, Reason.SERVES_LESS)

    @property
    def likeliest(self) -> Agent:
        """The agent by whose capabilities the network is judged, even while none is available."""
        return next(iter(self.despite(*_UNAVAILABLE, Reason.OUT_OF_ZONE)), UNKNOWN_AGENT)

    def despite(self, *excused: Reason) -> list[Agent]:
        """`agents`, followed by those that are refused only for these reasons."""
        others = (agent for agent, why in self.refused.items() if {*why} <= {*excused})
        return [*self.agents, *others]


def place(cloud: CloudPicture, network: NetworkPicture) -> Choice:
    ours = [agent for agent in cloud.agents if agent.is_lsn_agent]
    ours.sort(key=lambda agent: cloud.loads.get(agent.id, 0))
    against = {agent: _against(agent, cloud, network) for agent in ours}

    # Prefer agents that name the network's physical network to agents that accept any.
    able = [agent for agent in ours if {*against[agent]}.isdisjoint(_UNABLE)]
    named = [a for a in able if a.capabilities.physical_networks and a.is_in(network.zones)]
    eligible = named or able
    for agent in {*able} - {*eligible}:
        against[agent].append(Reason.OUTRANKED)

    # A network stays where it is, even if an operator has put it there against these rules.
    hosting = (agent for agent in ours if agent.id in network.hosted_by)
    if kept := [agent for agent in hosting if {*against[agent]}.isdisjoint(_UNAVAILABLE)]:
        return Choice(kept, {a: [*against[a], Reason.HOSTED] for a in ours if a not in kept})

    ready = [agent for agent in ours if not against[agent]]
    for agent in _serving_less(ready or eligible, network):
        against[agent].append(Reason.SERVES_LESS)
    return Choice([a for a in ready if not against[a]], {a: r for a, r in against.items() if r})


def as_migrating(network: NetworkPicture) -> NetworkPicture:
    """The network as a migration sees it. A new one may go to any back end, on any VLAN."""
    if network.side.is_on_agents:
        network = replace(network, backend="", is_admin_approved=True)
    return replace(network, side=Side.MIGRATING)


def starts_on_an_lsn(cloud: CloudPicture, network: NetworkPicture) -> bool:
    """Whether a new network gets the side `lsn`, if the operator's options allow that."""
    if not cloud.agents:  # Nothing says yet who will serve it, so it waits for the first agent.
        return not (network.is_external or cloud.runs_ovn)
    eligible = place(cloud, network).eligible
    return any(a.capabilities.external_networks or not network.is_external for a in eligible)


def objection(cloud: CloudPicture, network: NetworkPicture, agent: Agent) -> str | None:
    """Why the network may not be added to this agent, of either kind, even by hand."""
    if not agent.is_lsn_agent:
        if cloud.mode is AgentMode.AGENTLESS:
            return "DHCP agents are not supported in agentless mode"
        on_an_lsn = network.side.takes_lsn_agent
        return "an LSN serves it; use neutron-nsx-manage net-rollback" if on_an_lsn else None
    if not network.side.takes_lsn_agent:
        return "DHCP agents serve it; use neutron-nsx-manage net-migrate"
    found = _against(agent, cloud, network) + [Reason.HOSTED] * bool(network.hosted_by)
    decisive = (reason for reason in (*_UNABLE, Reason.HOSTED, Reason.PASSIVE) if reason in found)
    return next((in_words(reason, network) for reason in decisive), None)


def in_words(reason: Reason, network: NetworkPicture) -> str:
    return reason.value.format(backend=network.backend)


def _against(agent: Agent, cloud: CloudPicture, network: NetworkPicture) -> list[Reason]:
    """The reasons that do not depend on the other candidates."""
    can = agent.capabilities
    is_combined = agent.configurations.get("agent_mode") == AgentMode.COMBINED
    writer = cloud.writers.get(can.writer_group) if can.writer_group else agent.host
    applies = {
        Reason.OTHER_BACKEND: network.backend not in ("", agent.backend),
        Reason.NOT_BESIDE_OVN: cloud.runs_ovn and not can.beside_ovn,
        Reason.UNREACHED: not can.reaches(network.segments),
        Reason.NOT_A_PROVIDER_NETWORK: can.physical_networks and not network.is_admin_approved,
        Reason.DEAD: not agent.is_alive,
        Reason.DISABLED: not agent.admin_state_up,
        Reason.PASSIVE: writer not in (None, agent.host),
        Reason.NO_WRITER: writer is None,
        Reason.NOT_COMBINED: network.side is Side.MIGRATING and not is_combined,
        Reason.OUT_OF_ZONE: not agent.is_in(network.zones),
    }
    return [reason for reason, holds in applies.items() if holds]


def _serving_less(rivals: Sequence[Agent], network: NetworkPicture) -> list[Agent]:
    """This is only a preference: a network is better off partly served than without an agent."""
    if len({agent.capabilities for agent in rivals}) < 2:
        return []
    snapshot = network.snapshot()

    def count_obstacles(agent: Agent) -> list[int]:
        found = migration_obstacles(snapshot, agent.settings, agent.capabilities)
        return [sum(each.severity is severity for each in found) for severity in Severity]

    counts = {agent: count_obstacles(agent) for agent in rivals}
    return [agent for agent in rivals if counts[agent] > min(counts.values())]
