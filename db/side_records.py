"""Records of each network's side (DHCP agents or an LSN), and of any move between the two."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from ..model.messages.fields import canonical_id
from ..model.sides import Side
from .database import Database
from .statements import insert_if_absent, now
from .tables import network_side

_columns = network_side.c


@dataclass(frozen=True)
class SideRecord:
    """The defaults describe a network that has no row."""

    side: Side = Side.LEGACY
    step: str = ""
    legacy_hosts: tuple[str, ...] = ()
    is_held: bool = False


class SideRecords:
    """Network ids are accepted in either case, and returned in canonical form.

    Earlier releases stored some ids in upper case. Queries still find those rows: Neutron accepted
    such an id only if the database was case-insensitive.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, network_id: str) -> SideRecord:
        query = sa.select(network_side).where(_is(network_id))
        row = self._database.run(lambda db: db.execute(query).first())
        if row is None:
            return SideRecord()
        is_held = row.held_until > 0 and row.held_until > self._database.run(now)
        return SideRecord(Side(row.side), row.step, tuple(row.legacy_hosts), is_held)

    def sides(self, network_ids: Collection[str] | None = None) -> dict[str, Side]:
        """Sides by network id. Networks without a row are left out."""
        query = sa.select(_columns.network_id, _columns.side)
        if network_ids is not None:
            query = query.where(_columns.network_id.in_([canonical_id(i) for i in network_ids]))
        rows = self._database.run(lambda db: db.execute(query).all())
        return {canonical_id(network_id): Side(side) for network_id, side in rows}

    def add(self, network_id: str, side: Side) -> None:
        """Insert a row for the network, unless it already has one."""
        row: dict[str, object] = {"network_id": canonical_id(network_id), "side": side.value}
        row |= {"step": "", "legacy_hosts": [], "holder": "", "held_until": 0}
        self._database.run(lambda db: insert_if_absent(db, network_side, row))

    def give_to_lsn(self, network_id: str) -> None:
        """Put the network on the LSN side, unless a move is in progress."""
        self.add(network_id, Side.LSN)
        on_agents = _columns.side.in_([side.value for side in Side if side.is_on_agents])
        self._update(network_id, on_agents, side=Side.LSN.value)

    def add_legacy_host(self, network_id: str, host: str) -> None:
        self.add(network_id, Side.LEGACY)
        hosts = sorted({*self.get(network_id).legacy_hosts, host})
        self._update(network_id, sa.true(), legacy_hosts=hosts)

    def remove(self, network_id: str) -> None:
        statement = sa.delete(network_side).where(_is(network_id))
        self._database.run(lambda db: db.execute(statement))

    def hold(self, network_id: str, holder: str, seconds: int) -> bool:
        """Lock the network for `seconds` of the database's clock. False if it is locked."""
        self.add(network_id, Side.LEGACY)
        began = self._database.run(now)
        is_free = _columns.held_until <= began
        return self._update(network_id, is_free, holder=holder, held_until=began + seconds)

    def renew(self, network_id: str, holder: str, seconds: int) -> bool:
        return self.write(network_id, holder, held_until=self._database.run(now) + seconds)

    def write(self, network_id: str, holder: str, **values: object) -> bool:
        """Update the row. False if another holder has taken the lock, or the row is gone."""
        return self._update(network_id, _columns.holder == holder, **values)

    def _update(
        self, network_id: str, condition: sa.ColumnElement[bool], /, **values: object
    ) -> bool:
        statement = sa.update(network_side).where(_is(network_id), condition)
        return self._database.run(lambda db: db.execute(statement.values(values)).rowcount == 1)


def _is(network_id: str) -> sa.ColumnElement[bool]:
    return _columns.network_id == canonical_id(network_id)
