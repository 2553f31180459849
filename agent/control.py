"""What the plugin and `net-sync` ask of the agent. As over RPC, a call returns its problem."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from ..backend.contract import Backend
from ..backend.optional import Recording, call
from ..model.findings import Finding
from ..model.rules.eligibility import Obstacle
from ..rpc.errors import NeutronError
from ..rpc.lsn_api import PATIENCE_SECONDS, LsnReport
from .cache.store import NetworkCache
from .reconcile.status import StatusBoard
from .runtime.workers import WorkResult
from .sync.losses import Losses
from .sync.polling import Poller
from .sync.port_inspection import PortInspection
from .sync.resync import Resync


@dataclass
class AgentControl:
    cache: NetworkCache
    resync: Resync
    status: StatusBoard
    backend: Backend
    ports: PortInspection
    move_losses: Losses
    poller: Poller
    #: What the agent has registered with.
    registered_as: Mapping[str, object] | None = field(default=None, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)
    #: The callers that wait for each network's next pass.
    _waiting: dict[str, list[Future[WorkResult]]] = field(default_factory=dict, init=False)

    def catch_up(self, network_id: str, *, scheduled: bool | None = None) -> str | None:
        problem = self._await_pass(network_id, lambda: self.cache.invalidate(network_id, scheduled))
        if problem is None and scheduled is not False and self.cache.is_released(network_id):
            return "another LSN agent hosts the network"
        return problem

    def sync(
        self, network_id: str, *, may_delete: bool, run_here: Callable[[], object] | None = None
    ) -> str | None:
        """`run_here` runs the pass, if no worker will."""

        def request() -> None:
            if may_delete:
                self.cache.mark_deleted(network_id)
                self.cache.permit_deletions(network_id)
            self.cache.mark_stale(network_id)
            self.cache.audit(network_id)

        if not (may_delete or self.cache.has_lsn_agent(network_id)):
            try:
                self.resync.list_scheduled()
            except NeutronError as error:
                return str(error)
        problem = self._await_pass(network_id, request, run_here)
        return problem or "; ".join(self.status.describe(network_id)) or None

    def report(self, network_id: str) -> LsnReport:
        held = call(self.backend, Recording.report, network_id)
        return LsnReport(held.lsn_id, list(held.port_ids), self.status.describe(network_id))

    def losses(self, network_ids: Sequence[str]) -> dict[str, list[Obstacle]]:
        return self.move_losses.of(network_ids)

    def lacks_notifications(self) -> bool:
        return self.poller.lacks_notifications

    def registration(self) -> Mapping[str, object] | None:
        return self.registered_as

    def inspect_port(self, network_id: str, port_id: str, *, with_backend: bool) -> list[Finding]:
        return self.ports.run(network_id, port_id, with_backend=with_backend)

    def answering(self, run_pass: Callable[[str], WorkResult], network_id: str) -> WorkResult:
        """Run a pass, and answer those who waited at its start. Later callers need a later read."""
        with self._lock:
            waiting = self._waiting.pop(network_id, [])
        result = run_pass(network_id)
        for answer in waiting:
            answer.set_result(result)
        return result

    def _await_pass(
        self,
        network_id: str,
        request: Callable[[], None],
        run_here: Callable[[], object] | None = None,
    ) -> str | None:
        answer: Future[WorkResult] = Future()
        with self._lock:  # So that the first pass to start after the request is the one to answer.
            self._waiting.setdefault(network_id, []).append(answer)
            request()
        if run_here:
            run_here()
        try:
            return answer.result(PATIENCE_SECONDS).problem
        except TimeoutError:
            return f"it is not done after {PATIENCE_SECONDS} s"
