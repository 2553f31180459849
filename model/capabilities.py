"""What a back end can serve. The heartbeat carries it, so the plugin needs to know no back end."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self


@dataclass(frozen=True, slots=True)
class Capabilities:
    """The defaults are NSX's, since that is the back end of an agent that reports none."""

    #: More than one subnet of a network.
    several_subnets: bool = False
    dhcpv6: bool = False
    #: A port's `extra_dhcp_opts`.
    port_options: bool = False
    #: A port's `dns_name`, as its guest's host name.
    host_names: bool = False
    external_networks: bool = False
    routed_networks: bool = False
    metadata: bool = True
    #: Whether an LSN takes its MAC from a Neutron DHCP port.
    needs_dhcp_port: bool = True
    #: Names the servers, if several agents cannot share them. Of the agents that report the same
    #: name, the plugin makes one the writer. The others are passive, and get no networks.
    writer_group: str = ""

    @property
    def needs_plugin(self) -> bool:
        """A stock server shows a network's owner only by its DHCP port, and chooses no writer."""
        return bool(self.writer_group) or not self.needs_dhcp_port

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, reported: object) -> Self:
        """The agent may be older or newer than the reader, so keys may be missing or unknown."""
        values = reported if isinstance(reported, Mapping) else {}
        usable = (f.name for f in fields(cls) if type(values.get(f.name)) is type(f.default))
        return cls(**{name: values[name] for name in usable})


DEFAULT_CAPABILITIES = Capabilities()
