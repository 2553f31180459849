"""Asking LSN agents what guests would lose by a migration. Only they know their back ends."""

from collections import defaultdict
from collections.abc import Mapping

from ...model.rules.eligibility import Obstacle
from ...rpc.lsn_api import AgentFailed, LsnAgentClient


def ask(client: LsnAgentClient, hosts: Mapping[str, str]) -> dict[str, list[Obstacle]]:
    """`hosts` has each network's agent, which gets one call. No answer is an obstacle too."""
    by_host = defaultdict(list)
    for network_id, host in hosts.items():
        by_host[host].append(network_id)
    found: dict[str, list[Obstacle]] = {}
    for host, network_ids in by_host.items():
        try:
            answers, why = client.losses(host, network_ids), f"the agent on {host} cannot read it"
        except AgentFailed as error:
            answers, why = {}, str(error)
        found |= {key: answers.get(key, [Obstacle.unknown(why)]) for key in network_ids}
    return found


def of_one(client: LsnAgentClient, network_id: str, host: str) -> list[Obstacle]:
    return ask(client, {network_id: host})[network_id]
