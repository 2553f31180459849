"""Choosing among LSN agents by what their back ends can serve, as their heartbeats report it."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...db.writer_records import WriterRecords
from ...model.capabilities import Capabilities
from ...model.rules.eligibility import Severity, migration_obstacles
from ..server import reads, snapshots
from ..server.database import ReadingDatabase
from . import agents
from .agents import Agent


def of(agent: Agent | None) -> Capabilities:
    return Capabilities.from_dict(agents.configurations_of(agent).get("capabilities"))


def writers(context: Any, live: Sequence[Agent] | None = None) -> list[Agent]:
    """The available LSN agents, the idlest first. Of a `writer_group`, only the row's holder.

    A caller that has just read the available ones passes them as `live`.
    """
    live = agents.available(context, lsn=True) if live is None else live
    groups = [of(agent).writer_group for agent in live]
    holders = _holders(context) if any(groups) else {}
    return [a for a, g in zip(live, groups, strict=True) if not g or holders.get(g) == a.host]


def writer_in_place_of(context: Any, agent: Agent) -> Agent | None:
    """The writer of this agent's `writer_group`, if that is another agent."""
    if not (group := of(agent).writer_group):
        return None
    others = (writer for writer in writers(context) if writer.id != agent.id)
    return next((writer for writer in others if of(writer).writer_group == group), None)


def is_passive(context: Any, agent: Agent) -> bool:
    """Whether another agent holds the row of this one's `writer_group`."""
    group = of(agent).writer_group
    return bool(group and _holders(context).get(group, agent.host) != agent.host)


@reads.remembered
def _holders(context: Any) -> Mapping[str, str]:
    return WriterRecords(ReadingDatabase(context)).holders()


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
