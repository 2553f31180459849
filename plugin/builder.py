"""The steps of a move. Each can run twice."""

import contextlib
import time
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import tenacity
from neutron.db import provisioning_blocks
from neutron_lib.callbacks import resources
from neutron_lib.exceptions import dhcpagentscheduler as scheduler_exceptions
from neutron_lib.plugins import directory

from ..db.neutron.ports import DescribedPort, NeutronPorts
from ..model.messages.fields import canonical_id
from ..model.resources import DHCP_OWNER, RESERVED_DHCP_DEVICE
from ..model.rules.port_chain import DHCP_BLOCK
from ..rpc.lsn_api import AgentFailed, LsnAgentClient
from ..rpc.neutron import dhcp_device_id
from .moves.spare_ports import SparePorts
from .placement import agents, dhcp_agents
from .placement.cloud import NetworkReader, read_network
from .placement.picture import Agent
from .server.database import SeparateDatabase
from .server.settings import rollback_timeout

T = TypeVar("T")


class DhcpMetadataBuilder:
    """Allocates one network's DHCP and metadata on one side, and releases them on the other."""

    def __init__(self, context: Any, network_id: str, client: LsnAgentClient) -> None:
        self._context = context
        self._network_id = canonical_id(network_id)
        self._client = client
        self._ports = NeutronPorts(SeparateDatabase())
        self._core = directory.get_plugin()

    def build_lsn(self, agent: Agent) -> None:
        """Have the agent build and check the LSN, which does not answer yet."""
        # An agent leaves a network alone while another is bound to it, even a dead one.
        if any(other.id != agent.id for other in self._read().lsn_agents):
            self.bind_lsn_agent(agent)
        self._client.prepare(agent.host, self._network_id)

    def bind_lsn_agent(self, agent: Agent) -> None:
        self._unbind([a for a in self._read().lsn_agents if a.id != agent.id])
        self._bind([agent])

    def release_dhcp_agents(self) -> None:
        """Unbind them. Their ports become reserved, and the LSN agent claims one and answers."""
        # Tidy first, or a port that was once spare would keep its old deadline.
        SparePorts(self._read()).tidy()
        self._unbind(self._read().dhcp_agents)
        self._reserve_ownerless_ports()

    def activate_lsn(self, agent: Agent) -> None:
        self._client.activate(agent.host, self._network_id)

    def delete_spare_ports(self) -> None:
        """Delete each spare port after one lease time. Until then, guests may use its address."""
        SparePorts(self._read()).tidy()

    def release_lsn_agent(self) -> None:
        """Unbind the LSN agent. The LSN itself goes on serving."""
        self._unbind(self._read().lsn_agents)
        self._reserve_ownerless_ports()

    def start_dhcp_agents(self, chosen: Collection[Agent]) -> None:
        """Bind the agents, and wait until one serves the network, if it needs serving."""
        network = self._read()
        bound, needs_dhcp = {a.id for a in network.dhcp_agents}, dhcp_agents.are_needed(network)
        # An agent reports every port ready once its dnsmasq runs. So we block one, and wait.
        ports = self._dhcp_ports() if needs_dhcp else []
        watched = [port for port in ports if port.device_id == RESERVED_DHCP_DEVICE]
        if len(watched) < len(ports):  # An agent has its port: it never stopped, or has started.
            watched = []
        self._block(watched)
        if new := [agent for agent in chosen if agent.id not in bound]:
            self._bind(new)
            # A busy stock agent may handle our unbinding after our binding. This cast comes last.
            agents.nudge(self._context, self._network_id)
        deadline = time.monotonic() + rollback_timeout()
        if needs_dhcp and not ports:  # The LSN has had no port, so an agent makes one.
            watched = _wait_for(self._dhcp_ports, deadline)
            self._block(watched)
            agents.nudge(self._context, self._network_id)
        if watched:
            _wait_for(lambda: DHCP_BLOCK not in self._ports.blocks(watched[0].id), deadline)

    def discard_lsn(self, agent: Agent) -> None:
        self._client.discard(agent.host, self._network_id)

    def _reserve_ownerless_ports(self) -> None:
        """Deleting an agent removes its bindings, and leaves its ports as they are."""
        owned = {dhcp_device_id(agent.host, self._network_id) for agent in self._read().hosting}
        for port in self._dhcp_ports():
            if port.device_id not in {RESERVED_DHCP_DEVICE, *owned}:
                changes = {"port": {"device_id": RESERVED_DHCP_DEVICE}}
                self._core.update_port(self._context, port.id, changes)

    def _block(self, ports: list[DescribedPort]) -> None:
        for port in ports:
            provisioning_blocks.add_provisioning_component(
                self._context, port.id, resources.PORT, DHCP_BLOCK
            )

    def _read(self) -> NetworkReader:
        return read_network(self._context, self._network_id)

    def _dhcp_ports(self) -> list[DescribedPort]:
        return self._ports.owned_by(DHCP_OWNER, network_id=self._network_id)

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
