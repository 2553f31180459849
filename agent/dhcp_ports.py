"""The Neutron port that gives an LSN its MAC, and holds an address for it."""

from collections.abc import Collection

from ..model.events import NetworkChanged, PortChanged, PortDeleted
from ..model.resources import RESERVED_DHCP_DEVICE, Port, Snapshot, Subnet
from ..rpc.errors import CallFailed, NeutronRefused, NeutronUnreachable
from ..rpc.neutron import NeutronClient, short_host
from .custody import Custodian
from .pictures import Pictures
from .status import MustWait
from .tracker import Tracker


class DhcpPortRefused(MustWait):
    """The network is ours, and neutron-server gives it no DHCP port."""


class DhcpPorts:
    def __init__(
        self, neutron: NeutronClient, pictures: Pictures, tracker: Tracker, custodian: Custodian
    ) -> None:
        self._custodian = custodian
        self._neutron = neutron
        self._pictures = pictures
        self._tracker = tracker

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
        # A stock server may give a network to two of us. Its LSN has one MAC, so both use one port.
        peers = [] if snapshot.network.custody else self._custodian.ports_of_peers(snapshot)
        if usable := [port for port in (ours, *peers) if port and port.addresses_on(subnet.id)]:
            return min(usable, key=lambda port: (port.mac_address not in macs, port.id))
        self._custodian.announce_ourselves()
        claimable = ours or dhcp_port(snapshot, subnet, RESERVED_DHCP_DEVICE, macs)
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
            for port in snapshot.dhcp_ports:
                if port.device_id == ours.device_id:
                    self._tracker.apply(PortDeleted(port.id, network_id))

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
                problem = f"{subnet.cidr} has no address left for a DHCP port"
                raise DhcpPortRefused(problem) from error
            self._pictures.doubt(subnet.network_id)
            if error.kind != "NetworkNotFound":  # Its answer to an agent that is not the host.
                raise DhcpPortRefused(str(error)) from error
            self._tracker.apply(NetworkChanged(subnet.network_id), hosted=False)
            raise


def dhcp_port(
    snapshot: Snapshot,
    subnet: Subnet | None,
    device_id: str | None = None,
    macs: Collection[str] = (),
) -> Port | None:
    """Of several, always the same: one that is on the subnet, and then one with these MACs."""

    def rank(port: Port) -> tuple[bool, bool, bool, str]:
        is_on_subnet = subnet and port.addresses_on(subnet.id)
        return bool(port.defect), not is_on_subnet, port.mac_address not in macs, port.id

    ports = (port for port in snapshot.dhcp_ports if device_id in (None, port.device_id))
    return min(ports, key=rank, default=None)
