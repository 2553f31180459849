"""Records of which back end serves each network, or may serve it."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from ..model.messages.fields import canonical_id
from ..model.resources import Subnet
from .database import Database
from .neutron.schema import table
from .statements import insert_if_absent
from .tables import network_backend

_columns = network_backend.c
_subnets = table("subnets", "id network_id cidr enable_dhcp ipv6_address_mode ipv6_ra_mode")


@dataclass(frozen=True)
class BackendRecord:
    #: Empty until the network first gets an LSN agent.
    backend: str = ""
    #: Whether an administrator has named its physical network, or has migrated it.
    is_provider: bool = False


class BackendRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, network_id: str) -> BackendRecord | None:
        query = sa.select(_columns.backend, _columns.is_provider).where(_is(network_id))
        row = self._database.run(lambda db: db.execute(query).first())
        return BackendRecord(*row) if row else None

    def put(self, network_id: str, **values: object) -> None:
        row = {
            "network_id": canonical_id(network_id),
            "backend": "",
            "is_provider": False,
            **values,
        }

        def insert_or_update(connection: sa.Connection) -> None:
            if not insert_if_absent(connection, network_backend, row):
                connection.execute(sa.update(network_backend).where(_is(network_id)).values(values))

        self._database.run(insert_or_update)

    def remove(self, network_id: str) -> None:
        self._database.run(lambda db: db.execute(sa.delete(network_backend).where(_is(network_id))))

    def network_ids(self, backend: str) -> list[str]:
        """With the provider networks that still wait for their first agent."""
        is_waiting = sa.and_(_columns.backend == "", _columns.is_provider)
        query = sa.select(_columns.network_id).where(
            sa.or_(_columns.backend == backend, is_waiting)
        )
        return self._database.run(lambda db: list(db.scalars(query)))

    def dhcp_subnets(self, network_ids: Collection[str]) -> list[Subnet]:
        """From Neutron's table. Its plugin would take seconds to build a thousand subnets."""
        query = sa.select(_subnets).where(_subnets.c.network_id.in_(network_ids))
        rows = self._database.run(lambda db: db.execute(query).mappings().all())
        subnets = (Subnet(**{**row, "network_id": canonical_id(row["network_id"])}) for row in rows)
        return [subnet for subnet in subnets if subnet.needs_dhcp]


def _is(network_id: str) -> sa.ColumnElement[bool]:
    return _columns.network_id == canonical_id(network_id)
