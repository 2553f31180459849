"""What an LSN holds in NSX and what it should hold, as plain values without a wire format."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..model.lsn import LsnPort, MetadataHosts, MetadataProxy, PortSpec

#: Marks an LSN port that serves metadata alone. Every such port has it, so it is never a key.
METADATA_MAC = "fa:15:73:74:d4:74"


@dataclass(frozen=True, slots=True)
class DhcpConfig:
    options: Mapping[str, str] = field(default_factory=dict)
    #: Addresses by MAC.
    hosts: Mapping[str, str] = field(default_factory=dict)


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
    #: The desired configuration, without the entries that NSX refused.
    config: LsnConfig
    #: NSX's reasons, by MAC.
    refused_leases: Mapping[str, str]
    #: NSX's reasons, by address.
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
    #: Whether it is ours, and was made before the cloud had its present id.
    lacks_stamp: bool = False

    @property
    def leases(self) -> Mapping[str, str]:
        """Addresses by MAC, as far as they can be read."""
        return next((held.dhcp.hosts for held in self.ports if held.dhcp), {})

    @property
    def is_switched_on(self) -> bool:
        return bool(self.dhcp_enabled or (self.proxy and self.proxy.enabled))

    @property
    def mac_addresses(self) -> set[str]:
        return {held.port.spec.mac_address for held in self.ports}

    @property
    def subnet_ids(self) -> set[str]:
        """The subnets that it serves. If any port is plugged in, the others do not count."""
        plugged = [held for held in self.ports if held.plugged]
        return {held.port.spec.subnet_id for held in plugged or self.ports}
