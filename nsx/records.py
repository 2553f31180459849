"""The rows that map networks and subnets to LSNs and LSN ports."""

from collections.abc import Iterable

import sqlalchemy as sa

from ..db.database import Database
from ..db.statements import insert_if_absent
from ..db.tables import lsn, lsn_agent, lsn_port
from ..model.lsn import LsnPort, PortSpec


class LsnRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def network_ids(self) -> set[str]:
        return self._database.run(lambda db: set(db.scalars(sa.select(lsn.c.net_id))))

    def lsn_id(self, network_id: str) -> str | None:
        query = sa.select(lsn.c.lsn_id).where(lsn.c.net_id == network_id)
        found: str | None = self._database.run(lambda db: db.scalar(query))
        return found

    def add_lsn(self, network_id: str, lsn_id: str) -> str:
        """Record the LSN unless the network already has one. Returns the recorded LSN's id."""
        row: dict[str, object] = {"lsn_id": lsn_id, "net_id": network_id}
        if self._database.run(lambda db: insert_if_absent(db, lsn, row)):
            return lsn_id
        return self.lsn_id(network_id) or lsn_id

    def remove_lsn(self, network_id: str, only_lsn_id: str | None = None) -> None:
        statement = sa.delete(lsn).where(lsn.c.net_id == network_id)
        if only_lsn_id:
            statement = statement.where(lsn.c.lsn_id == only_lsn_id)
        self._database.run(lambda db: db.execute(statement))

    def agent_hosts(self) -> set[str]:
        return self._database.run(lambda db: set(db.scalars(sa.select(lsn_agent.c.host))))

    def add_agent(self, host: str) -> None:
        self._database.run(lambda db: insert_if_absent(db, lsn_agent, {"host": host}))

    def ports(self, lsn_id: str) -> list[LsnPort]:
        query = sa.select(lsn_port).where(lsn_port.c.lsn_id == lsn_id)
        return [
            LsnPort(row.lsn_port_id, row.lsn_id, PortSpec(row.sub_id, row.cidr, row.mac_addr))
            for row in self._database.run(lambda db: db.execute(query).all())
        ]

    def add_ports(self, ports: Iterable[LsnPort]) -> None:
        for port in ports:
            self._add_port(port)

    def remove_ports(self, ports: Iterable[LsnPort]) -> None:
        if ids := [port.id for port in ports]:
            statement = sa.delete(lsn_port).where(lsn_port.c.lsn_port_id.in_(ids))
            self._database.run(lambda db: db.execute(statement))

    def _add_port(self, port: LsnPort) -> None:
        row: dict[str, object] = {
            "lsn_port_id": port.id,
            "lsn_id": port.lsn_id,
            "sub_id": port.spec.subnet_id,
            "mac_addr": port.spec.mac_address,
            "cidr": port.spec.cidr,
        }
        parent = sa.select(lsn.c.lsn_id).where(lsn.c.lsn_id == port.lsn_id)
        # Skip the port until its LSN has a row: only that row links the port to a network.
        self._database.run(lambda db: db.scalar(parent) and insert_if_absent(db, lsn_port, row))
