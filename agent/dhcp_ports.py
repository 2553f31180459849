"""The Neutron port that gives an LSN its MAC, and holds an address for it."""

from ..model.events import NetworkRemoved, PortChanged, PortDeleted
from ..model.resources import DHCP_OWNER, RESERVED_DHCP_DEVICE, Port, Snapshot, Subnet
from ..rpc.errors import NeutronRefused, NeutronUnreachable
from ..rpc.neutron import NeutronClient
from .pictures import Pictures
from .status import MustWait
from .tracker import Tracker


class NoAddressLeft(MustWait):
    pass


class DhcpPorts:
    def __init__(self, neutron: NeutronClient, pictures: Pictures, tracker: Tracker) -> None:
        self._neutron = neutron
        self._pictures = pictures
        self._tracker = tracker

    def ensure(self, snapshot: Snapshot, subnet: Subnet) -> Port:
        """Our port on the subnet: the one we have, else a reserved one, else a new one."""
        ours = _dhcp_port(snapshot, self._neutron.dhcp_device_id(subnet.network_id), subnet)
        if ours and ours.addresses_on(subnet.id):
            return ours
        claimable = ours or _dhcp_port(snapshot, RESERVED_DHCP_DEVICE, subnet)
        port = self._obtain(snapshot, subnet, claimable)
        if port is None:
            self._pictures.doubt(subnet.network_id)
            raise MustWait("neutron-server gave it no DHCP port")
        self._tracker.apply(PortChanged(port))
        return port

    def has_passed_to_another(self, snapshot: Snapshot) -> bool:
        """Whether the network's DHCP ports are all other agents'."""
        devices = {p.device_id for p in snapshot.ports.values() if p.device_owner == DHCP_OWNER}
        unclaimed = {RESERVED_DHCP_DEVICE, self._neutron.dhcp_device_id(snapshot.network.id)}
        return bool(devices) and not devices & unclaimed

    def release(self, snapshot: Snapshot) -> None:
        network_id = snapshot.network.id
        if ours := _dhcp_port(snapshot, self._neutron.dhcp_device_id(network_id)):
            self._neutron.release_dhcp_port(network_id)
            self._tracker.apply(PortDeleted(ours.id, network_id))

    def _obtain(self, snapshot: Snapshot, subnet: Subnet, claimable: Port | None) -> Port | None:
        try:
            if claimable:
                return self._neutron.claim_dhcp_port(claimable, subnet)
            return self._neutron.create_dhcp_port(snapshot.network, subnet)
        except NeutronUnreachable:
            self._pictures.doubt(subnet.network_id)  # The port may exist all the same.
            raise
        except NeutronRefused as error:
            if error.kind.startswith("IpAddressGenerationFailure"):
                raise NoAddressLeft(f"{subnet.cidr} has no address left for a DHCP port") from error
            if error.kind == "NetworkNotFound":  # Its answer to an agent that is not the host.
                self._tracker.apply(NetworkRemoved(subnet.network_id), hosted=False)
            self._pictures.doubt(subnet.network_id)
            raise


def _dhcp_port(snapshot: Snapshot, device_id: str, subnet: Subnet | None = None) -> Port | None:
    """Of several, always the same; and one that is already on the subnet, if any is."""
    ports = (
        port
        for port in snapshot.ports.values()
        if port.device_id == device_id and port.device_owner == DHCP_OWNER
    )
    return min(
        ports, key=lambda p: (not (subnet and p.addresses_on(subnet.id)), p.id), default=None
    )
