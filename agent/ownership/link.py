"""The agent as its back end sees it: the contract's `AgentLink`."""

from dataclasses import dataclass

from ...backend.contract import Authority
from ...backend.errors import RetryLater
from ...model.resources import Network
from ...model.snapshot import Snapshot
from ..cache.store import NetworkCache
from ..runtime.triggers import Triggers
from .decision import decide
from .fence import WriteFence
from .resolvers import Resolver
from .writer import WriterLease


@dataclass(frozen=True)
class Link:
    fence: WriteFence
    writer: WriterLease
    cache: NetworkCache
    resolver: Resolver
    triggers: Triggers

    def require_write_access(self) -> None:
        self.fence.require()
        if not self.fence.only_withdraws:  # A passive agent may do that, as a bystander.
            self.writer.require()

    def latest(self, network_id: str) -> Snapshot:
        if view := self.cache.view(network_id):
            return view.snapshot
        if self._is_abandoned(network_id):
            return Snapshot(Network(network_id))
        # An empty snapshot would withdraw the identities of guests that may be a peer's by now.
        raise RetryLater("it is no longer known")

    def authority(self, network_id: str) -> Authority | None:
        if view := self.cache.view(network_id):
            granted = decide(self.resolver.situation(view, offline=True)).authority
            return granted if self.writer.is_held else granted and Authority.BYSTANDER
        return Authority.OWNER if self._is_abandoned(network_id) and self.writer.is_held else None

    def is_confirmed(self, network_id: str) -> bool:
        cached = self.cache.get(network_id)
        return bool(cached and (cached.network or cached.scheduled or cached.is_abandoned))

    def has_caught_up(self) -> bool:
        ours = [cached.state for cached in self.cache.all().values() if cached.scheduled]
        if not ours:
            return self.cache.has_been_listed and not self.cache.has_released()
        return self.cache.has_been_listed and all(each.was_ours or each.waiting for each in ours)

    def audit(self, network_id: str) -> None:
        if self.cache.get(network_id) is None:
            self.cache.mark_stale(network_id)
        self.cache.audit(network_id)

    def audit_all(self) -> None:
        for network_id in self.cache.all():
            self.cache.audit(network_id, background=True)
        self.triggers.orphan_search.fire()

    def _is_abandoned(self, network_id: str) -> bool:
        cached = self.cache.get(network_id)
        return bool(cached and cached.is_abandoned and cached.network is None and not cached.stale)
