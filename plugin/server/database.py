"""neutron-server's database, as our `Database`."""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar

import sqlalchemy as sa
from neutron_lib import context as neutron_context
from neutron_lib.db import api as db_api
from oslo_config import cfg

from ...db.database import EngineDatabase

T = TypeVar("T")


class RequestDatabase:
    """Joins the transaction of an API request. Neutron retries the whole request on a conflict."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def run(self, work: Callable[[sa.Connection], T]) -> T:
        with db_api.CONTEXT_WRITER.using(self._context) as session:
            session.flush()  # Plain SQL sees none of the ORM's pending changes.
            return work(session.connection())


class ReadingDatabase:
    """Joins a request's reader. Whatever is written here is rolled back."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def run(self, work: Callable[[sa.Connection], T]) -> T:
        with db_api.CONTEXT_READER.using(self._context) as session:
            return work(session.connection())


def is_reading(context: Any) -> bool:
    """Whether the request is inside a reader. oslo.db shows that only by refusing a writer."""
    try:
        with db_api.CONTEXT_WRITER.using(context):
            return False
    except TypeError:
        return True


class SeparateDatabase:
    """A transaction of its own for each piece of work, which sees only what is committed."""

    def run(self, work: Callable[[sa.Connection], T]) -> T:
        return RequestDatabase(neutron_context.get_admin_context()).run(work)


def own_pool() -> EngineDatabase:
    """As `SeparateDatabase`, for use while the request holds a connection.

    If each thread held one of Neutron's connections and waited for a second, none would get it.
    """
    return _engine(os.getpid())


@functools.cache
def _engine(process_id: int) -> EngineDatabase:
    """A pool must not cross a fork."""
    return EngineDatabase(cfg.CONF.database.connection, cfg.CONF.database)
