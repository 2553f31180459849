"""Which ports can send from another project's address, and so get that guest's metadata. No I/O."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import netaddr

from ..resources import DHCP_OWNER, RESERVED_DHCP_DEVICE

#: Neutron's firewalls filter nothing that a port with such an owner sends.
_TRUSTED_PREFIX = "network:"
TRUSTED_OWNER = f"a device_owner that begins with {_TRUSTED_PREFIX}"
#: A spare DHCP port may have either.
_DHCP_OWNERS = DHCP_OWNER, "network:distributed"
_DHCP_DEVICES = "dhcp", RESERVED_DHCP_DEVICE
#: Such a port only reserves an address, for machines of the load balancer's own project.
_VIRTUAL_ADDRESS_OWNER = "Octavia"


class AddressPair(NamedTuple):
    #: An address or a prefix.
    ip_address: str
    mac_address: str


@dataclass(frozen=True, slots=True)
class Sender:
    """A port, with all that decides from which addresses it can send."""

    id: str
    project_id: str
    mac_address: str
    device_id: str
    device_owner: str
    #: That of its binding, if any.
    host: str
    addresses: frozenset[str]
    pairs: frozenset[AddressPair]
    has_port_security: bool
    #: Whether its `device_id` is a router's, and whether that router has attached it.
    names_a_router: bool = False
    is_attached: bool = False

    @property
    def is_trusted(self) -> bool:
        return self.device_owner.startswith(_TRUSTED_PREFIX)


@dataclass(frozen=True)
class SharedLink:
    """A network that several projects use."""

    cidrs: Collection[str]
    senders: Collection[Sender]
    #: The hosts of DHCP agents of both kinds.
    dhcp_hosts: Collection[str]
    #: If new ports have none, no single port gains anything by lacking it.
    has_port_security: bool
    #: Whether a pair for a load balancer's address is harmless, as it is if no member asks for it.
    spares_load_balancers: bool = False

    def openings(self, sender: Sender) -> set[str]:
        """What lets the port pose as another project's guest. None names what another holds."""
        return set() if self._is_neutrons(sender) else set(self._openings(sender))

    def _openings(self, sender: Sender) -> Iterator[str]:
        if sender.is_trusted:
            yield TRUSTED_OWNER
        elif self.has_port_security and not sender.has_port_security:
            yield "port security off"
        for pair in sender.pairs:
            if self._covers_anothers(pair.ip_address, sender.project_id):
                yield f"an address pair for {pair.ip_address}, which its project does not hold"
            if self._projects_by_mac.get(pair.mac_address, sender.project_id) != sender.project_id:
                yield f"an address pair for {pair.mac_address}, which its project does not hold"

    def _is_neutrons(self, sender: Sender) -> bool:
        """A member can give an instance's port any owner and device, but cannot choose its host."""
        if not (sender.is_trusted and sender.project_id):
            return sender.is_trusted
        if sender.names_a_router:
            return sender.is_attached or not sender.host
        is_dhcp = sender.device_owner in _DHCP_OWNERS and sender.device_id.startswith(_DHCP_DEVICES)
        return is_dhcp and (not sender.host or sender.host in self.dhcp_hosts)

    def _covers_anothers(self, prefix: str, project_id: str) -> bool:
        """A free address counts, since any project may get it next."""
        covered = self._ipv4_subnets & netaddr.IPSet([netaddr.IPNetwork(prefix).cidr])
        held = self._addresses[project_id] | self._addresses[None] if covered else set()
        return covered.size > len(held) or any(str(address) not in held for address in covered)

    @functools.cached_property
    def _ipv4_subnets(self) -> netaddr.IPSet:
        return netaddr.IPSet(cidr for cidr in self.cidrs if ":" not in cidr)

    @functools.cached_property
    def _addresses(self) -> Mapping[str | None, set[str]]:
        """By project. Those of spared load balancers are under None."""
        by_project: dict[str | None, set[str]] = defaultdict(set)
        for sender in self.senders:
            is_spared = self.spares_load_balancers and sender.device_owner == _VIRTUAL_ADDRESS_OWNER
            by_project[None if is_spared else sender.project_id] |= sender.addresses
        return by_project

    @functools.cached_property
    def _projects_by_mac(self) -> Mapping[str, str]:
        return {sender.mac_address: sender.project_id for sender in self.senders}
