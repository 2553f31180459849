"""Who answers for a network. Our plugin says; with a stock server, its DHCP ports show it."""

from collections.abc import Callable, Collection

from ..db.database import DatabaseUnreachable
from ..model.resources import RESERVED_DHCP_DEVICE, Port, Snapshot
from ..model.sides import Custody
from ..nsx.persistent import PersistentLsnManager
from ..rpc.neutron import dhcp_device_id
from .pictures import View
from .status import MustWait


class Custodian:
    def __init__(
        self, host: str, lsns: PersistentLsnManager, request_listing: Callable[[], None]
    ) -> None:
        self._host = host
        self._lsns = lsns
        self.request_listing = request_listing

    def judge(self, view: View) -> Custody:
        snapshot = view.snapshot
        if snapshot.network.custody:
            return snapshot.network.custody
        if self.is_ours(view):
            return Custody.OURS
        if view.hosted:
            self.request_listing()
            raise MustWait("another agent holds its DHCP port, so the server is asked whose it is")
        if not self._is_held_by_others_alone(snapshot):
            return Custody.NOBODY
        if self.ports_of_peers(snapshot):
            return Custody.PEER
        is_held = any(map(is_held_by_an_agent, self.ports_of_others(snapshot)))
        return Custody.DHCP_AGENTS if is_held else Custody.NOBODY

    def is_ours(self, view: View) -> bool:
        """Whether `judge` says so. This needs no database."""
        snapshot = view.snapshot
        if snapshot.network.custody:
            return snapshot.network.custody is Custody.OURS
        return view.hosted and (view.listed or not self._is_held_by_others_alone(snapshot))

    def announce_ourselves(self) -> None:
        self._lsns.register_host()

    def may_have_peers(self) -> bool:
        try:
            return bool(self._lsns.agent_hosts() - {self._host})
        except DatabaseUnreachable:
            return True

    def has_recorded_lsn(self, network_id: str) -> bool:
        return self._lsns.recorded(network_id)[0] is not None

    def is_lsn_port(self, port: Port) -> bool:
        """Whether the network's LSN has this DHCP port's MAC."""
        _, recorded = self._lsns.recorded(port.network_id)
        return any(held.spec.mac_address == port.mac_address for held in recorded)

    def ports_of_others(self, snapshot: Snapshot) -> list[Port]:
        """The DHCP ports that other agents, of either kind, hold."""
        unclaimed = (RESERVED_DHCP_DEVICE, dhcp_device_id(self._host, snapshot.network.id))
        return [port for port in snapshot.dhcp_ports if port.device_id not in unclaimed]

    def ports_of_peers(self, snapshot: Snapshot) -> list[Port]:
        if not self.ports_of_others(snapshot):
            return []
        by_host = ports_of_lsn_agents(snapshot, self._lsns.agent_hosts())
        return [port for host, port in by_host.items() if host != self._host]

    def _is_held_by_others_alone(self, snapshot: Snapshot) -> bool:
        ours = dhcp_device_id(self._host, snapshot.network.id)
        has_ours = any(port.device_id == ours for port in snapshot.dhcp_ports)
        return not has_ours and bool(self.ports_of_others(snapshot))


def ports_of_lsn_agents(snapshot: Snapshot, registered_hosts: Collection[str]) -> dict[str, Port]:
    """By host. Either sign is enough, since to mistake a peer for a DHCP agent deletes an LSN."""
    return {
        host: port
        for port in sorted(snapshot.dhcp_ports, key=lambda port: port.id)
        for host in (port.claimed_by, *registered_hosts)
        if host and port.device_id == dhcp_device_id(host, snapshot.network.id)
    }


def is_held_by_an_agent(port: Port) -> bool:
    """Not reserved, and not left by a plugin that had no agents."""
    return port.device_id.startswith("dhcp")
