"""Who serves a network in combined mode. neutron-server stores this, and the agent asks."""

import enum


class Side(enum.StrEnum):
    #: DHCP agents, as for every network that has no stored side. NSX is not touched.
    LEGACY = "legacy"
    #: The LSN is built, and is plugged in once no DHCP agent holds a port any more.
    MIGRATING = "migrating"
    LSN = "lsn"
    #: DHCP agents are starting. The LSN serves what it has meanwhile.
    LEAVING = "leaving"
    #: DHCP agents again, and whatever is left of the LSN is to be deleted.
    RETURNED = "returned"

    @property
    def is_on_agents(self) -> bool:
        """Whether it is settled on DHCP agents."""
        return self in (Side.LEGACY, Side.RETURNED)

    @property
    def takes_lsn_agent(self) -> bool:
        """Whether scheduling gives the network to an LSN agent rather than to DHCP agents."""
        return self in (Side.MIGRATING, Side.LSN)


class Custody(enum.Enum):
    """Who answers for a network's LSN."""

    OURS = enum.auto()
    #: Another LSN agent. It also keeps the network's IPAM records.
    PEER = enum.auto()
    #: DHCP agents have taken the network over, so an LSN would be a second server.
    DHCP_AGENTS = enum.auto()
    NOBODY = enum.auto()
