"""One pass over one network: read it if it is stale, decide, write IPAM, write the LSN, report."""

import functools
import logging
from dataclasses import dataclass

from ...backend.contract import Result
from ...backend.errors import IncompleteSnapshot, RetryLater
from ...backend.optional import Contested, Metadata, call
from ...model.cloud_id import CloudId
from ...model.lsn import Unserved
from ...rpc.neutron import NeutronClient
from ..cache.network import CachedNetwork
from ..cache.state import NetworkState, View
from ..cache.store import NetworkCache
from ..ownership.cloud import Cloud
from ..ownership.decision import Action, Situation, decide
from ..ownership.fence import WriteFence
from ..ownership.resolvers import Resolver
from ..runtime.triggers import Triggers
from ..runtime.workers import WorkResult, attempt
from .actions import Actions
from .ipam_follower import IpamFollower
from .readiness import Readiness
from .status import StatusBoard

LOG = logging.getLogger(__name__)

_CONTESTED_ROUNDS = 5


@dataclass(frozen=True)
class Reconciler:
    neutron: NeutronClient
    cloud: Cloud
    cache: NetworkCache
    triggers: Triggers
    fence: WriteFence
    resolver: Resolver
    ipam: IpamFollower
    actions: Actions
    readiness: Readiness
    status: StatusBoard

    def run_pass(self, network_id: str) -> WorkResult:
        """Any pass can be repeated. Passes over one network never overlap."""
        if (cached := self.cache.get(network_id)) is None:  # It was dropped since it was queued.
            return WorkResult()
        state, began = cached.state, self.cache.begin_read()
        self.fence.begin_pass()
        result = attempt(f"network {network_id}", lambda: self._reconcile(cached))
        if state.waiting and not result.error and state.unannounced.kept:
            self.triggers.resync_soon()  # Only a resync lets them go, and the last came too early.
        self.status.set_waiting(state, result)
        state.last_pass_began = began
        state.is_being_audited = state.unannounced.is_confirmed = False
        state.unannounced.released.clear()
        if not result.error and self.cache.is_stale(network_id):  # An event overtook the read.
            self.triggers.passes.add(network_id)
        return result

    def withdraw_identities(self, network_id: str) -> WorkResult:
        """This runs beside the passes, and uses neither IPAM nor the database, which may hang."""
        if (cached := self.cache.get(network_id)) is None:
            return WorkResult()
        self.fence.begin_pass(only_withdraws=True)
        withdraw = functools.partial(call, cached.state.lsn, Metadata.withdraw_identities)
        result = attempt(f"network {network_id}", withdraw)
        if result.error:  # The network's pass meets the same failure, and reports it.
            LOG.debug("Network %s keeps a stale identity for now: %s", network_id, result.problem)
        return result

    def _reconcile(self, cached: CachedNetwork) -> None:
        state = cached.state
        cloud_id = self.cloud.id()
        view = None if cached.needs_read else self.cache.view(state.network_id, for_a_pass=True)
        if view is None or view.snapshot.has_clash():
            view = self._read(state)
        try:
            self._settle(view, cloud_id)
        except IncompleteSnapshot:
            self._settle(self._read(state), cloud_id)
        if view and view.snapshot.may_lack_ports:  # Neither IPAM nor the back end knew of more.
            cached.may_lack_ports = False
        state.auditing = False

    def _settle(self, view: View | None, cloud_id: CloudId) -> None:
        if view is None:
            return
        facts = self.resolver.situation(view)
        if not decide(facts).contested:
            self._act(view, facts, cloud_id)
            return
        # Read the LSN before the network, so that all it holds is older than our snapshot. No event
        # announces another agent's write, so whoever has had to write looks once more.
        for _ in range(_CONTESTED_ROUNDS):
            view.state.lsn_removed = False
            call(view.state.lsn, Contested.prefetch, create=decide(facts).action is Action.SERVE)
            if (view := self._read(view.state)) is None:
                return
            facts = self.resolver.situation(view)
            if not (self._act(view, facts, cloud_id).corrected and decide(facts).contested):
                return

    def _act(self, view: View, facts: Situation, cloud_id: CloudId) -> Result:
        state, action = view.state, decide(facts).action
        if action is Action.AWAIT_LISTING:
            self.triggers.listing.fire()
            raise RetryLater(
                "another agent holds its DHCP port, so the server is asked whose it is"
            )
        if action is Action.RELEASE_TO_PEER:
            if self.cache.release_to_peer(state.network_id):
                LOG.info("Network %s is left to the LSN agent that hosts it", state.network_id)
            return Result()
        self.cloud.require_same(cloud_id)
        self.fence.require()
        pending = self.readiness.pending_ports(view)
        keeps = functools.partial(self.cache.keeps, view)
        try:
            self.ipam.follow(view, keeps)
        except IncompleteSnapshot:
            raise
        except Exception:  # Guests are served during an IPAM outage, but not reported ready.
            self.actions.carry_out(view, facts, keeps, unchecked_by_ipam=pending)
            raise
        if self.triggers.labels:
            self.triggers.labels.add(state.network_id, background=state.auditing)
        result = self.actions.carry_out(view, facts, keeps)
        self.status.set_unserved(state, [*result.unserved, *_rejected_by_ipam(state)])
        if result.is_served:
            self.fence.require()
            barred = {*state.ipam_rejections, *view.snapshot.index.suspects}
            served = filter(result.is_served, (port for port in pending if port.id not in barred))
            self.readiness.add(view, served)
        else:
            self.readiness.reset(state)
        if result.retry:
            raise result.retry
        return result

    def _read(self, state: NetworkState) -> View | None:
        """Read the network from neutron-server. None means that it is gone."""
        network_id = state.network_id
        self.cache.mark_stale(network_id)  # It stays so if the read fails.
        began = self.cache.begin_read()
        if snapshot := self.neutron.read_network(
            network_id, None, self.cache.known_ports(network_id)
        ):
            self.cache.merge(snapshot, began)
            view = self.cache.view(network_id, for_a_pass=True)
            if view and view.snapshot.has_clash() and not snapshot.has_clash():
                # An event came during the read, and may be a late one. The pass goes on without
                # the ports that clash, so that a stream of such events holds up no other port.
                self.cache.mark_stale(network_id)
            return view
        self.readiness.reset(state)
        if self.cache.is_marked_deleted(network_id):
            self.ipam.remove_network(state)
            self.actions.remove_deleted(state, self.resolver.of_deleted(state))
            self.cache.drop_deleted(network_id)
            LOG.info("Network %s is gone, and so is all that we held for it", network_id)
        else:  # One read is too little evidence: the search for orphans limits mass deletions.
            self.cache.merge_absence(network_id, began)
        return None


def _rejected_by_ipam(state: NetworkState) -> list[Unserved]:
    return [
        Unserved.of_port(key, f"it is not reported ready, since IPAM says: {why}", fault="ipam")
        for key, why in state.ipam_rejections.items()
    ]
