"""The Neutron DHCP port that gives an LSN its MAC, and holds an address for it."""

from collections.abc import Collection
from dataclasses import dataclass

from ...backend.contract import Backend
from ...backend.errors import RetryLater
from ...backend.optional import DhcpPortOwners, Recording, call
from ...model.messages.events import NetworkChanged, PortChanged, PortDeleted
from ...model.resources import RESERVED_DHCP_DEVICE, Port, Subnet
from ...model.snapshot import Snapshot
from ...rpc.errors import CallFailed, NeutronRefused, NeutronUnreachable
from ...rpc.neutron import NeutronClient, short_host
from ..cache.store import NetworkCache
from ..ownership.resolvers import Resolver


class DhcpPortRefused(RetryLater):
    """The network is ours, and neutron-server gives it no DHCP port."""


@dataclass(frozen=True)
class DhcpPorts:
    neutron: NeutronClient
    cache: NetworkCache
    resolver: Resolver
    backend: Backend

    def ensure(self, snapshot: Snapshot, subnet: Subnet, macs: Collection[str]) -> Port:
        """Our port on the subnet: the one we have, else a reserved one, else a new one.

        `macs` are the LSN's. A port with one of them is preferred, as the LSN then stays as it is.
        """
        ours = self._our_port(snapshot, subnet)
        if ours and ours.defect:
            raise DhcpPortRefused(f"DHCP port {ours.id} is unusable, since {ours.defect}")
        if ours and sum(port.device_id == ours.device_id for port in snapshot.dhcp_ports) > 1:
            # A create whose reply was lost has landed late. The server deletes only all of them.
            self.release(snapshot)
            ours = None
        # If two agents host the network, both use one port, since its LSN has one MAC.
        ports = (ours, *self.resolver.ports_of_peers(snapshot))
        if usable := [port for port in ports if port and port.addresses_on(subnet.id)]:
            return min(usable, key=lambda port: (port.mac_address not in macs, port.id))
        # First, so that no peer takes the port for a DHCP agent's.
        call(self.backend, DhcpPortOwners.register_agent)
        claimable = ours or _best_port(snapshot, subnet, RESERVED_DHCP_DEVICE, macs)
        port = self._obtain(snapshot, subnet, claimable)
        if port is None:
            self.cache.mark_stale(subnet.network_id)
            raise RetryLater("neutron-server gave it no DHCP port")
        self.cache.apply(PortChanged(port))
        return port

    def release(self, snapshot: Snapshot) -> None:
        network_id = snapshot.network.id
        if ours := self._our_port(snapshot, None):
            self.neutron.release_dhcp_port(network_id)
            for port in snapshot.dhcp_ports:
                if port.device_id == ours.device_id:
                    self.cache.apply(PortDeleted(port.id, network_id))

    def _our_port(self, snapshot: Snapshot, subnet: Subnet | None) -> Port | None:
        """Raises RetryLater if an agent with the same short host name holds our `device_id`."""
        host, network_id = self.neutron.host, snapshot.network.id
        device_id = self.neutron.dhcp_device_id(network_id)
        for port in snapshot.dhcp_ports:
            # An LSN agent may have claimed the port, or adopted it, under an earlier host name.
            if (
                port.device_id == device_id
                and port.host not in (host, port.claimed_by)
                and short_host(port.host) == short_host(host)
                and port.mac_address
                not in call(self.backend, Recording.report, network_id).mac_addresses
            ):
                raise RetryLater(
                    f"host: Neutron cuts hosts at the first dot, so DHCP port {port.id} of the "
                    f"agent on {port.host} passes for ours; choose another host, or delete the "
                    "port if that agent is gone"
                )
        return _best_port(snapshot, subnet, device_id)

    def _obtain(self, snapshot: Snapshot, subnet: Subnet, claimable: Port | None) -> Port | None:
        try:
            if claimable:
                return self.neutron.claim_dhcp_port(claimable, subnet)
            return self.neutron.create_dhcp_port(snapshot.network, subnet)
        except (NeutronUnreachable, CallFailed):
            self.cache.mark_stale(subnet.network_id)  # The port may exist all the same.
            raise
        except NeutronRefused as error:
            if error.kind.startswith("IpAddressGenerationFailure"):
                problem = f"{subnet.cidr} has no address left for a DHCP port"
                raise DhcpPortRefused(problem) from error
            self.cache.mark_stale(subnet.network_id)
            if error.kind != "NetworkNotFound":
                raise DhcpPortRefused(str(error)) from error
            # That is the server's answer to an agent which the network is not scheduled to.
            self.cache.apply(NetworkChanged(subnet.network_id), scheduled=False)
            raise


@dataclass
class DhcpPortRequest:
    """The `DhcpPortSource` of one pass. It remembers whether the back end asked, and in vain."""

    ports: DhcpPorts
    snapshot: Snapshot
    #: Without this, the answer is the port that a later pass will claim.
    may_claim: bool
    was_made: bool = False
    refusal: RetryLater | None = None

    def __call__(self, subnet: Subnet, macs: Collection[str]) -> Port | None:
        self.was_made = True
        if not self.may_claim:
            return _best_port(self.snapshot, subnet, macs=macs)
        try:
            return self.ports.ensure(self.snapshot, subnet, macs)
        except DhcpPortRefused as error:
            # Metadata needs no address, and an LSN that already gives leases can go on.
            self.refusal = error
            return None


def _best_port(
    snapshot: Snapshot,
    subnet: Subnet | None,
    device_id: str | None = None,
    macs: Collection[str] = (),
) -> Port | None:
    """Always the same of several: one that is on the subnet, and then one with these MACs."""

    def rank(port: Port) -> tuple[bool, bool, bool, str]:
        is_on_subnet = subnet and port.addresses_on(subnet.id)
        return bool(port.defect), not is_on_subnet, port.mac_address not in macs, port.id

    ports = (port for port in snapshot.dhcp_ports if device_id in (None, port.device_id))
    return min(ports, key=rank, default=None)
