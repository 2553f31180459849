"""An LsnManager that remembers ids, so that look-ups spare NSX."""

import contextlib

from ..db.database import DatabaseUnreachable
from ..model.lsn import LsnPort, PortSpec
from .client import NsxClient
from .manager import LsnManager, first_match
from .records import LsnRecords
from .settings import Placement


class PersistentLsnManager(LsnManager):
    """Look-ups answer from the tables; with `sync_on_missing_data`, a miss then asks NSX.

    Creating and deleting always look at NSX, so a lost row neither doubles nor leaks an LSN.
    Existing LSNs can still be found and changed while the database is down.
    """

    def __init__(
        self,
        client: NsxClient,
        placement: Placement,
        records: LsnRecords,
        *,
        sync_on_missing_data: bool = False,
        host: str | None = None,
    ) -> None:
        super().__init__(client, placement)
        self.records = records
        self._host = host
        self._sync_on_missing_data = sync_on_missing_data
        #: Networks for which `create_lsn` has failed, perhaps between NSX and the row.
        self._half_made: set[str] = set()

    def network_ids(self) -> set[str]:
        """The networks that are recorded as having an LSN."""
        return self.records.network_ids()

    def recorded(self, network_id: str) -> tuple[str | None, list[LsnPort]]:
        """The network's LSN and its ports, from the tables alone."""
        lsn_id = self.records.lsn_id(network_id)
        return lsn_id, self.records.ports(lsn_id) if lsn_id else []

    def register_host(self) -> None:
        """Record our host, so that peers do not take our DHCP ports for a DHCP agent's."""
        if self._host and self._host not in self.agent_hosts():
            self.records.add_agent(self._host)

    def agent_hosts(self) -> set[str]:
        """The hosts of all LSN agents that have used this database."""
        return self.records.agent_hosts()

    def find_lsn(self, network_id: str) -> str | None:
        try:
            lsn_id = self.records.lsn_id(network_id)
        except DatabaseUnreachable:
            # If a half-made LSN were found, nobody would go on to record it.
            return None if network_id in self._half_made else super().find_lsn(network_id)
        if lsn_id is None and self._sync_on_missing_data:
            lsn_id = super().find_lsn(network_id)
            if lsn_id is not None:
                lsn_id = self._record(network_id, lsn_id)
                self.list_ports(lsn_id)
        return lsn_id

    def create_lsn(self, network_id: str) -> str:
        """The row decides between two agents that each made one: both get the same answer."""
        self._half_made.add(network_id)
        lsn_id = self._create_and_record(network_id)
        self._half_made.discard(network_id)
        return lsn_id

    def delete_lsn(self, network_id: str) -> bool:
        self._half_made.discard(network_id)
        existed = super().delete_lsn(network_id)
        self.records.remove_lsn(network_id)
        return existed

    def list_ports(self, lsn_id: str) -> list[LsnPort]:
        """Asks NSX, and brings the rows into line with its answer."""
        ports = super().list_ports(lsn_id)
        with contextlib.suppress(DatabaseUnreachable):  # The next listing catches up.
            recorded = set(self.records.ports(lsn_id))
            self.records.remove_ports(recorded.difference(ports))
            self.records.add_ports(set(ports) - recorded)
        return ports

    def find_port(
        self, lsn_id: str, *, subnet_id: str | None = None, mac_address: str | None = None
    ) -> LsnPort | None:
        port = first_match(self.records.ports(lsn_id), subnet_id, mac_address)
        if port is None and self._sync_on_missing_data:
            return super().find_port(lsn_id, subnet_id=subnet_id, mac_address=mac_address)
        return port

    def create_port(self, lsn_id: str, spec: PortSpec) -> LsnPort:
        port = super().create_port(lsn_id, spec)
        self.records.add_ports([port])
        return port

    def delete_port(self, network_id: str, port: LsnPort) -> None:
        super().delete_port(network_id, port)
        self.records.remove_ports([port])

    def _create_and_record(self, network_id: str) -> str:
        lsn_id = super().create_lsn(network_id)
        recorded = self._record(network_id, lsn_id)
        if recorded == lsn_id:
            return recorded
        if recorded in self.lsn_ids(network_id):
            self.delete_double(lsn_id)
            return recorded
        self.records.remove_lsn(network_id, recorded)  # NSX has lost that one.
        return self._record(network_id, lsn_id)

    def _record(self, network_id: str, lsn_id: str) -> str:
        self.register_host()  # First, so that whoever sees the row sees the host.
        return self.records.add_lsn(network_id, lsn_id)
