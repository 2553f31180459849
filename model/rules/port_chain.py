"""The links of `port-report` that Neutron's own resources show. No I/O.

The plugin judges them inside neutron-server. Without it, the command does so from Neutron's API.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..findings import Finding, Link, State
from ..messages.fields import Fields
from ..messages.parsing import parse_port, parse_subnet
from ..resources import Subnet

Json = Mapping[str, Any]

NO_DHCP_NEEDED = Finding(Link.DHCP, State.SKIPPED, "the port takes nothing from a DHCP server")

#: The entities of the provisioning blocks that a ready report lifts: Neutron's, and our plugin's.
DHCP_BLOCK, LSN_BLOCK = READY_BLOCKS = "DHCP", "LSN"
_L2_BLOCK = "L2"


@dataclass(frozen=True)
class AgentStatus:
    """A DHCP agent of either kind, as Neutron lists it."""

    id: str
    host: str
    is_lsn_agent: bool
    is_alive: bool
    is_enabled: bool

    def __str__(self) -> str:
        return f"the {'LSN' if self.is_lsn_agent else 'DHCP'} agent on {self.host}"


class PortInNeutron:
    """A port, its network and its subnets, each as Neutron's API spells it."""

    def __init__(self, port: Json, network: Json, subnets: Sequence[Json]) -> None:
        self._body, self._network = port, network
        self.port = parse_port(Fields(port, "port"))
        self.subnets = [parse_subnet(Fields(each, "subnet")) for each in subnets]

    @property
    def needs_dhcp(self) -> bool:
        return self.port.is_guest and any(subnet.needs_dhcp for subnet in self.subnets)

    def resources(self) -> Iterator[Finding]:
        yield self._port()
        yield from map(self._subnet, self.subnets)
        if not self._network["admin_state_up"]:
            remedy = f"openstack network set --enable {self.port.network_id}"
            yield Finding(Link.NETWORK, State.BROKEN, "it is administratively down", remedy)

    def provisioning(self, blocks: Collection[str] | None) -> Iterator[Finding]:
        """`blocks` is None if they cannot be read, as through Neutron's API."""
        if blocks is None and self.port.is_active:
            blocks = ()  # Neutron makes a port ACTIVE only once it has none.
        yield self._ready(blocks)
        yield self._binding(blocks)

    def network_name(self) -> str:
        return _named(self._network["name"], self._network["id"])

    def _port(self) -> Finding:
        port = self.port
        addresses = ", ".join(fixed.ip_address for fixed in port.fixed_ips) or "no address"
        detail = f"{_named(port.name, port.id)} has {port.mac_address} and {addresses}"
        if not port.fixed_ips and self._body.get("ip_allocation") == "deferred":
            remedy = "On a routed network, a port gets one when it is bound to a host of a segment."
            return Finding(Link.PORT, State.BROKEN, detail, remedy)
        if not port.fixed_ips:
            remedy = f"openstack port set --fixed-ip subnet=SUBNET {port.id}"
            return Finding(Link.PORT, State.BROKEN, detail, remedy)
        if not self._body["admin_state_up"]:
            remedy = f"openstack port set --enable {port.id}"
            return Finding(Link.PORT, State.BROKEN, f"{detail}, and is disabled", remedy)
        if not port.is_guest:
            return Finding(Link.PORT, State.NOTE, f"{detail}; it is a {port.device_owner} port")
        offered = (subnet for subnet in self.subnets if subnet.is_ipv4 and subnet.enable_dhcp)
        if sum(len(port.addresses_on(subnet.id)) for subnet in offered) > 1:
            detail += ", but DHCP offers only one IPv4 address"
            return Finding(Link.PORT, State.NOTE, detail, "Configure the others in the guest.")
        return Finding(Link.PORT, State.OK, detail)

    def _subnet(self, subnet: Subnet) -> Finding:
        if subnet.needs_dhcp:
            return Finding(Link.SUBNET, State.OK, f"{subnet.cidr} has DHCP on")
        if subnet.enable_dhcp:
            detail = f"{subnet.cidr} uses SLAAC, so a router advertises it"
            return Finding(Link.SUBNET, State.OK, detail)
        # A guest can do without IPv6, but one that has an IPv4 address expects to be told of it.
        others = [each for each in self.subnets if each.is_ipv4 or not subnet.is_ipv4]
        is_spare = not self.port.is_guest or any(each.enable_dhcp for each in others)
        return Finding(
            Link.SUBNET,
            State.NOTE if is_spare else State.BROKEN,
            f"{subnet.cidr} has DHCP off",
            "" if is_spare else f"openstack subnet set --dhcp {subnet.id}",
        )

    def _ready(self, blocks: Collection[str] | None) -> Finding:
        if blocks is None:
            remedy = "Look for the port's id in the agent's log."
            return Finding(
                Link.READY, State.UNKNOWN, "the API shows no provisioning blocks", remedy
            )
        if set(blocks).isdisjoint(READY_BLOCKS):
            return Finding(Link.READY, State.OK, "Neutron has no provisioning block for DHCP")
        return Finding(
            Link.READY,
            State.BROKEN,
            "Neutron still waits for the agent's report that DHCP is ready",
            "If this lasts, look for the port in the logs of the agent and of neutron-rpc-server. "
            "Restarting the agent makes it report again.",
        )

    def _binding(self, blocks: Collection[str] | None) -> Finding:
        host, status = self._body.get("binding:host_id"), self._body["status"]
        vif_type = self._body.get("binding:vif_type")
        if not host:
            return Finding(Link.BINDING, State.NOTE, "it is not bound to a host yet")
        if vif_type == "binding_failed":
            remedy = f"Check that the L2 agent on {host} runs, and reaches the physical network."
            return Finding(Link.BINDING, State.BROKEN, f"binding it to {host} has failed", remedy)
        remedy = f"Check the L2 agent on {host}, and that the guest's interface is plugged in."
        if blocks is None:
            detail = f"it is {status} on {host}, and the API does not show what it waits for"
            return Finding(Link.BINDING, State.UNKNOWN, detail, remedy)
        if others := sorted(set(blocks) - set(READY_BLOCKS)):
            who = "the L2 agent" if _L2_BLOCK in others else ", ".join(others)
            detail = f"Neutron still waits for {who} to wire it on {host}"
            return Finding(Link.BINDING, State.BROKEN, detail, remedy)
        if self.port.is_active or blocks:
            return Finding(Link.BINDING, State.OK, f"it is wired on {host}, and {status}")
        detail = f"it is {status} on {host}, as when its instance is stopped"
        return Finding(Link.BINDING, State.NOTE, detail)


def of_agents(
    network_id: str, hosting: Sequence[AgentStatus], candidates: Sequence[AgentStatus]
) -> Iterator[Finding]:
    """One working agent is enough. `candidates` are those that could be given the network."""
    has_one = any(agent.is_alive and agent.is_enabled for agent in hosting)
    for agent in hosting:
        problem, remedy = _trouble(agent)
        state = State.OK if not problem else State.NOTE if has_one else State.BROKEN
        yield Finding(Link.AGENT, state, f"{agent} is {problem or 'alive and enabled'}", remedy)
    if hosting:
        return
    detail = "no agent hosts the network"
    if ready := [agent for agent in candidates if not _trouble(agent)[0]]:
        remedy = f"openstack network agent add network --dhcp {ready[0].id} {network_id}"
    elif candidates:
        detail += "".join(f"; {agent} is {_trouble(agent)[0]}" for agent in candidates[:3])
        remedy = _trouble(candidates[0])[1]
    else:
        remedy = "Start an agent that reaches the network, in its availability zone."
    yield Finding(Link.AGENT, State.BROKEN, detail, remedy)


def _trouble(agent: AgentStatus) -> tuple[str, str]:
    """What keeps the agent from serving, and the remedy. Both are empty if nothing does."""
    problems, remedies = [], []
    if not agent.is_alive:
        service = "neutron-lsn-agent" if agent.is_lsn_agent else "neutron-dhcp-agent"
        problems.append("not alive")
        remedies.append(f"Start {service} on {agent.host}, or read its log.")
    if not agent.is_enabled:
        problems.append("disabled")
        remedies.append(f"openstack network agent set --enable {agent.id}")
    return ", and ".join(problems), " Then: ".join(remedies)


def _named(name: str | None, resource_id: str) -> str:
    return f"{name} ({resource_id})" if name else resource_id
