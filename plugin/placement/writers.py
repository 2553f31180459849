"""Which agent of a writer group may write to its servers: the one that holds the stored row."""

from typing import Any

from ...db.writer_records import WriterRecords
from ..server.database import SeparateDatabase
from .cloud import CloudReader
from .picture import Agent


def hold(context: Any, host: str, group: str, seconds: int, *, is_writing: bool) -> bool:
    """Take or renew the row. An agent that must give it up does so once it has stopped writing."""
    records, cloud = WriterRecords(SeparateDatabase()), CloudReader(context)
    asker = next((agent for agent in cloud.lsn_agents if agent.host == host), None)
    peers = [
        agent
        for agent in cloud.lsn_agents
        if agent is not asker and agent.is_available and agent.capabilities.writer_group == group
    ]
    if peers and not (asker and asker.admin_state_up):
        if not is_writing:
            records.release(group, host)
        return False
    if asker and peers and not records.was_ever_held(group) and _has_fewer(cloud, asker, peers):
        return False
    return records.hold(group, host, seconds)


def _has_fewer(cloud: CloudReader, agent: Agent, peers: list[Agent]) -> bool:
    """After an upgrade, the agent that has the networks goes on, and none has to be moved."""
    return cloud.network_count(agent) < max(map(cloud.network_count, peers))
