"""Transactions that translate database errors to IPAM errors."""

from collections.abc import Callable
from typing import TypeVar

import sqlalchemy as sa

from ...db.database import Database, DatabaseError, DatabaseUnreachable
from ..errors import IPAMRefused, IPAMUnreachable

T = TypeVar("T")


def transact(database: Database, work: Callable[[sa.Connection], T]) -> T:
    try:
        return database.run(work)
    except DatabaseUnreachable as error:
        raise IPAMUnreachable(f"the IPAM database does not answer: {error}") from error
    except DatabaseError as error:
        raise IPAMRefused(f"the IPAM database refuses: {error}") from error
