"""Who serves a network: DHCP agents or an LSN, and which LSN agent is responsible."""

import enum
from dataclasses import dataclass


class Side(enum.StrEnum):
    """In combined mode, our plugin stores this for each network."""

    #: DHCP agents, as for every network that has no stored side. No back end is called.
    LEGACY = "legacy"
    #: The LSN is built, and starts to answer once no DHCP agent holds a port any more.
    MIGRATING = "migrating"
    LSN = "lsn"
    #: DHCP agents are starting. The LSN serves what it has meanwhile.
    LEAVING = "leaving"
    #: DHCP agents again, and whatever is left of the LSN is to be deleted.
    RETURNED = "returned"

    @property
    def is_on_agents(self) -> bool:
        """Whether DHCP agents serve the network, and no move is under way."""
        return self in (Side.LEGACY, Side.RETURNED)

    @property
    def takes_lsn_agent(self) -> bool:
        """Whether scheduling gives the network to an LSN agent rather than to DHCP agents."""
        return self in (Side.MIGRATING, Side.LSN)

    def is_served_by_lsn(self, *, has_lsn_agent: bool, has_dhcp_agent: bool) -> bool:
        """During a move, the kinds of agent that host the network show who answers its guests."""
        return self is Side.LSN or (not self.is_on_agents and has_lsn_agent and not has_dhcp_agent)


class AgentMode(enum.StrEnum):
    """The option `agent_mode`."""

    #: DHCP agents serve every network, and this agent only keeps IPAM in step.
    AGENT = "agent"
    AGENTLESS = "agentless"
    COMBINED = "combined"

    @property
    def side(self) -> Side | None:
        """The side of every network, or None if each has its own."""
        return {AgentMode.AGENT: Side.LEGACY, AgentMode.AGENTLESS: Side.LSN}.get(self)


class NetworkOwner(enum.Enum):
    """Who is responsible for a network's LSN, as one LSN agent sees it."""

    OURS = enum.auto()
    #: Another LSN agent. It also keeps the network's IPAM records.
    PEER = enum.auto()
    #: DHCP agents have taken the network over, so an LSN would be a second server.
    DHCP_AGENTS = enum.auto()
    NOBODY = enum.auto()


@dataclass(frozen=True, slots=True)
class Placement:
    """Who serves a network, as our plugin tells one LSN agent. A stock server tells none of it."""

    side: Side = Side.LSN
    #: None on a stock server, where the agent infers the owner from casts and DHCP ports.
    owner: NetworkOwner | None = None
    #: The host of the network's LSN agent, if it has one.
    agent_host: str | None = None
    #: Whether it is migrating to other agents' servers, and is not yet scheduled to any of them.
    is_meant_for_others: bool = False
    #: Whether the cloud runs OVN, which then answers most ports itself.
    runs_ovn: bool = False
    #: Neutron's option `disable_ovn_dhcp_for_baremetal_ports`.
    ovn_leaves_baremetal: bool = False
