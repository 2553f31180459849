"""Making calls to an external IPAM store follow the commit or rollback of Neutron's transaction.

Neutron's IPAM rollback misses failures after the allocation. Neutron also releases a port's old
address before it knows that the new one is free. So we allocate at once and undo that on rollback,
and we defer releases until commit.
"""

import logging
from collections.abc import Callable, Iterable
from typing import Self

import sqlalchemy as sa
from sqlalchemy import orm

LOG = logging.getLogger(__name__)

Step = Callable[[], object]


class Journal:
    def __init__(self, session: orm.Session) -> None:
        self._committed = False
        #: Run in reverse on rollback.
        self.undo: list[Step] = []
        #: Run on commit. Keyed by subnet id and address; the address None removes the subnet.
        self.releases: dict[tuple[str, str | None], Step] = {}
        sa.event.listen(session, "after_commit", self._after_commit)
        sa.event.listen(session, "after_transaction_end", self._after_end)

    @classmethod
    def of(cls, session: orm.Session) -> Self:
        if cls not in session.info:
            session.info[cls] = cls(session)
        session.connection()  # A transaction that has not begun would never end.
        journal: Self = session.info[cls]
        return journal

    def _after_commit(self, session: orm.Session) -> None:
        self._committed = not session.in_nested_transaction()

    def _after_end(self, session: orm.Session, transaction: orm.SessionTransaction) -> None:
        if transaction.parent is None:
            steps = list(self.releases.values()) if self._committed else self.undo[::-1]
            self._committed, self.undo, self.releases = False, [], {}
            _run_all(steps)


def _run_all(steps: Iterable[Step]) -> None:
    for step in steps:
        try:
            step()
        except Exception:  # The request is already decided; this must not mask its outcome.
            LOG.exception("IPAM holds a stale record until the next neutron-nsx-manage ipam-sync")
