"""One network with its subnets and ports, at one moment."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .port_index import PortIndex
from .resources import Network, Port, Subnet


class KnownPorts(NamedTuple):
    """A network's ports as our plugin has sent them. It does not send them again unchanged."""

    digest: str
    ports: Mapping[str, Port]


@dataclass(frozen=True)
class Snapshot:
    """Subnets and ports are keyed by id. Nothing in a snapshot ever changes."""

    network: Network
    subnets: Mapping[str, Subnet] = field(default_factory=dict)
    ports: Mapping[str, Port] = field(default_factory=dict)
    #: The index of an earlier snapshot, so that only the ports that differ are indexed again.
    earlier: PortIndex = field(default_factory=PortIndex, compare=False, repr=False)
    #: A stock server's listing omits a port whose `network_id` its creator gave in upper case.
    may_lack_ports: bool = field(default=False, compare=False)
    #: That of its ports, if it has just been read through our plugin.
    digest: str = field(default="", compare=False)

    @functools.cached_property
    def index(self) -> PortIndex:
        return self.earlier.updated(self.ports, self.network.project_id)

    @property
    def dhcp_ports(self) -> list[Port]:
        return [port for port in self.index.service_ports.values() if port.is_dhcp]

    @property
    def malformed_port_ids(self) -> set[str]:
        return {port.id for port in self.index.suspects.values() if port.defect}

    @property
    def is_on_ovn(self) -> bool:
        """OVN gives each network a port for its metadata, unless that service is off."""
        return any(port.is_ovn_metadata for port in self.index.service_ports.values())

    def subnet_ids_in_use(self) -> set[str]:
        """Including those that only ports name: a routed network's reply omits segmentless ones."""
        return {*self.subnets, *self.index.holders}

    def guest_addresses(self) -> list[str]:
        """What the guard on deletions counts."""
        guests = (port for port in self.ports.values() if port.is_guest)
        return [fixed.ip_address for port in guests for fixed in port.fixed_ips]

    def has_guest(self, address: str, port_id: str) -> bool:
        """Whether Neutron still has the port, or has given its address to another."""
        holders = self.index.holders
        return port_id in self.ports or any(address in holders[key] for key in holders)

    def has_clash(self) -> bool:
        """Whether two ports share an address or a MAC, which Neutron never allows."""
        return self.index.has_clash
