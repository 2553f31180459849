"""The Neutron port that gives an LSN its MAC, and holds an address for it."""

from ..model.events import NetworkChanged, PortChanged, PortDeleted
from ..model.resources import RESERVED_DHCP_DEVICE, Port, Snapshot, Subnet
from ..rpc.errors import CallFailed, NeutronRefused, NeutronUnreachable
from ..rpc.neutron import NeutronClient, short_host
from .custody import Custodian
from .pictures import Pictures
from .status import MustWait
from .tracker import Tracker


class NoAddressLeft(MustWait):
    pass


class DhcpPorts:
    def __init__(
        self, neutron: NeutronClient, pictures: Pictures, tracker: Tracker, custodian: Custodian
    ) -> None:
        self._custodian = custodian
        self._neutron = neutron
        self._pictures = pictures
        self._tracker = tracker

    def ensure(self, snapshot: Snapshot, subnet: Subnet) -> Port:
        """Our port on the subnet: the one we have, else a reserved one, else a new one."""
        ours = self._our_port(snapshot, subnet)
        # A stock server may give a network to two of us. Its LSN has one MAC, so both use one port.
        peers = [] if snapshot.network.custody else self._custodian.ports_of_peers(snapshot)
        if usable := [port for port in (ours, *peers) if port and port.addresses_on(subnet.id)]:
            return min(usable, key=lambda port: port.id)
        self._custodian.announce_ourselves()
        claimable = ours or dhcp_port(snapshot, subnet, RESERVED_DHCP_DEVICE)
        port = self._obtain(snapshot, subnet, claimable)
        if port is None:
            self._pictures.doubt(subnet.network_id)
            raise MustWait("neutron-server gave it no DHCP port")
        self._tracker.apply(PortChanged(port))
        return port

    def release(self, snapshot: Snapshot) -> None:
        network_id = snapshot.network.id
        if ours := self._our_port(snapshot, None):
            self._neutron.release_dhcp_port(network_id)
            self._tracker.apply(PortDeleted(ours.id, network_id))

    def _our_port(self, snapshot: Snapshot, subnet: Subnet | None) -> Port | None:
        """Raises MustWait if the port that has our `device_id` is a namesake's."""
        host, network_id = self._neutron.host, snapshot.network.id
        device_id = self._neutron.dhcp_device_id(network_id)
        for port in snapshot.dhcp_ports:
            # Under another name, an LSN agent may have claimed it, or adopted it for the LSN.
            if (
                port.device_id == device_id
                and port.host not in (host, port.claimed_by)
                and short_host(port.host) == short_host(host)
                and not self._custodian.is_lsn_port(port)
            ):
                raise MustWait(
                    f"host: Neutron cuts hosts at the first dot, so DHCP port {port.id} of the "
                    f"agent on {port.host} passes for ours; choose another host, or delete the "
                    "port if that agent is gone"
                )
        return dhcp_port(snapshot, subnet, device_id)

    def _obtain(self, snapshot: Snapshot, subnet: Subnet, claimable: Port | None) -> Port | None:
        try:
            if claimable:
                return self._neutron.claim_dhcp_port(claimable, subnet)
            return self._neutron.create_dhcp_port(snapshot.network, subnet)
        except (NeutronUnreachable, CallFailed):
            self._pictures.doubt(subnet.network_id)  # The port may exist all the same.
            raise
        except NeutronRefused as error:
            if error.kind.startswith("IpAddressGenerationFailure"):
                raise NoAddressLeft(f"{subnet.cidr} has no address left for a DHCP port") from error
            if error.kind == "NetworkNotFound":  # Its answer to an agent that is not the host.
                self._tracker.apply(NetworkChanged(subnet.network_id), hosted=False)
            self._pictures.doubt(subnet.network_id)
            raise


def dhcp_port(
    snapshot: Snapshot, subnet: Subnet | None, device_id: str | None = None
) -> Port | None:
    """Of several, always the same; and one that is already on the subnet, if any is."""
    ports = (port for port in snapshot.dhcp_ports if device_id in (None, port.device_id))
    return min(
        ports, key=lambda p: (not (subnet and p.addresses_on(subnet.id)), p.id), default=None
    )
