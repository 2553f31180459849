"""Which LSN agents may have a network, by its physical networks and by its stored back end."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from neutron_lib.api.definitions import multiprovidernet, provider_net

from ...conf.lsn_options import DEFAULT_BACKEND
from ...db.backend_records import BackendRecord, BackendRecords
from ...model.capabilities import Segment
from ...model.resources import Subnet
from ...model.rules.eligibility import NO_LSN_UNDER_OVN
from ...model.rules.prefixes import overlap
from ..server import reads
from ..server.database import RequestDatabase
from ..server.settings import runs_ovn
from . import agents, capabilities
from .agents import Agent

#: A network, or a request for one, as Neutron's API spells it.
Network = Mapping[str, Any]

#: A migration is an administrator's choice, and may go to any back end.
FOR_A_MIGRATION = BackendRecord(is_provider=True)


def records(context: Any) -> BackendRecords:
    return BackendRecords(RequestDatabase(context))


def backend_of(agent: Agent) -> str:
    return str(agents.configurations_of(agent).get("backend") or DEFAULT_BACKEND)


def segments_of(network: Network) -> list[Segment]:
    listed = network.get(multiprovidernet.SEGMENTS)
    return [
        (segment.get(provider_net.NETWORK_TYPE), segment.get(provider_net.PHYSICAL_NETWORK))
        for segment in (listed if isinstance(listed, list) and listed else [network])
    ]


def physical_networks_of(network: Network) -> tuple[str, ...]:
    return tuple(name for _, name in segments_of(network) if name)


def objection(
    context: Any, agent: Agent, network: Network, record: BackendRecord | None = None
) -> str | None:
    """Why the agent may never have the network. Without `record`, the stored one counts."""
    record = record or records(context).get(network["id"]) or BackendRecord()
    abilities = capabilities.of(agent)
    if record.backend not in ("", backend_of(agent)):
        return f"its back end is {record.backend}; use net-rollback, and migrate it again"
    if runs_ovn() and not abilities.beside_ovn:
        return NO_LSN_UNDER_OVN
    if not abilities.reaches(segments_of(network)):
        return "it is not a flat or VLAN network on that agent's physical networks"
    if abilities.physical_networks and not record.is_provider:
        return "no administrator has named its physical network, or has migrated it"
    return None


def eligible(context: Any, network: Network, record: BackendRecord | None = None) -> list[Agent]:
    """Dead agents count too, so that an outage does not send a network to another back end."""
    record = record or records(context).get(network["id"]) or BackendRecord()
    able = [a for a in agents.lsn_agents(context) if not objection(context, a, network, record)]
    # An agent that names the physical network is meant for it, more than one that takes any.
    zones = agents.zones_of(network)
    named = [
        a for a in able if capabilities.of(a).physical_networks and agents.is_in_zones(a, zones)
    ]
    return named or able


def among(
    context: Any, network: Network, candidates: Sequence[Agent], record: BackendRecord | None = None
) -> list[Agent]:
    """The eligible candidates, in their order."""
    ids = {agent.id for agent in eligible(context, network, record)} if candidates else set()
    return [agent for agent in candidates if agent.id in ids]


def serving(context: Any, network_id: str) -> Agent | None:
    """The network's LSN agent. While it has none, one that may get it."""
    if hosting := agents.hosting(context, network_id, lsn=True):
        return hosting[0]
    network = reads.network(context, network_id)
    live = among(context, network, capabilities.writers(context))
    return next(
        iter(capabilities.best_for(context, network_id, live or eligible(context, network))), None
    )


def subnets_in_the_way(context: Any, agent: Agent | None, subnet: Subnet) -> Iterator[Subnet]:
    """The subnets that overlap this one, and that the agent's servers have or are about to get."""
    abilities = capabilities.of(agent)
    if agent is None or abilities.overlapping_subnets:
        return
    for other in _dhcp_subnets(context, backend_of(agent)):
        if other.network_id == subnet.network_id or not overlap(subnet.cidr, other.cidr):
            continue
        if not agents.side_of(context, other.network_id).is_on_agents:
            its_servers = capabilities.of(serving(context, other.network_id)).writer_group
            if its_servers == abilities.writer_group:
                yield other


@reads.remembered
def _dhcp_subnets(context: Any, backend: str) -> list[Subnet]:
    return list(records(context).dhcp_subnets(records(context).network_ids(backend)))
