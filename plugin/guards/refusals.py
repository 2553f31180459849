"""Declining a request from inside a mechanism driver, without calling it a fault of the server.

ML2 logs whatever a driver raises as a failure, with a traceback. Callbacks may refuse quietly, but
there is no PRECOMMIT event for a new or changed subnet, and that of a port in a bulk request lacks
most of its fields. So we fail the request's transaction, as Neutron does for `If-Match`.
"""

import contextlib
import functools
import logging
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from ..exceptions import Refusal

LOG = logging.getLogger(__name__)


@contextlib.contextmanager
def logged() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        LOG.info("Refused: %s", refusal)
        raise


@contextlib.contextmanager
def at_commit(context: Any) -> Iterator[None]:
    """A `Refusal` from the block is raised when `context` commits, and rolls the request back.

    Use it only where ML2 announces nothing between its drivers' precommit and the commit.
    """
    try:
        with logged():
            yield
    except Refusal as refusal:
        sa.event.listen(context.session, "before_commit", functools.partial(_veto, refusal))


def _veto(refusal: Any, session: object) -> None:
    raise refusal
