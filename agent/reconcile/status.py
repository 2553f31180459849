"""Why each network waits, what of it is unserved, and what was repaired. Each is logged once."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence

from ...backend.errors import BackendUnreachable
from ...model.lsn import Scope, Unserved
from ..cache.state import NetworkState
from ..cache.store import NetworkCache
from ..runtime.workers import WorkResult

LOG = logging.getLogger(__name__)


class StatusBoard:
    def __init__(self, cache: NetworkCache, backend_name: str) -> None:
        self._cache = cache
        self._backend_name = backend_name
        #: The writes that no event asked for, by store.
        self.repairs = Counter({backend_name: 0, "ipam": 0})

    @property
    def waiting(self) -> dict[str, str]:
        """Why each network's last pass failed, by network id."""
        return {state.network_id: state.waiting for state in self.states() if state.waiting}

    def states(self) -> Iterator[NetworkState]:
        return (cached.state for cached in self._cache.all().values())

    def unserved_count(self) -> int:
        """How many networks lack something, other than by the operator's choice."""
        return sum(not all(each.routine for each in state.unserved) for state in self.states())

    def unserved_ports(self) -> dict[str, int]:
        """How many ports are left out, by who is at fault."""
        unserved = (each for state in self.states() for each in state.unserved)
        ports = {(each.resource, each.fault) for each in unserved if each.scope is Scope.PORT}
        counts = Counter(fault for _, fault in ports)
        return {fault: counts[fault] for fault in ("neutron", "ipam", self._backend_name)}

    def describe(self, network_id: str) -> list[str]:
        if (cached := self._cache.get(network_id)) is None:
            return []
        waiting = [f"waiting: {reason}"] if (reason := cached.state.waiting) else []
        return waiting + list(map(str, cached.state.unserved))

    def set_waiting(self, state: NetworkState, result: WorkResult) -> None:
        if result.problem and result.problem != state.waiting:
            LOG.warning("Network %s waits: %s", state.network_id, result.problem)
        elif state.waiting and not result.problem:
            LOG.info("Network %s waits no longer", state.network_id)
        state.waiting = result.problem
        state.waits_for_backend = isinstance(result.error, BackendUnreachable)

    def set_unserved(self, state: NetworkState, unserved: Sequence[Unserved]) -> None:
        known = set(state.unserved)
        for each in unserved:
            if each not in known:
                level = logging.INFO if each.routine else logging.WARNING
                LOG.log(level, "Unserved on network %s: %s", state.network_id, each)
        state.unserved = unserved

    def note_repair(self, state: NetworkState, store: str, fault: str) -> None:
        """Call this for any write. It counts as a repair only during an audit."""
        if state.auditing:
            self.repairs[store] += 1
            LOG.warning("Network %s: repaired in %s: %s", state.network_id, store.upper(), fault)
