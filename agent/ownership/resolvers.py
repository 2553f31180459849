"""Gathering the facts for `decide`: from our plugin if it is loaded, and else from DHCP ports."""

from collections.abc import Collection

from ...backend.contract import Backend
from ...backend.optional import DhcpPortOwners, call
from ...db.database import DatabaseUnreachable
from ...model.capabilities import Capabilities
from ...model.resources import RESERVED_DHCP_DEVICE, Port
from ...model.serving import has_guests
from ...model.sides import AgentMode, NetworkOwner, Side
from ...model.snapshot import Snapshot
from ...rpc.neutron import dhcp_device_id
from ..cache.state import NetworkState, View
from .decision import Situation
from .writer import WriterLease


class Resolver:
    def __init__(self, host: str, mode: AgentMode, backend: Backend, writer: WriterLease) -> None:
        self._host = host
        self._writer = writer
        self._mode = mode
        self._backend = backend

    def situation(self, view: View, *, offline: bool = False) -> Situation:
        """With `offline` this does no I/O, and may know only whether the network is ours."""
        if self._mode is AgentMode.AGENT:
            return Situation(NetworkOwner.NOBODY, Side.LEGACY)
        facts = describe(view.snapshot, self._backend.capabilities)._replace(
            has_lsn=False if view.state.lsn_removed else None,
            others_hold_ports=bool(self._ports_of_others(view.snapshot)),
            stale=view.stale,
            may_be_lost=view.may_be_lost or not view.scheduled,
        )
        if view.snapshot.network.placement.is_meant_for_others:
            return facts._replace(owner=NetworkOwner.NOBODY, passive=True)
        if reported := view.snapshot.network.placement.owner:
            return self._from_plugin(facts._replace(owner=reported), offline)
        return self._from_dhcp_ports(view, facts, offline)

    def of_deleted(self, state: NetworkState) -> Situation:
        owner = NetworkOwner.OURS if state.was_ours else NetworkOwner.NOBODY
        return self._from_plugin(Situation(owner, deleted=True), offline=False)

    def ports_of_peers(self, snapshot: Snapshot) -> list[Port]:
        """A stock server can schedule one network to two LSN agents. Our plugin never does."""
        if snapshot.network.placement.owner or not self._ports_of_others(snapshot):
            return []
        by_host = ports_of_lsn_agents(snapshot, call(self._backend, DhcpPortOwners.agent_hosts))
        return [port for host, port in by_host.items() if host != self._host]

    def _from_plugin(self, facts: Situation, offline: bool) -> Situation:
        if offline or facts.side is Side.LEGACY or facts.owner is NetworkOwner.PEER:
            return facts
        is_passive = not self._writer.acquire()
        if facts.owner is NetworkOwner.OURS:  # The plugin soon gives it to the writer.
            self._writer.require()
        return facts._replace(passive=is_passive)

    def _from_dhcp_ports(self, view: View, facts: Situation, offline: bool) -> Situation:
        """A stock server says only what is scheduled to us, and a cast that says so may be old."""
        snapshot, ours = view.snapshot, dhcp_device_id(self._host, view.snapshot.network.id)
        is_taken = facts.others_hold_ports and all(p.device_id != ours for p in snapshot.dhcp_ports)
        if view.scheduled and (view.schedule_confirmed or not is_taken):
            return facts._replace(owner=NetworkOwner.OURS)
        if view.scheduled or offline:
            return facts._replace(owner=None)
        if is_taken and self.ports_of_peers(snapshot):
            return facts._replace(owner=NetworkOwner.PEER)
        if is_taken and any(map(is_held_by_an_agent, self._ports_of_others(snapshot))):
            return facts._replace(owner=NetworkOwner.DHCP_AGENTS)
        has_peers = facts.never_scheduled and not facts.unsupported and self._may_have_peers()
        return facts._replace(owner=NetworkOwner.NOBODY, has_peers=has_peers)

    def _ports_of_others(self, snapshot: Snapshot) -> list[Port]:
        unclaimed = (RESERVED_DHCP_DEVICE, dhcp_device_id(self._host, snapshot.network.id))
        return [port for port in snapshot.dhcp_ports if port.device_id not in unclaimed]

    def _may_have_peers(self) -> bool:
        try:
            return bool(call(self._backend, DhcpPortOwners.agent_hosts) - {self._host})
        except DatabaseUnreachable:
            return True


def describe(snapshot: Snapshot, capabilities: Capabilities) -> Situation:
    """The facts that are the same for every agent, as the network's owner would have them."""
    network = snapshot.network
    unsupported = network.external and not capabilities.external_networks
    ipv4_subnets = (subnet for subnet in snapshot.subnets.values() if subnet.is_ipv4)
    return Situation(
        side=network.placement.side,
        admin_state_up=network.admin_state_up,
        unsupported=unsupported,
        has_guests=unsupported and any(has_guests(snapshot, s.id) for s in ipv4_subnets),
        never_scheduled=is_never_scheduled(snapshot),
        # With the plugin, the agent has learnt at its start whether the cloud runs OVN.
        looks_like_ovn=not network.placement.owner and snapshot.is_on_ovn,
    )


def is_never_scheduled(snapshot: Snapshot) -> bool:
    """A stock server schedules only networks with DHCP, yet the others may need metadata."""
    has_dhcp = any(subnet.enable_dhcp for subnet in snapshot.subnets.values())
    return not (snapshot.network.placement.owner or has_dhcp)


def awaits_scheduling(snapshot: Snapshot) -> bool:
    """Whether no agent has a network that is not ours. A stock server schedules it on a listing."""
    return not (snapshot.network.placement.owner or snapshot.dhcp_ports)


def awaits_takeover(snapshot: Snapshot) -> bool:
    """Whether a DHCP agent may claim its reserved port. A stock server sends no event for that."""
    is_on_offer = any(port.device_id == RESERVED_DHCP_DEVICE for port in snapshot.dhcp_ports)
    return is_on_offer and not snapshot.network.placement.owner


def ports_of_lsn_agents(snapshot: Snapshot, registered_hosts: Collection[str]) -> dict[str, Port]:
    """The DHCP ports whose description or device names an LSN agent, by that agent's host.

    Either sign is enough, since to mistake a peer for a DHCP agent would delete an LSN.
    """
    return {
        host: port
        for port in sorted(snapshot.dhcp_ports, key=lambda port: port.id)
        for host in (port.claimed_by, *registered_hosts)
        if host and port.device_id == dhcp_device_id(host, snapshot.network.id)
    }


def is_held_by_an_agent(port: Port) -> bool:
    """False for a reserved port, and for one that a core plugin without agents has left."""
    return port.device_id.startswith("dhcp")
