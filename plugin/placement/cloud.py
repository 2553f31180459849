"""Readers of the cloud and of its networks, which give `decision.place` its pictures.

A reader reads each fact once, when it is first asked for, and never sees a later change. Make one
for each decision or report, and a new one to see what you have written.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

from neutron_lib.plugins import directory
from oslo_config import cfg

from ...db.backend_records import BackendRecord, BackendRecords
from ...db.neutron.sharing import NeutronSharing, Prefix
from ...db.writer_records import WriterRecords
from ...model.messages.fields import canonical_id
from ...model.resources import Subnet
from ...model.rules.prefixes import overlap
from ...model.sides import Side
from ...model.snapshot import Snapshot
from ..server import providers, snapshots
from ..server.database import ReadingDatabase, RequestDatabase
from ..server.settings import agent_mode, runs_ovn
from ..server.snapshots import Body
from . import agents
from .decision import Choice, place
from .picture import Agent, CloudPicture, NetworkPicture


def records(context: Any) -> BackendRecords:
    return BackendRecords(RequestDatabase(context))


def read_network(context: Any, network_id: str, body: Body | None = None) -> "NetworkReader":
    return CloudReader(context).network(network_id, body)


class CloudReader:
    def __init__(self, context: Any) -> None:
        """`context` has an administrator's rights."""
        self.context = context
        self._counts: dict[str, int] = {}
        self._subnets_by_backend: dict[str, list[Subnet]] = {}
        self._prefixes: dict[tuple[str, ...], list[Prefix]] = {}

    @cached_property
    def agents(self) -> list[Agent]:
        """All LSN agents and stock DHCP agents, including dead and disabled ones."""
        return agents.registered(self.context)

    @property
    def lsn_agents(self) -> list[Agent]:
        return [agent for agent in self.agents if agent.is_lsn_agent]

    @property
    def dhcp_agents(self) -> list[Agent]:
        return [agent for agent in self.agents if not agent.is_lsn_agent]

    @cached_property
    def picture(self) -> CloudPicture:
        has_groups = any(agent.capabilities.writer_group for agent in self.lsn_agents)
        writers = WriterRecords(ReadingDatabase(self.context)).holders() if has_groups else {}
        rivals = [agent for agent in self.lsn_agents if agent.is_available]
        loads = {a.id: self.network_count(a) for a in rivals} if len(rivals) > 1 else {}
        return CloudPicture(self.agents, agent_mode(), runs_ovn(), writers, loads)

    @property
    def sharing(self) -> NeutronSharing:
        return NeutronSharing(RequestDatabase(self.context))

    def network(self, network_id: str, body: Body | None = None) -> "NetworkReader":
        """`body` saves a read, if the caller has it."""
        network = NetworkReader(self, canonical_id(network_id))
        if body is not None:
            network.body = body
        return network

    def networks(self, bodies: Sequence[Body]) -> list["NetworkReader"]:
        """Read at once, for all these networks, what a report needs of each."""
        ids, subnets = [body["id"] for body in bodies], defaultdict(list)
        for subnet in directory.get_plugin().get_subnets(self.context, {"network_id": ids}):
            subnets[canonical_id(subnet["network_id"])].append(subnet)
        sides, hosting = agents.sides(self.context, ids), agents.hosting(self.context, ids)
        provider_ids = providers.among(self.context, ids)
        found = [self.network(body["id"], body) for body in bodies]
        for each in found:
            each.side, each.hosting = sides[each.id], hosting[each.id]
            each.subnet_bodies, each.is_provider = subnets[each.id], each.id in provider_ids
        return found

    def network_count(self, agent: Agent) -> int:
        if agent.id not in self._counts:
            self._counts[agent.id] = agents.network_count(self.context, agent)
        return self._counts[agent.id]

    def writer_for(self, agent: Agent) -> Agent | None:
        """The available agent that writes to this one's servers, if they need a single writer."""
        host = self.picture.writers.get(agent.capabilities.writer_group)
        return next((a for a in self.peers_of(agent) if a.host == host and a.is_available), None)

    def peers_of(self, agent: Agent) -> list[Agent]:
        """The agents of its `writer_group`, itself among them."""
        group = agent.capabilities.writer_group
        return [a for a in self.lsn_agents if group and a.capabilities.writer_group == group]

    def dead_dhcp_hosts(self, hosts: Collection[str]) -> list[str]:
        """The hosts among these whose stock DHCP agent is registered, and is dead."""
        return sorted(a.host for a in self.dhcp_agents if a.host in hosts and not a.is_alive)

    def subnets_in_the_way(self, agent: Agent, subnet: Subnet) -> Iterator[Subnet]:
        """The subnets that overlap this one, and that the agent's servers have or will get."""
        if agent.capabilities.overlapping_subnets:
            return
        group = agent.capabilities.writer_group
        for other in self._dhcp_subnets(agent.backend):
            if other.network_id == subnet.network_id or not overlap(subnet.cidr, other.cidr):
                continue
            network = self.network(other.network_id)
            if not network.side.is_on_agents and network.agent.capabilities.writer_group == group:
                yield other

    def prefixes_on(self, physical_networks: tuple[str, ...]) -> list[Prefix]:
        if physical_networks not in self._prefixes:
            self._prefixes[physical_networks] = self.sharing.prefixes_on(physical_networks)
        return self._prefixes[physical_networks]

    def _dhcp_subnets(self, backend: str) -> list[Subnet]:
        if backend not in self._subnets_by_backend:
            stored = records(self.context)
            self._subnets_by_backend[backend] = stored.dhcp_subnets(stored.network_ids(backend))
        return self._subnets_by_backend[backend]


class NetworkReader:
    def __init__(self, cloud: CloudReader, network_id: str) -> None:
        self.cloud, self.context, self.id = cloud, cloud.context, network_id

    @cached_property
    def body(self) -> Body:
        """As Neutron's API spells it. Raises NetworkNotFound."""
        return dict(directory.get_plugin().get_network(self.context, self.id))

    @property
    def is_external(self) -> bool:
        return bool(self.body.get("router:external"))

    @property
    def zones(self) -> list[str]:
        return list(self.body.get("availability_zone_hints") or cfg.CONF.default_availability_zones)

    @property
    def in_its_zones(self) -> str:
        """A phrase for the end of a message, or empty text."""
        return f" in the availability zone {' or '.join(self.zones)}" if self.zones else ""

    @cached_property
    def subnet_bodies(self) -> list[Body]:
        return list(directory.get_plugin().get_subnets(self.context, {"network_id": [self.id]}))

    @cached_property
    def subnets(self) -> list[Subnet]:
        return list(map(snapshots.subnet, self.subnet_bodies))

    @cached_property
    def snapshot(self) -> Snapshot:
        """This reads all its ports."""
        return snapshots.snapshot(self.context, self.body, self.subnet_bodies)

    @cached_property
    def side(self) -> Side:
        return agents.sides(self.context, [self.id])[self.id]

    @cached_property
    def record(self) -> BackendRecord | None:
        return records(self.context).get(self.id)

    @cached_property
    def is_provider(self) -> bool:
        """Unlike `record.is_provider`, this also judges networks that are older than the plugin."""
        return self.id in providers.among(self.context, [self.id])

    @cached_property
    def hosting(self) -> list[Agent]:
        """The agents that it is bound to, including dead and disabled ones."""
        return agents.hosting(self.context, [self.id])[self.id]

    @property
    def lsn_agents(self) -> list[Agent]:
        return [agent for agent in self.hosting if agent.is_lsn_agent]

    @property
    def dhcp_agents(self) -> list[Agent]:
        return [agent for agent in self.hosting if not agent.is_lsn_agent]

    @property
    def is_served_by_lsn(self) -> bool:
        ours, theirs = bool(self.lsn_agents), bool(self.dhcp_agents)
        return self.side.is_served_by_lsn(has_lsn_agent=ours, has_dhcp_agent=theirs)

    @property
    def picture(self) -> NetworkPicture:
        record = self.record or BackendRecord()
        return NetworkPicture(
            lambda: self.snapshot,
            self.side,
            snapshots.segments_of(self.body),
            self.zones,
            self.is_external,
            record.backend,
            record.is_provider,
            [agent.id for agent in self.lsn_agents],
        )

    @cached_property
    def choice(self) -> Choice:
        return place(self.cloud.picture, self.picture)

    @property
    def agent(self) -> Agent:
        """Its LSN agent. While it has none, the one that is likeliest to get it."""
        return self.lsn_agents[-1] if self.lsn_agents else self.choice.likeliest
