"""Records of the subnets whose prefix a member has chosen, for an IPAM driver that follows."""

from collections.abc import Collection

import sqlalchemy as sa

from ..model.messages.fields import canonical_id
from .database import Database
from .statements import insert_if_absent
from .tables import member_subnet

_columns = member_subnet.c


class MemberSubnetRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def on_networks(self, network_ids: Collection[str]) -> set[str]:
        query = sa.select(_columns.subnet_id).where(_columns.network_id.in_(list(network_ids)))
        return self._database.run(lambda db: set(db.scalars(query)))

    def add(self, network_id: str, subnet_id: str) -> None:
        row: dict[str, object] = {"network_id": canonical_id(network_id), "subnet_id": subnet_id}
        self._database.run(lambda db: insert_if_absent(db, member_subnet, row))

    def remove(self, network_id: str, subnet_id: str | None = None) -> None:
        """Without `subnet_id`, all of the network's."""
        delete = sa.delete(member_subnet).where(_columns.network_id == canonical_id(network_id))
        if subnet_id:
            delete = delete.where(_columns.subnet_id == canonical_id(subnet_id))
        self._database.run(lambda db: db.execute(delete))
