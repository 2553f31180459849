"""Provisioning blocks, written so that a ready report and a change of its port take turns.

Neutron's own functions first look whether a block exists. Under REPEATABLE READ they still see one
that a report has lifted meanwhile, and then add none.
"""

from collections.abc import Collection

import sqlalchemy as sa

from ...model.messages.fields import canonical_id
from ..database import Database
from ..statements import insert_if_absent
from .schema import ports

blocks = sa.Table(
    "provisioningblocks",
    sa.MetaData(),
    sa.Column("standard_attr_id", sa.BigInteger),
    sa.Column("entity", sa.String),
)
_port, _block = ports.c, blocks.c


class NeutronBlocks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def lock(self, port_ids: Collection[str]) -> dict[str, int]:
        """Keep the ports as they are until the transaction ends. Returns their blocks' keys."""
        query = sa.select(_port.id, _port.standard_attr_id).where(_port.id.in_(list(port_ids)))
        query = query.order_by(_port.id).with_for_update()
        return self._database.run(lambda db: {row[0]: row[1] for row in db.execute(query)})

    def add(self, keys: Collection[int], entity: str) -> None:
        def write(db: sa.Connection) -> None:
            for key in keys:
                row: dict[str, object] = {"standard_attr_id": key, "entity": entity}
                # Galera's locks end at the node. Only a written row conflicts with a report.
                if not insert_if_absent(db, blocks, row):
                    db.execute(_deletion([key], [entity]))
                    insert_if_absent(db, blocks, row)

        self._database.run(write)

    def remove(self, keys: Collection[int], entities: Collection[str]) -> bool:
        """Whether there was any."""
        return self._database.run(lambda db: db.execute(_deletion(keys, entities)).rowcount > 0)

    def ports_blocked_by(self, entity: str) -> dict[str, list[str]]:
        """Their ids, by network id."""
        query = sa.select(_port.network_id, _port.id).where(
            _block.standard_attr_id == _port.standard_attr_id, _block.entity == entity
        )
        by_network: dict[str, list[str]] = {}
        for network_id, port_id in self._database.run(lambda db: db.execute(query).all()):
            by_network.setdefault(canonical_id(network_id), []).append(port_id)
        return by_network


def _deletion(keys: Collection[int], entities: Collection[str]) -> sa.Delete:
    return sa.delete(blocks).where(
        _block.standard_attr_id.in_(list(keys)), _block.entity.in_(list(entities))
    )
