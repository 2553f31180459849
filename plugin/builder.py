"""The steps of a move. Each can run twice."""

import contextlib
import functools
import time
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import tenacity
from neutron.db import provisioning_blocks
from neutron.objects import provisioning_blocks as block_objects
from neutron.scheduler import dhcp_agent_scheduler
from neutron_lib.callbacks import resources
from neutron_lib.exceptions import dhcpagentscheduler as scheduler_exceptions
from neutron_lib.plugins import directory
from oslo_config import cfg

from ..model.messages.fields import canonical_id
from ..model.resources import DHCP_OWNER, RESERVED_DHCP_DEVICE
from ..model.serving import needs_lease
from ..rpc.lsn_api import AgentFailed, LsnAgentClient
from ..rpc.neutron import dhcp_device_id
from .moves.spare_ports import SparePorts, dhcp_ports
from .placement import agents
from .placement.agents import Agent
from .server import reads, snapshots
from .server.settings import rollback_timeout, runs_ovn

T = TypeVar("T")


class DhcpMetadataBuilder:
    """Allocates one network's DHCP and metadata on one side, and releases them on the other."""

    def __init__(self, context: Any, network_id: str, client: LsnAgentClient) -> None:
        self._context = context
        self._network_id = canonical_id(network_id)
        self._client = client
        self._spare_ports = SparePorts(context, self._network_id)
        self._core = directory.get_plugin()

    def build_lsn(self, agent: Agent) -> None:
        """Have the agent build and check the LSN, which does not answer yet."""
        # An agent leaves a network alone while another is bound to it, even a dead one.
        if any(other.id != agent.id for other in self._hosting(lsn=True)):
            self.bind_lsn_agent(agent)
        self._client.prepare(agent.host, self._network_id)

    def bind_lsn_agent(self, agent: Agent) -> None:
        self._unbind([a for a in self._hosting(lsn=True) if a.id != agent.id])
        self._bind([agent])

    def release_dhcp_agents(self) -> None:
        """Unbind them. Their ports become reserved, and the LSN agent claims one and answers."""
        self._spare_ports.tidy()  # Or a port that was once spare would keep its old deadline.
        self._unbind(self._hosting(lsn=False))
        self._reserve_ownerless_ports()

    def activate_lsn(self, agent: Agent) -> None:
        self._client.activate(agent.host, self._network_id)

    def delete_spare_ports(self) -> None:
        """Delete each spare port after one lease time. Until then, guests may use its address."""
        self._spare_ports.tidy()

    def release_lsn_agent(self) -> None:
        """Unbind the LSN agent. The LSN itself goes on serving."""
        self._unbind(self._hosting(lsn=True))
        self._reserve_ownerless_ports()

    def choose_dhcp_agents(self, preferred_hosts: Collection[str]) -> list[Agent]:
        """The live agents that served the network last, or else the choice of Neutron's rules."""
        live = agents.available(self._context, lsn=False)
        if former := [agent for agent in live if agent.host in preferred_hosts]:
            return former
        hosts = [agent.host for agent in live]
        reach = self._core.filter_hosts_with_network_access(self._context, self._network_id, hosts)
        fit = [a for a in live if a.host in reach and agents.is_in_zones(a, self.zones)]
        scheduler = dhcp_agent_scheduler.AZAwareWeightScheduler()
        chosen: dict[str, Agent] = {}
        for near in self._by_segment(fit):
            count = min(len(near), cfg.CONF.dhcp_agents_per_network)
            chosen |= {
                a.id: a for a in scheduler.select(self._core, self._context, near, [], count)
            }
            if not near:
                return []
        return list(chosen.values())

    def start_dhcp_agents(self, chosen: Collection[Agent]) -> None:
        """Bind the agents, and wait until one serves the network, if it needs serving."""
        bound = {agent.id for agent in self._hosting(lsn=False)}
        # An agent reports every port ready once its dnsmasq runs. So we block one, and wait.
        ports = self._dhcp_ports() if self.needs_dhcp() else []
        watched = [port for port in ports if port["device_id"] == RESERVED_DHCP_DEVICE]
        if len(watched) < len(ports):  # An agent has its port: it never stopped, or has started.
            watched = []
        self._block(watched)
        if new := [agent for agent in chosen if agent.id not in bound]:
            self._bind(new)
            # A busy stock agent may handle our unbinding after our binding. This cast comes last.
            agents.nudge(self._context, self._network_id)
        deadline = time.monotonic() + rollback_timeout()
        if self.needs_dhcp() and not ports:  # The LSN has had no port, so an agent makes one.
            watched = _wait_for(self._dhcp_ports, deadline)
            self._block(watched)
            agents.nudge(self._context, self._network_id)
        if watched:
            _wait_for(lambda: not self._is_blocked(watched[0]), deadline)

    def discard_lsn(self, agent: Agent) -> None:
        self._client.discard(agent.host, self._network_id)

    def dhcp_port_ids(self) -> list[str]:
        return [port.id for port in dhcp_ports(self._network_id) if port.device_owner == DHCP_OWNER]

    @functools.cached_property
    def zones(self) -> list[str]:
        return agents.zones_of(reads.network(self._context, self._network_id))

    def needs_dhcp(self) -> bool:
        """Whether the network would need a DHCP agent if it had no LSN."""
        is_up = reads.network(self._context, self._network_id)["admin_state_up"]
        if is_up and runs_ovn():
            snapshot = snapshots.snapshot(self._context, self._network_id)
            return any(needs_lease(snapshot, port) for port in snapshot.ports.values())
        return bool(is_up and self._dhcp_subnets())

    def _reserve_ownerless_ports(self) -> None:
        """Deleting an agent removes its bindings, and leaves its ports as they are."""
        bound = agents.hosting(self._context, self._network_id)
        owned = {dhcp_device_id(agent.host, self._network_id) for agent in bound}
        for port in self._dhcp_ports():
            if port["device_id"] not in {RESERVED_DHCP_DEVICE, *owned}:
                changes = {"port": {"device_id": RESERVED_DHCP_DEVICE}}
                self._core.update_port(self._context, port["id"], changes)

    def _dhcp_subnets(self) -> list[Any]:
        return [s for s in reads.subnets(self._context, self._network_id) if s["enable_dhcp"]]

    def _by_segment(self, candidates: list[Agent]) -> list[list[Agent]]:
        """On a routed network, each segment needs DHCP agents of its own."""
        segment_ids = {subnet.get("segment_id") for subnet in self._dhcp_subnets()} - {None}
        plugin = directory.get_plugin("segments")
        reached_by = (plugin.get_segment(self._context, key)["hosts"] for key in segment_ids)
        return [[a for a in candidates if a.host in hosts] for hosts in reached_by] or [candidates]

    def _block(self, ports: list[Any]) -> None:
        for port in ports:
            provisioning_blocks.add_provisioning_component(
                self._context, port["id"], resources.PORT, provisioning_blocks.DHCP_ENTITY
            )

    def _is_blocked(self, port: Any) -> bool:
        return bool(
            block_objects.ProvisioningBlock.objects_exist(
                self._context,
                standard_attr_id=port["standard_attr_id"],
                entity=provisioning_blocks.DHCP_ENTITY,
            )
        )

    def _hosting(self, *, lsn: bool) -> list[Agent]:
        return agents.hosting(self._context, self._network_id, lsn=lsn)

    def _dhcp_ports(self) -> list[Any]:
        filters = {"network_id": [self._network_id], "device_owner": [DHCP_OWNER]}
        return list(self._core.get_ports(self._context, filters))

    def _bind(self, chosen: Collection[Agent]) -> None:
        for agent in chosen:
            with contextlib.suppress(scheduler_exceptions.NetworkHostedByDHCPAgent):
                self._core.add_network_to_dhcp_agent(self._context, agent.id, self._network_id)

    def _unbind(self, bound: Collection[Agent]) -> None:
        for agent in bound:
            with contextlib.suppress(scheduler_exceptions.NetworkNotHostedByDhcpAgent):
                self._core.remove_network_from_dhcp_agent(self._context, agent.id, self._network_id)


def _wait_for(condition: Callable[[], T], deadline: float) -> T:
    try:
        return tenacity.Retrying(
            retry=tenacity.retry_if_not_result(bool),
            wait=tenacity.wait_fixed(0.2),
            stop=tenacity.stop_after_delay(deadline - time.monotonic()),
        )(condition)
    except tenacity.RetryError:
        raise AgentFailed(
            f"no DHCP agent has started to serve it in {rollback_timeout()} s "
            "([lsn] rollback_timeout)"
        ) from None
