"""What the plugin and `net-sync` ask of the agent."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from ..nsx.persistent import PersistentLsnManager
from ..rpc.errors import NeutronError
from ..rpc.lsn_api import PATIENCE_SECONDS, LsnReport
from .pictures import Pictures
from .status import StatusBoard
from .work_queue import WorkQueue

#: Why a pass failed; None if it did not.
Verdict = Future[str | None]


class Waiters:
    """Callers that wait for the next pass over a network."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[str, list[Verdict]] = {}

    def add(self, network_id: str) -> Verdict:
        verdict: Verdict = Future()
        with self._lock:
            self._waiting.setdefault(network_id, []).append(verdict)
        return verdict

    def take(self, network_id: str) -> list[Verdict]:
        """Called as a pass begins: one that is under way may have read too early."""
        with self._lock:
            return self._waiting.pop(network_id, [])


class AgentControl:
    def __init__(
        self,
        pictures: Pictures,
        queue: WorkQueue,
        waiters: Waiters,
        status: StatusBoard,
        lsns: PersistentLsnManager | None,
        claim_networks: Callable[[], None],
    ) -> None:
        self._pictures = pictures
        self._queue = queue
        self._waiters = waiters
        self._status = status
        self._lsns = lsns
        self._claim_networks = claim_networks

    def catch_up(self, network_id: str, *, hosted: bool | None = None) -> str | None:
        self._pictures.doubt(network_id, hosted)
        problem = self._await_pass(network_id)
        if problem is None and hosted is not False and self._pictures.is_ceded(network_id):
            return "another LSN agent hosts the network"
        return problem

    def sync(self, network_id: str, *, may_delete: bool) -> str | None:
        if may_delete:
            self._pictures.condemn(network_id)
        elif self._lsns and not self._pictures.has_lsn_agent(network_id):
            try:
                self._claim_networks()
            except NeutronError as error:
                return str(error)
        self._pictures.doubt(network_id)
        self._pictures.order_audit(network_id)
        return self._await_pass(network_id) or "; ".join(self._status.describe(network_id)) or None

    def report(self, network_id: str) -> LsnReport:
        """From the tables, so it works while NSX is down."""
        lsn_id, ports = self._lsns.recorded(network_id) if self._lsns else (None, [])
        return LsnReport(lsn_id, [port.id for port in ports], self._status.describe(network_id))

    def _await_pass(self, network_id: str) -> str | None:
        verdict = self._waiters.add(network_id)
        self._queue.add(network_id)
        try:
            return verdict.result(PATIENCE_SECONDS)
        except TimeoutError:
            return f"it is not done after {PATIENCE_SECONDS} s"
