"""Labels: what helps a person to recognise a record, and plays no part in allocation.

Tenants choose most of these texts freely. None always means "unknown": keep what the store has.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from ..model.resources import FloatingIp, Network, Port, Subnet, Vlan

_FLOATING_IP_OWNER = "network:floatingip"


@dataclass(frozen=True, slots=True)
class SubnetLabels:
    name: str | None = None
    network_name: str | None = None
    #: A network with several segments may have several.
    vlans: tuple[Vlan, ...] | None = None

    @classmethod
    def of(cls, subnet: Subnet, network: Network) -> Self:
        return cls(subnet.name, network.name, subnet.vlans if subnet.segment_id else network.vlans)


@dataclass(frozen=True, slots=True)
class AddressLabels:
    #: The labels are for this port alone. The address may be another's by now.
    port_id: str
    name: str | None = None
    mac_address: str | None = None
    #: With its domain.
    dns_name: str | None = None
    floating_ip: FloatingIp | None = None

    @classmethod
    def of(cls, port: Port, network: Network, floating_ip: FloatingIp | None = None) -> Self:
        # A tenant may give a port any device, so a floating IP is found by its address as well.
        device = port.device_owner, port.device_id
        is_its_own = floating_ip and device == (_FLOATING_IP_OWNER, floating_ip.id)
        dns_name = _dns_name(port, network)
        return cls(
            port.id, port.name, port.mac_address, dns_name, floating_ip if is_its_own else None
        )


def labels_by_address(
    holders: Mapping[str, Port],
    addresses: Iterable[str],
    network: Network,
    floating_ips: Iterable[FloatingIp] = (),
) -> dict[str, AddressLabels]:
    """The labels of those `addresses` that a well-formed port holds."""
    floating = {each.ip_address: each for each in floating_ips}
    return {
        address: AddressLabels.of(port, network, floating.get(address))
        for address in addresses
        if (port := holders.get(address)) and not port.defect
    }


def _dns_name(port: Port, network: Network) -> str | None:
    if port.name is None:
        return None
    if not port.dns_name or port.dns_name.endswith("."):
        return port.dns_name
    # Neutron fills in a keyword such as <project_name> only in the assignment.
    domains = port.dns_domain, network.dns_domain, port.assigned_domain
    domain = next((each for each in domains if each and "<" not in each), None)
    return domain and f"{port.dns_name}.{domain}"
