"""What an LSN serves, as plain values that know nothing of NSX's wire format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

#: Marks an LSN port that serves metadata alone. Every such port has it, so it is never a key.
METADATA_MAC = "fa:15:73:74:d4:74"


class Identity(NamedTuple):
    """Who the metadata proxy says that an address is."""

    instance_id: str
    project_id: str


def fits_a_header(text: str) -> bool:
    """Tenants choose `device_id` freely, and the proxy puts it into an HTTP header."""
    return bool(text) and text.isascii() and text.isprintable() and text == text.strip()


#: Guests' identities by address.
MetadataHosts = Mapping[str, Identity]


@dataclass(frozen=True, slots=True)
class DhcpConfig:
    options: Mapping[str, str] = field(default_factory=dict)
    #: Addresses by MAC.
    hosts: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class MetadataProxy:
    """The default is a proxy that is off."""

    enabled: bool = False
    server_address: str = ""
    server_port: int = 0
    secret: str = field(default="", repr=False)


@dataclass(frozen=True, slots=True)
class PortSpec:
    """What an LSN port is made with. None of it can be changed afterwards."""

    subnet_id: str
    cidr: str
    mac_address: str


@dataclass(frozen=True, slots=True)
class LsnPort:
    id: str
    lsn_id: str
    spec: PortSpec


#: Who is at fault for a port that is left out: Neutron's data, or the party that refuses it.
PortFault = Literal["neutron", "ipam", "nsx"]


@dataclass(frozen=True, slots=True)
class Unserved:
    """Something that Neutron asks for and an LSN cannot give."""

    subject: str
    reason: str
    #: Whether this is part of normal operation, and so no cause for a warning.
    routine: bool = False
    fault: PortFault | None = None

    def __str__(self) -> str:
        return f"{self.subject}: {self.reason}"


@dataclass(frozen=True, slots=True)
class LsnConfig:
    """What one network's LSN should hold. The default serves nothing."""

    port: PortSpec | None = None
    #: The Neutron port that the LSN port stands for, if it serves DHCP.
    dhcp_port_id: str | None = None
    dhcp_enabled: bool = False
    dhcp: DhcpConfig = field(default_factory=DhcpConfig)
    proxy: MetadataProxy = field(default_factory=MetadataProxy)
    metadata_hosts: MetadataHosts = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Applied:
    #: What was wanted, less the entries that NSX refused.
    config: LsnConfig
    #: Why it did, by MAC.
    refused_leases: Mapping[str, str]
    #: The same by address.
    refused_identities: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class PortState:
    """What an LSN port holds. None stands for what the controller does not let us read."""

    port: LsnPort
    plugged: bool | None
    dhcp: DhcpConfig | None
    metadata_hosts: MetadataHosts | None


@dataclass(frozen=True, slots=True)
class LsnState:
    """What an LSN holds, with None as in PortState."""

    lsn_id: str
    dhcp_enabled: bool | None
    proxy: MetadataProxy | None
    ports: tuple[PortState, ...] = ()
    #: Further LSNs that are tagged with the same network.
    doubles: tuple[str, ...] = ()

    @property
    def leases(self) -> Mapping[str, str]:
        """Addresses by MAC, as far as they can be read."""
        return next((held.dhcp.hosts for held in self.ports if held.dhcp), {})

    @property
    def mac_addresses(self) -> set[str]:
        return {held.port.spec.mac_address for held in self.ports}

    @property
    def subnet_ids(self) -> set[str]:
        """Of two ports, the one that is plugged in counts."""
        plugged = [held for held in self.ports if held.plugged]
        return {held.port.spec.subnet_id for held in plugged or self.ports}
