"""The right to move one network, and the record of how far the move has come."""

import contextlib
import enum
import logging
import threading
import uuid
from collections.abc import Iterator

from ...db.side_records import SideRecords
from ..exceptions import LsnConflict

LOG = logging.getLogger(__name__)

#: After a crash, this long passes before someone else may finish the move.
HOLD_SECONDS = 10


class Step(enum.StrEnum):
    """The values are stored, and shown when a step fails."""

    CHECK = "check"
    BUILD = "build the LSN"
    BIND_LSN_AGENT = "bind the LSN agent"
    RELEASE_DHCP_AGENTS = "release the DHCP agents"
    PLUG_IN = "plug in"
    RELEASE_LSN_AGENT = "release the LSN agent"
    START_DHCP_AGENTS = "start the DHCP agents"
    SPARE_PORTS = "set spare ports aside"
    DISCARD = "discard the LSN"
    DONE = ""


def busy(network_id: str) -> LsnConflict:
    reason = f"it is being moved already (if that server died, retry in {HOLD_SECONDS} s)"
    error: LsnConflict = LsnConflict(network=network_id, reason=reason)
    return error


class Move:
    def __init__(self, records: SideRecords, network_id: str) -> None:
        self.network_id = network_id
        self.step = Step.DONE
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

    def begin(self, step: Step, **values: object) -> None:
        """Store the next step. Raises LsnConflict if our hold ran out."""
        if not self._records.write(self.network_id, self._holder, step=step.value, **values):
            raise busy(self.network_id)
        LOG.info("Moving network %s: %s", self.network_id, step or "done")
        self.step = step

    def _renew_until(self, over: threading.Event) -> None:
        while not over.wait(HOLD_SECONDS / 5):
            try:
                self._records.renew(self.network_id, self._holder, HOLD_SECONDS)
            except Exception:  # The next try may still be in time.
                LOG.exception("Could not renew the hold on network %s", self.network_id)
