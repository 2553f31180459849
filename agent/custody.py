"""Who answers for a network. Our plugin says; with a stock server, its DHCP ports show it."""

from collections.abc import Callable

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
        self._request_listing = request_listing

    def judge(self, view: View) -> Custody:
        snapshot = view.snapshot
        if snapshot.network.custody:
            return snapshot.network.custody
        others = self.ports_of_others(snapshot)
        ours = dhcp_device_id(self._host, snapshot.network.id)
        if not others or any(port.device_id == ours for port in snapshot.dhcp_ports):
            return Custody.OURS if view.hosted else Custody.NOBODY
        if not view.hosted:
            return Custody.PEER if self.ports_of_peers(snapshot) else Custody.DHCP_AGENTS
        if not view.listed:
            self._request_listing()
            raise MustWait("another agent holds its DHCP port, so the server is asked whose it is")
        return Custody.OURS

    def announce_ourselves(self) -> None:
        self._lsns.register_host()

    def has_recorded_lsn(self, network_id: str) -> bool:
        return self._lsns.recorded(network_id)[0] is not None

    def ports_of_others(self, snapshot: Snapshot) -> list[Port]:
        """The DHCP ports that other agents, of either kind, hold."""
        unclaimed = (RESERVED_DHCP_DEVICE, dhcp_device_id(self._host, snapshot.network.id))
        return [port for port in snapshot.dhcp_ports if port.device_id not in unclaimed]

    def ports_of_peers(self, snapshot: Snapshot) -> list[Port]:
        others = self.ports_of_others(snapshot)
        hosts = self._lsns.agent_hosts() if others else ()
        peers = {dhcp_device_id(host, snapshot.network.id) for host in hosts}
        return [port for port in others if port.device_id in peers]
