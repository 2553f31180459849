"""Carrying out a decision on a network's LSN, through the back-end contract."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from ...backend.contract import Backend, Desired, Mode
from ...backend.errors import BackendUnreachable, RetryLater
from ...model.lsn import Unserved
from ...model.resources import Port
from ...model.serving import ServiceSettings, needs_lease
from ...model.sides import NetworkOwner, Side
from ...model.unserved import on_external_network, suspect_ports
from ..cache.state import NetworkState, View
from ..ownership.decision import MODES, Action, Decision, Situation, decide
from ..ownership.resolvers import awaits_scheduling, awaits_takeover
from ..runtime.triggers import Triggers
from .dhcp_ports import DhcpPortRequest, DhcpPorts
from .status import StatusBoard

LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    #: Whether a port may be reported ready, as far as DHCP goes. None: no port may.
    is_ready: Callable[[Port], bool] | None = None
    unserved: Sequence[Unserved] = ()
    #: Why the pass has to be repeated, though its writes have succeeded.
    retry: RetryLater | None = None
    #: Whether it has had to change an LSN that other agents may be writing to.
    must_look_again: bool = False


@dataclass(frozen=True)
class Actions:
    backend: Backend
    settings: ServiceSettings
    dhcp_ports: DhcpPorts
    triggers: Triggers
    status: StatusBoard

    def carry_out(
        self, view: View, facts: Situation, unchecked_by_ipam: Collection[Port] | None = None
    ) -> Outcome:
        """`unchecked_by_ipam` is None unless IPAM is down."""
        state, is_ours = view.state, facts.owner is NetworkOwner.OURS
        if is_ours and not state.was_ours:  # Another agent may have written to the LSN meanwhile.
            self.invalidate_lsn(state)
            facts = replace(facts, has_lsn=None)
        state.was_ours = is_ours
        decision = decide(facts)
        if decision.action is Action.LOOK_UP_LSN:
            decision = decide(replace(facts, has_lsn=state.lsn.exists()))
        if decision.action in MODES:
            outcome = self._apply(view, facts, decision, unchecked_by_ipam)
        elif decision.action is Action.REMOVE:
            outcome = self._remove(view, facts)
        else:
            outcome = Outcome(unserved=suspect_ports(view.snapshot))
        return replace(
            outcome,
            is_ready=outcome.is_ready if decision.reports_ready else None,
            unserved=[decision.why] if decision.why else outcome.unserved,
        )

    def prefetch(self, state: NetworkState, facts: Situation) -> None:
        state.lsn_removed = False
        state.lsn.prefetch(create=decide(facts).action is Action.SERVE)

    def invalidate_lsn(self, state: NetworkState) -> None:
        state.lsn_removed = False
        state.lsn.invalidate()

    def remove_deleted(self, state: NetworkState) -> None:
        """Remove the LSN of a network that Neutron has deleted."""
        try:
            self._remove_lsn(state)
        except BackendUnreachable:
            # Or each network that came and went during the outage would stay in memory.
            if self.backend.report(state.network_id).lsn_id:
                raise

    def _apply(
        self, view: View, facts: Situation, decision: Decision, unchecked: Collection[Port] | None
    ) -> Outcome:
        snapshot, state, mode = view.snapshot, view.state, MODES[decision.action]
        state.lsn_removed = False
        self._warn_of_ovn(state, facts)
        self._ask_to_be_scheduled(
            state, mode is Mode.IDENTITIES_ONLY and awaits_scheduling(snapshot)
        )
        request = DhcpPortRequest(self.dhcp_ports, snapshot, may_claim=mode is Mode.ACTIVE)
        left_out = _left_out(view, unchecked)
        result = state.lsn.apply(Desired(snapshot, mode, self.settings, left_out, request))
        for correction in result.corrected:
            self.status.note_repair(state, self.backend.name, correction)
        unserved, retry = list(result.unserved), request.refusal
        if mode is Mode.ACTIVE and result.is_served:
            unserved += suspect_ports(snapshot)
            if not request.was_made:
                self.dhcp_ports.release(snapshot)
        if mode is Mode.IDENTITIES_ONLY and awaits_takeover(snapshot):
            retry = RetryLater("no agent has taken it over")  # Poll, to delete the LSN in time.
        is_served, suspects = result.is_served, snapshot.index.suspects
        return Outcome(
            is_served and (lambda port: port.id not in suspects and is_served(port)),
            unserved,
            retry,
            must_look_again=decision.contested and bool(result.corrected),
        )

    def _remove(self, view: View, facts: Situation) -> Outcome:
        snapshot, suspects = view.snapshot, view.snapshot.index.suspects
        self._remove_lsn(view.state)
        self.dhcp_ports.release(snapshot)
        return Outcome(
            lambda port: port.id not in suspects and not needs_lease(snapshot, port),
            on_external_network(snapshot)
            if facts.unsupported and facts.side is not Side.RETURNED
            else [],
        )

    def _remove_lsn(self, state: NetworkState) -> None:
        if not state.lsn_removed and state.lsn.remove():
            LOG.info("Network %s: its LSN is deleted", state.network_id)
            self.status.note_repair(state, self.backend.name, "its LSN was left over")
        state.lsn_removed = True

    def _ask_to_be_scheduled(self, state: NetworkState, lacks_an_agent: bool) -> None:
        if lacks_an_agent and not state.asked_to_be_scheduled:
            self.triggers.listing.fire()
        state.asked_to_be_scheduled = lacks_an_agent

    def _warn_of_ovn(self, state: NetworkState, facts: Situation) -> None:
        if facts.looks_like_ovn and not state.warned_of_ovn:
            LOG.warning(
                "Network %s has an LSN and OVN's metadata port; both may answer", state.network_id
            )
            state.warned_of_ovn = True


def _left_out(view: View, unchecked: Collection[Port] | None) -> list[Port]:
    """The ports that IPAM rejects, except those whose guest ran before IPAM could object."""
    ports, state = view.snapshot.ports, view.state

    def not_running(candidates: Collection[Port]) -> set[str]:
        running = state.lsn.may_be_running(candidates) if candidates else ()
        return {port.id for port in candidates} - {port.id for port in running}

    if unchecked is None:
        state.served_without_ipam.intersection_update(state.ipam_rejections)
    else:
        state.served_without_ipam.intersection_update(ports)
        state.served_without_ipam |= not_running(unchecked)
    rejected = [ports[key] for key in state.ipam_rejections if key in ports]
    left_out = state.served_without_ipam | not_running(rejected)
    return [port for port in rejected if port.id in left_out]
