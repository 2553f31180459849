"""Moving a network from DHCP agents to an LSN, and back. The new side is always built first."""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from neutron_lib import exceptions

from ..db.backend_records import BackendRecords
from ..db.side_records import SideRecords
from ..model.messages.fields import canonical_id
from ..model.resources import Network
from ..model.rules.eligibility import (
    NO_LSN_UNDER_OVN,
    Obstacle,
    Severity,
    why_not_prefix,
    why_unfit,
)
from ..model.sides import AgentMode, Side
from ..model.snapshot import Snapshot
from ..rpc.lsn_api import AgentFailed, LsnAgentClient, LsnReport
from .builder import DhcpMetadataBuilder
from .exceptions import NO_LSN_AGENT, LsnAgentUnavailable, LsnConflict, LsnMoveFailed, LsnUnsuitable
from .feed import blocks
from .guards import rights
from .moves import differences, losses
from .moves.move import Move, busy
from .moves.spare_ports import SparePorts
from .placement import agents, capabilities, cloud
from .placement.agents import Agent
from .server import providers, reads, snapshots
from .server.database import SeparateDatabase
from .server.settings import agent_mode, runs_ovn

LOG = logging.getLogger(__name__)

_CHECK = "check"
_DISCARD = "discard the LSN"
_SPARE_PORTS = "set spare ports aside"
_UNREACHED = Obstacle(
    Severity.UNSUITABLE, "it is not a flat or VLAN network on an LSN agent's physical networks"
)
_NOT_BESIDE_OVN = Obstacle(
    Severity.UNSUITABLE, f"{NO_LSN_UNDER_OVN}; only Kea serves beside it, and has no agent here"
)
_PICKED_BY_NEUTRON = (
    "Neutron picked its VLAN for a member, so net-migrate --all leaves it out; "
    "move it by name once that VLAN has a relay"
)
_REASONS_IN_A_REFUSAL = 20
_REFUSALS = {Severity.UNSUITABLE: LsnUnsuitable, Severity.UNKNOWN: LsnAgentUnavailable}


@reads.remembered
def is_provider(context: Any, network_id: str) -> bool:
    return network_id in providers.among(context, [network_id])


class MigrationManager:
    """Migrates, rolls back or reports on one network, for one API request."""

    def __init__(self, context: Any, network_id: str, client: LsnAgentClient) -> None:
        self._context = context
        self._network_id = canonical_id(network_id)
        self._client = client
        self._records = SideRecords(SeparateDatabase())
        self._builder = DhcpMetadataBuilder(context, network_id, client)

    def validate(self, *, force: bool = False) -> None:
        """Raises what `migrate` would refuse with."""
        obstacles = self._obstacles(self._side())
        if not _blocking(obstacles, force=True):
            if (agent := self._lsn_agent(combined=True)) is None:
                raise LsnAgentUnavailable(network=self._network_id, reason=self._no_lsn_agent())
            obstacles += self._losses(agent)
        self._refuse(obstacles, force)

    def migrate(self, *, force: bool = False) -> None:
        self._refuse_if_held()
        self.validate(force=force)
        move = Move(self._records, self._network_id)
        with move.held():
            side = self._side()  # Someone else may have finished before we took hold.
            self._refuse(self._obstacles(side), force)
            if side is not Side.MIGRATING:
                self._record_the_start(move)

            def check_and_go() -> None:
                if side is not Side.MIGRATING:  # Only from now on are unservable subnets refused.
                    self._refuse(self._obstacles(Side.LEGACY), force)
                self._to_lsn(move, accepts_losses=force)

            self._attempt(move, check_and_go, lambda: self._to_agents(move), "DHCP agents")

    def roll_back(self) -> None:
        self._refuse_if_held()
        self._refuse(self._rollback_obstacles(), force=False)
        move = Move(self._records, self._network_id)
        with move.held():
            self._refuse(self._rollback_obstacles(), force=False)
            # An operator may have chosen this agent, against the network's zones.
            former = self._lsn_agent(combined=True)
            self._attempt(
                move, lambda: self._to_agents(move), lambda: self._to_lsn(move, former), "its LSN"
            )

    @functools.cached_property
    def host_to_ask(self) -> str | None:
        """For the report: the agent that knows what guests would lose, if nothing else decides."""
        if _blocking(self._reported_obstacles, force=True):
            return None
        return self._destination.host if self._destination else None

    def report(self, lost: Sequence[Obstacle] | None = None) -> dict[str, Any]:
        """`lost` is the answer of `host_to_ask`, if the caller has asked for many networks."""
        side, record = self._side(), self._records.get(self._network_id)
        ours, legacy = self._hosting(lsn=True), self._hosting(lsn=False)
        if lost is None:
            lost = self._losses(self._destination) if self.host_to_ask else ()
        found = [*self._reported_obstacles, *lost]
        obstacles = _blocking(found, force=False)
        is_reached = _UNREACHED not in obstacles
        if is_reached and side is not Side.LSN and self._destination is None:
            obstacles.append(Obstacle(Severity.CONFLICT, self._no_lsn_agent()))
        on_lsn = side.is_served_by_lsn(has_lsn_agent=bool(ours), has_dhcp_agent=bool(legacy))
        warnings = SparePorts(self._context, self._network_id).warnings()
        if side is Side.LEAVING and not record.is_held:
            warnings.append("its LSN may answer beside DHCP agents, until either move is run again")
        if on_lsn:
            held = self._ask_agent()
            services = [held.lsn_id] if held.lsn_id else []
            ports, unserved = held.port_ids, [*held.unserved, *self._unknown_to_agents()]
            if not any(map(agents.is_enabled, ours)) and (why := self._disabled_agents()):
                warnings.append(f"new guests get nothing, since {why}")
        else:
            services = [agent.id for agent in legacy]
            ports, unserved = self._builder.dhcp_port_ids(), []
            if record.step == _DISCARD and self._ask_agent() != LsnReport(None, [], []):
                warnings.append("its LSN may still answer, until the LSN agent can delete it")
        can_ever_move = all(obstacle.severity is not Severity.UNSUITABLE for obstacle in obstacles)
        noticed = [each.reason for each in found if each.severity is Severity.NOTICE]
        if can_ever_move and (agent := self._lsn_agent() or next(iter(ours), None)):
            noticed += differences.for_guests(self._context, self._network_id, agent, legacy)
            warnings += rights.warnings(self._context, self._network_id, agent)
        lacks_a_relay = can_ever_move and side.is_on_agents and self._may_lack_a_relay()
        noticed += [_PICKED_BY_NEUTRON] * lacks_a_relay
        return {
            "type": "lsn" if on_lsn else "agent",
            "services": sorted(services),
            "ports": sorted(ports),
            "unserved": list(unserved),
            "qualifies": is_reached and not lacks_a_relay,
            "can_migrate": not obstacles,
            "can_force": all(obstacle.severity is Severity.LOSS for obstacle in obstacles),
            "why_not": [obstacle.reason for obstacle in obstacles],
            "why_not_back": [obstacle.reason for obstacle in self._rollback_obstacles()],
            "unfinished": {Side.MIGRATING: "migration", Side.LEAVING: "rollback"}.get(side),
            "warnings": warnings + noticed,
            "differences": noticed,
        }

    def _record_the_start(self, move: Move) -> None:
        if (agent := self._lsn_agent(combined=True)) is None:
            raise LsnAgentUnavailable(network=self._network_id, reason=self._no_lsn_agent())
        # Only a move that needs a relay shows that an administrator vouches for the VLAN.
        vouched = {"is_provider": True} if capabilities.of(agent).physical_networks else {}
        backend, hosts = cloud.backend_of(agent), [a.host for a in self._hosting(lsn=False)]
        BackendRecords(SeparateDatabase()).put(self._network_id, backend=backend, **vouched)
        move.begin(_CHECK, side=Side.MIGRATING.value, legacy_hosts=hosts)

    def _to_lsn(
        self, move: Move, fallback: Agent | None = None, *, accepts_losses: bool = True
    ) -> None:
        agent, builder = self._lsn_agent(combined=True) or fallback, self._builder
        if agent is None:
            raise AgentFailed(self._no_lsn_agent())
        move.begin("build the LSN", side=Side.MIGRATING.value)
        builder.build_lsn(agent)
        move.begin("bind the LSN agent")
        builder.bind_lsn_agent(agent)
        if not accepts_losses:  # Building may have taken long, and shows what the servers refuse.
            self._refuse(self._losses(agent), force=False)
        move.begin("release the DHCP agents")
        builder.release_dhcp_agents()
        move.begin("plug in")
        builder.activate_lsn(agent)
        # Nothing stops a port from changing until the switch, so only this look is the last word.
        if not accepts_losses and (lost := _blocking(self._losses(agent), force=False)):
            raise AgentFailed(_describe(lost))
        move.begin(_SPARE_PORTS)
        builder.delete_spare_ports()
        move.begin("", side=Side.LSN.value)

    def _to_agents(self, move: Move) -> None:
        """A rollback needs neither the back end nor the LSN agent, since they may have failed."""
        agent, builder = self._lsn_agent(), self._builder
        move.begin("release the LSN agent", side=Side.LEAVING.value)
        builder.release_lsn_agent()
        move.begin("start the DHCP agents")
        builder.start_dhcp_agents(self._dhcp_agents_to_return_to())
        move.begin(_SPARE_PORTS)
        builder.delete_spare_ports()
        move.begin(_DISCARD, side=Side.RETURNED.value)
        blocks.hand_to_dhcp_agents(self._context, self._network_id)
        try:
            if agent:
                # With this network gone, another agent may have become the servers' writer.
                builder.discard_lsn(capabilities.writer_in_place_of(self._context, agent) or agent)
                move.begin("")
        except AgentFailed as error:
            LOG.warning("The LSN of network %s will be deleted later: %s", self._network_id, error)

    def _attempt(
        self, move: Move, forward: Callable[[], None], back: Callable[[], None], origin: str
    ) -> None:
        try:
            forward()
        except Exception as error:
            if not isinstance(error, AgentFailed | exceptions.NeutronException):
                LOG.exception("Moving network %s failed", self._network_id)
            step = move.step
            try:
                back()
            except Exception as second:
                LOG.exception("Undoing the move of network %s failed", self._network_id)
                outcome = f"Undoing it failed too ({second}): run either command again"
            else:
                outcome = f"It is back on {origin}"
            if isinstance(error, LsnConflict | LsnUnsuitable):
                raise
            raise LsnMoveFailed(
                network=self._network_id, step=repr(step), reason=error, outcome=outcome
            ) from error

    def _losses(self, agent: Agent) -> list[Obstacle]:
        return losses.ask(self._client, {self._network_id: agent.host})[self._network_id]

    @functools.cached_property
    def _reported_obstacles(self) -> list[Obstacle]:
        """Kept only for the report, as is `_destination`. A move reads both again at each step."""
        return self._obstacles(self._side())

    @functools.cached_property
    def _destination(self) -> Agent | None:
        return self._lsn_agent(combined=True)

    def _may_lack_a_relay(self) -> bool:
        """Nobody sets up a relay for each VLAN that Neutron may pick."""
        agent = self._destination or next(iter(self._eligible()), None)
        needs_one = bool(capabilities.of(agent).physical_networks)
        return needs_one and not is_provider(self._context, self._network_id)

    def _eligible(self) -> list[Agent]:
        return cloud.eligible(self._context, self._network, cloud.FOR_A_MIGRATION)

    def _obstacles(self, side: Side) -> list[Obstacle]:
        """Those that the plugin can see by itself."""
        ours = map(capabilities.of, agents.lsn_agents(self._context))
        if runs_ovn() and not any(each.beside_ovn for each in ours):
            return [_NOT_BESIDE_OVN]
        if agent_mode() is not AgentMode.COMBINED:
            return [Obstacle(Severity.UNSUITABLE, "the server is not in combined mode")]
        if side is Side.LSN:
            return [Obstacle(Severity.CONFLICT, "it is on an LSN already")]
        if side is Side.MIGRATING and self._records.get(self._network_id).step != _CHECK:
            return []  # It has passed these, and only has to be finished.
        eligible = self._eligible()
        if not eligible and agents.lsn_agents(self._context):
            return [_UNREACHED]
        agent = self._lsn_agent(combined=True) or next(iter(eligible), None)
        abilities, subnets = (
            capabilities.of(agent),
            snapshots.subnets(self._context, self._network_id),
        )
        network = Network(self._network_id, external=bool(self._network.get("router:external")))
        unfit = why_unfit(Snapshot(network, {each.id: each for each in subnets}), abilities)
        obstacles = [unfit] if unfit else []
        for subnet in subnets:
            in_the_way = cloud.subnets_in_the_way(self._context, agent, subnet)
            if reason := why_not_prefix(subnet, in_the_way, abilities):
                obstacles.append(Obstacle(Severity.CONFLICT, f"subnet {subnet.cidr}: {reason}"))
        for loss in rights.losses(self._context, self._network_id, agent) if agent else ():
            obstacles.append(Obstacle(Severity.LOSS, loss))
        hosts = {agent.host for agent in self._hosting(lsn=False)}
        hosts.update(self._records.get(self._network_id).legacy_hosts)
        return obstacles + [
            Obstacle(Severity.LOSS, f"the DHCP agent on {host} is dead; its dnsmasq may live on")
            for host in agents.dead_dhcp_hosts(self._context, hosts)
        ]

    def _rollback_obstacles(self) -> list[Obstacle]:
        if agent_mode() is not AgentMode.COMBINED:
            return [Obstacle(Severity.UNSUITABLE, "the server is not in combined mode")]
        if self._side().is_on_agents:
            return [Obstacle(Severity.CONFLICT, "it is on DHCP agents already")]
        if self._builder.needs_dhcp() and not self._dhcp_agents_to_return_to():
            where = agents.in_zones(self._builder.zones)
            return [Obstacle(Severity.CONFLICT, f"no live DHCP agent{where} can reach it")]
        return []

    def _refuse(self, obstacles: list[Obstacle], force: bool) -> None:
        if blocking := _blocking(obstacles, force=force):
            kind = _REFUSALS.get(blocking[0].severity, LsnConflict)
            raise kind(network=self._network_id, reason=_describe(blocking))

    def _refuse_if_held(self) -> None:
        if self._records.get(self._network_id).is_held:
            raise busy(self._network_id)

    @functools.cached_property
    def _network(self) -> Any:
        return reads.network(self._context, self._network_id)

    def _side(self) -> Side:
        return agents.side_of(self._context, self._network_id)

    def _hosting(self, *, lsn: bool) -> list[Agent]:
        return agents.hosting(self._context, self._network_id, lsn=lsn)

    def _lsn_agent(self, *, combined: bool = False) -> Agent | None:
        """The live LSN agent that hosts the network, or else the one that is best for it.

        With `combined`, it must be fit to host the network. Any other can report or discard an LSN.
        """
        live, zones = capabilities.writers(self._context), self._builder.zones
        if combined:
            live = [a for a in live if a.configurations.get("agent_mode") == AgentMode.COMBINED]
        bound = {agent.id for agent in self._hosting(lsn=True)}
        if hosting := [agent for agent in live if agent.id in bound]:
            return hosting[0]
        side = self._side()
        is_new_move = side is Side.LEGACY or (combined and side is Side.RETURNED)
        record = cloud.FOR_A_MIGRATION if is_new_move else None
        live = cloud.among(self._context, self._network, live, record)
        in_zones = [agent for agent in live if agents.is_in_zones(agent, zones)]
        fit = capabilities.best_for(self._context, self._network_id, in_zones)
        return next(iter(fit if combined else fit or live), None)

    def _no_lsn_agent(self) -> str:
        return self._disabled_agents() or NO_LSN_AGENT + agents.in_zones(self._builder.zones)

    def _disabled_agents(self) -> str:
        """Names the live agents that could have the network if they were enabled, if any."""
        able = self._hosting(lsn=True) or self._eligible()
        hosts = sorted(a.host for a in able if a.is_active and not a.admin_state_up)
        return f"the LSN agent on {', '.join(hosts)} is disabled" if hosts else ""

    def _dhcp_agents_to_return_to(self) -> list[Agent]:
        former_hosts = self._records.get(self._network_id).legacy_hosts
        return self._hosting(lsn=False) or self._builder.choose_dhcp_agents(former_hosts)

    def _unknown_to_agents(self) -> Iterator[str]:
        """What is unserved for a reason that no LSN agent can see."""
        if not self._hosting(lsn=True):
            yield f"whole network: no LSN agent{agents.in_zones(self._builder.zones)} hosts it"
        for cidr in snapshots.hidden_cidrs(self._context, self._network_id):
            yield f"subnet {cidr}: its network_id is in upper case, which hides it; create it anew"

    def _ask_agent(self) -> LsnReport:
        agent = self._lsn_agent()
        if agent is None:
            why = self._disabled_agents() or "no LSN agent is alive"
            return LsnReport(None, [], [f"nothing is known of its LSN: {why}"])
        try:
            return self._client.report(agent.host, self._network_id)
        except AgentFailed as error:
            return LsnReport(None, [], [f"nothing is known of its LSN: {error}"])


def _blocking(obstacles: Sequence[Obstacle], *, force: bool) -> list[Obstacle]:
    """The gravest first."""
    ignored = {Severity.NOTICE, Severity.LOSS} if force else {Severity.NOTICE}
    found = (obstacle for obstacle in obstacles if obstacle.severity not in ignored)
    return sorted(found, key=lambda obstacle: obstacle.severity.value)


def _describe(blocking: Sequence[Obstacle]) -> str:
    reasons = [obstacle.reason for obstacle in blocking[:_REASONS_IN_A_REFUSAL]]
    if more := len(blocking) - len(reasons):
        reasons.append(f"and {more} more, which net-report lists")
    may_be_forced = blocking[0].severity is Severity.LOSS
    return "; ".join(reasons) + " (force overrides this)" * may_be_forced
