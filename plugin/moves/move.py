"""The right to move one network, and the record of how far the move has come."""

import contextlib
import logging
import threading
import uuid
from collections.abc import Iterator

from ...db.side_records import SideRecords
from ..exceptions import LsnConflict

LOG = logging.getLogger(__name__)

#: After a crash, this long passes before someone else may finish the move.
HOLD_SECONDS = 10


def busy(network_id: str) -> LsnConflict:
    reason = f"it is being moved already (if that server died, retry in {HOLD_SECONDS} s)"
    error: LsnConflict = LsnConflict(network=network_id, reason=reason)
    return error


class Move:
    def __init__(self, records: SideRecords, network_id: str) -> None:
        self.network_id = network_id
        self.step = ""
        self._records = records
        self._holder = str(uuid.uuid4())

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Raises LsnConflict if someone else is moving the network."""
        if not self._records.hold(self.network_id, self._holder, HOLD_SECONDS):
            raise busy(self.network_id)
        over = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=(over,), daemon=True)
        renewer.start()
        try:
            yield
        finally:
            over.set()
            renewer.join()
            self._records.write(self.network_id, self._holder, held_until=0)

    def begin(self, step: str, **values: object) -> None:
        """Store the next step, or an empty one. Raises LsnConflict if our hold ran out."""
        if not self._records.write(self.network_id, self._holder, step=step, **values):
            raise busy(self.network_id)
        LOG.info("Moving network %s: %s", self.network_id, step or "done")
        self.step = step

    def _renew_until(self, over: threading.Event) -> None:
        while not over.wait(HOLD_SECONDS / 5):
            try:
                self._records.renew(self.network_id, self._holder, HOLD_SECONDS)
            except Exception:  # The next try may still be in time.
                LOG.exception("Could not renew the hold on network %s", self.network_id)
