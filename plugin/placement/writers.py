"""Which agent of a writer group may write to its servers: the one that holds the stored row."""

from typing import Any

from ...db.writer_records import WriterRecords
from ..server.database import SeparateDatabase
from . import agents, capabilities
from .agents import Agent


def hold(context: Any, host: str, group: str, seconds: int, *, is_writing: bool) -> bool:
    """Take or renew the row. An agent that must give it up does so once it has stopped writing."""
    records, everyone = WriterRecords(SeparateDatabase()), agents.lsn_agents(context)
    asker = next((agent for agent in everyone if agent.host == host), None)
    peers = [
        agent
        for agent in everyone
        if agent is not asker and agent.is_active and agent.admin_state_up
        if capabilities.of(agent).writer_group == group
    ]
    if peers and not (asker and asker.admin_state_up):
        if not is_writing:
            records.release(group, host)
        return False
    if asker and peers and not records.was_ever_held(group) and _has_fewer(context, asker, peers):
        return False
    return records.hold(group, host, seconds)


def _has_fewer(context: Any, agent: Agent, peers: list[Agent]) -> bool:
    """After an upgrade, the agent that has the networks goes on, and none has to be moved."""
    return agents.network_count(context, agent) < max(
        agents.network_count(context, peer) for peer in peers
    )
