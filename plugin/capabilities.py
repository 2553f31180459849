"""Choosing among LSN agents by what their back ends can serve, as their heartbeats report it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ..model.capabilities import Capabilities
from ..model.eligibility import Severity, migration_obstacles
from . import agents, snapshots
from .agents import Agent


def of(agent: Agent | None) -> Capabilities:
    return Capabilities.from_dict(agents.configurations_of(agent).get("capabilities"))


def writers(context: Any, live: Sequence[Agent] | None = None) -> list[Agent]:
    """The available LSN agents, the idlest first, without the passive ones.

    A caller that has just read the available ones passes them as `live`.
    """
    live = agents.available(context, lsn=True) if live is None else live
    groups = defaultdict(list)
    for agent in live:
        if name := of(agent).writer_group:
            groups[name].append(agent)

    def precedence(agent: Agent) -> tuple[int, str]:
        """Whoever has networks keeps writing. Every server worker breaks a tie the same way."""
        return -agents.network_count(context, agent), agent.host

    shared = (group for group in groups.values() if len(group) > 1)
    passive = {a.id for group in shared for a in sorted(group, key=precedence)[1:]}
    return [agent for agent in live if agent.id not in passive]


def writer_in_place_of(context: Any, agent: Agent) -> Agent | None:
    """The writer of this agent's `writer_group`, if that is another agent."""
    if not (group := of(agent).writer_group):
        return None
    others = (writer for writer in writers(context) if writer.id != agent.id)
    return next((writer for writer in others if of(writer).writer_group == group), None)


def is_passive(context: Any, agent: Agent) -> bool:
    return writer_in_place_of(context, agent) is not None


def best_for(context: Any, network_id: str, candidates: Sequence[Agent]) -> list[Agent]:
    """Those whose back end leaves the least of the network unserved, in the given order.

    It is a preference: a network is better off partly served than without an agent.
    """
    if len(set(map(of, candidates))) < 2:
        return list(candidates)
    snapshot = snapshots.snapshot(context, network_id)

    def obstacles(agent: Agent) -> list[int]:
        found = migration_obstacles(snapshot, agents.settings_of(agent), of(agent))
        return [sum(each.severity is severity for each in found) for severity in Severity]

    scores = list(map(obstacles, candidates))
    return [agent for agent, score in zip(candidates, scores, strict=True) if score == min(scores)]
