"""Carrying out a decision on a network's LSN, through the back-end contract."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from ...backend.contract import Backend, Desired, Keeps, Mode, Result
from ...backend.errors import BackendUnreachable, RetryLater
from ...backend.optional import Caching, Contested, call
from ...model.resources import Port
from ...model.rules.unserved import on_external_network, suspect_ports
from ...model.serving import ServiceSettings, needs_lease
from ...model.sides import AgentMode, NetworkOwner, Side
from ..cache.state import NetworkState, View
from ..ownership.decision import MODES, Action, Situation, decide
from ..ownership.resolvers import awaits_scheduling, awaits_takeover
from ..runtime.triggers import Triggers
from .dhcp_ports import DhcpPortRequest, DhcpPorts
from .status import StatusBoard

LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class Actions:
    backend: Backend
    agent_mode: AgentMode
    settings: Callable[[], ServiceSettings]
    dhcp_ports: DhcpPorts
    triggers: Triggers
    status: StatusBoard

    def carry_out(
        self,
        view: View,
        facts: Situation,
        keeps: Keeps,
        unchecked_by_ipam: Collection[Port] | None = None,
    ) -> Result:
        """The result has `is_served` only if this agent may report the network's ports ready.

        `unchecked_by_ipam` is None unless IPAM is down.
        """
        state, is_ours = view.state, facts.owner is NetworkOwner.OURS
        if is_ours and not state.was_ours:  # Another agent may have written to the LSN meanwhile.
            state.invalidate_lsn()
            facts = facts._replace(has_lsn=None)
        state.was_ours = is_ours
        decision = decide(facts)
        if decision.action is Action.LOOK_UP_LSN:
            decision = decide(facts._replace(has_lsn=call(state.lsn, Contested.exists)))
        if decision.action in MODES:
            result = self._apply(view, facts, MODES[decision.action], keeps, unchecked_by_ipam)
        elif decision.action is Action.REMOVE:
            result = self._remove(view, facts)
        else:  # In agent mode, IPAM is all that a port can miss.
            is_agent_mode = self.agent_mode is AgentMode.AGENT
            result = Result(unserved=suspect_ports(view.snapshot) if is_agent_mode else ())
        return replace(
            result,
            is_served=result.is_served if decision.reports_ready else None,
            unserved=[decision.why] if decision.why else result.unserved,
        )

    def remove_deleted(self, state: NetworkState, facts: Situation) -> None:
        try:
            if decide(facts).action is Action.REMOVE:
                self._remove_lsn(state)
        except BackendUnreachable:
            # Or each network that came and went during the outage would stay in memory.
            if call(state.lsn, Caching.may_exist):
                raise

    def _apply(
        self,
        view: View,
        facts: Situation,
        mode: Mode,
        keeps: Keeps,
        unchecked: Collection[Port] | None,
    ) -> Result:
        snapshot, state, is_unowned = view.snapshot, view.state, mode is Mode.IDENTITIES_ONLY
        state.lsn_removed = False
        self._warn_of_ovn(state, facts)
        self._ask_to_be_scheduled(state, is_unowned and awaits_scheduling(snapshot))
        request = DhcpPortRequest(self.dhcp_ports, snapshot, may_claim=mode is Mode.ACTIVE)
        left_out = _left_out(view, unchecked)
        result = state.lsn.apply(Desired(snapshot, mode, self.settings(), left_out, request, keeps))
        for correction in result.corrected:
            self.status.note_repair(state, self.backend.name, correction)
        if is_unowned and awaits_takeover(snapshot):  # Poll, so as to delete the LSN in time.
            return replace(result, retry=RetryLater("no agent has taken it over"))
        if mode is not Mode.ACTIVE or not result.is_served:
            return result
        if not request.was_made:
            self.dhcp_ports.release(snapshot)
        unserved = [*result.unserved, *suspect_ports(snapshot)]
        return replace(result, unserved=unserved, retry=request.refusal or result.retry)

    def _remove(self, view: View, facts: Situation) -> Result:
        self._remove_lsn(view.state)
        self.dhcp_ports.release(view.snapshot)
        is_external = facts.unsupported and facts.side is not Side.RETURNED
        unserved = on_external_network(view.snapshot) if is_external else ()
        return Result(lambda port: not needs_lease(view.snapshot, port), unserved)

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
        running = call(state.lsn, Caching.may_be_running, candidates) if candidates else ()
        return {port.id for port in candidates} - {port.id for port in running}

    if unchecked is None:
        state.served_without_ipam.intersection_update(state.ipam_rejections)
    else:
        state.served_without_ipam = {key for key in state.served_without_ipam if key in ports}
        state.served_without_ipam |= not_running(unchecked)
    rejected = [ports[key] for key in state.ipam_rejections if key in ports]
    left_out = state.served_without_ipam | not_running(rejected)
    return [port for port in rejected if port.id in left_out]
