"""Why each network waits, and what of it is unserved. Each reason is logged once."""

import logging
from collections import Counter
from collections.abc import Iterable
from typing import get_args

from ..db.database import DatabaseError
from ..ipam_drivers.errors import IPAMError
from ..model.fields import MalformedPayload
from ..model.lsn import PortFault, Unserved
from ..nsx.errors import NsxError, NsxUnreachable
from ..rpc.errors import NeutronError

LOG = logging.getLogger(__name__)


class MustWait(Exception):
    """The network cannot be served yet. The message says why."""


class MustRead(MustWait):
    """A store holds a port that the snapshot may lack by mistake. Nothing of it is deleted yet."""

    def __init__(self) -> None:
        super().__init__("the server's listing may lack some of its ports")


#: Failures of the world around us. Their message is the whole story; all else is a bug.
EXPECTED_ERRORS = (MustWait, NsxError, IPAMError, NeutronError, DatabaseError, MalformedPayload)


class StatusBoard:
    """A network's entries are written only by the worker that holds it."""

    def __init__(self) -> None:
        self.waiting: dict[str, str] = {}
        #: Those of them that wait because NSX is down, busy or read-only.
        self.waiting_for_nsx: set[str] = set()
        self.unserved: dict[str, list[Unserved]] = {}

    def unserved_count(self) -> int:
        """Of networks that lack something, other than by the operator's choice."""
        return sum(not all(gap.routine for gap in gaps) for gaps in self.unserved.copy().values())

    def unserved_ports(self) -> dict[PortFault, int]:
        """How many are left out, by who is at fault."""
        gaps = (gap for gaps in self.unserved.copy().values() for gap in gaps)
        counts = Counter(fault for _, fault in {(gap.subject, gap.fault) for gap in gaps})
        return {fault: counts[fault] for fault in get_args(PortFault)}

    def set_waiting(self, network_id: str, error: Exception | None) -> None:
        if isinstance(error, NsxUnreachable):
            self.waiting_for_nsx.add(network_id)
        else:
            self.waiting_for_nsx.discard(network_id)
        if error is None:
            if self.waiting.pop(network_id, None):
                LOG.info("Network %s waits no longer", network_id)
        elif self.waiting.get(network_id) != (reason := str(error) or repr(error)):
            self.waiting[network_id] = reason
            LOG.warning("Network %s waits: %s", network_id, reason)

    def set_unserved(self, network_id: str, gaps: Iterable[Unserved]) -> None:
        current = list(gaps)
        known = set(self.unserved.get(network_id, ()))
        for gap in current:
            if gap not in known:
                level = logging.INFO if gap.routine else logging.WARNING
                LOG.log(level, "Unserved on network %s: %s", network_id, gap)
        if current:
            self.unserved[network_id] = current
        else:
            self.unserved.pop(network_id, None)

    def describe(self, network_id: str) -> list[str]:
        reason = self.waiting.get(network_id)
        waiting = [f"waiting: {reason}"] if reason else []
        return waiting + [str(gap) for gap in self.unserved.get(network_id, ())]
