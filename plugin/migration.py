"""Moving a network from DHCP agents to an LSN, and back. The new side is always built first."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from neutron_lib import exceptions

from ..db.backend_records import BackendRecords
from ..db.side_records import SideRecords
from ..model.messages.fields import canonical_id
from ..model.rules.eligibility import Obstacle, Severity
from ..model.sides import Side
from ..rpc.lsn_api import AgentFailed, LsnAgentClient
from .api.network_report import NetworkReport
from .builder import DhcpMetadataBuilder
from .exceptions import LsnAgentUnavailable, LsnConflict, LsnMoveFailed, LsnUnsuitable
from .feed import blocks
from .moves import losses
from .moves.checks import MoveChecks, blocking
from .moves.move import Move, Step, busy
from .placement.cloud import CloudReader, read_network
from .placement.picture import Agent
from .server.database import SeparateDatabase

LOG = logging.getLogger(__name__)

_REASONS_IN_A_REFUSAL = 20
_REFUSALS: dict[Severity, Any] = {
    Severity.UNSUITABLE: LsnUnsuitable,
    Severity.UNKNOWN: LsnAgentUnavailable,
}


class MigrationManager:
    """Migrates or rolls back one network, for one API request."""

    def __init__(self, context: Any, network_id: str, client: LsnAgentClient) -> None:
        self._context = context
        self._network_id = canonical_id(network_id)
        self._client = client
        self._records = SideRecords(SeparateDatabase())
        self._builder = DhcpMetadataBuilder(context, network_id, client)

    def report(self) -> dict[str, Any]:
        return NetworkReport(read_network(self._context, self._network_id), self._client).as_dict()

    def validate(self, *, force: bool = False) -> None:
        """Raises what `migrate` would refuse with."""
        checks = self._check_anew()
        obstacles = list(checks.against_migration)
        if not blocking(obstacles, force=True):
            obstacles += self._losses(self._destination(checks))
        self._refuse(obstacles, force)

    def migrate(self, *, force: bool = False) -> None:
        self._refuse_if_held()
        self.validate(force=force)
        move = Move(self._records, self._network_id)
        with move.held():
            checks = self._check_anew()  # Someone else may have finished before we took hold.
            self._refuse(checks.against_migration, force)
            if is_new := checks.network.side is not Side.MIGRATING:
                self._record_the_start(move, checks)

            def check_and_go() -> None:
                if is_new:  # Only from now on do the guards refuse subnets that it cannot serve.
                    self._refuse(self._check_anew().against_migration, force)
                self._to_lsn(move, accepts_losses=force)

            self._attempt(move, check_and_go, lambda: self._to_agents(move), "DHCP agents")

    def roll_back(self) -> None:
        self._refuse_if_held()
        self._refuse(self._check_anew().against_rollback, force=False)
        move = Move(self._records, self._network_id)
        with move.held():
            checks = self._check_anew()
            self._refuse(checks.against_rollback, force=False)
            # An operator may have chosen this agent, against the network's zones.
            former = checks.destinations.best
            self._attempt(
                move, lambda: self._to_agents(move), lambda: self._to_lsn(move, former), "its LSN"
            )

    def _record_the_start(self, move: Move, checks: MoveChecks) -> None:
        agent, hosts = self._destination(checks), [a.host for a in checks.network.dhcp_agents]
        # Only a move that needs a relay shows that an administrator vouches for the VLAN.
        vouched = {"is_provider": True} if agent.capabilities.physical_networks else {}
        BackendRecords(SeparateDatabase()).put(self._network_id, backend=agent.backend, **vouched)
        move.begin(Step.CHECK, side=Side.MIGRATING.value, legacy_hosts=hosts)

    def _to_lsn(
        self, move: Move, fallback: Agent | None = None, *, accepts_losses: bool = True
    ) -> None:
        checks, builder = self._check_anew(), self._builder
        if (agent := checks.destinations.best or fallback) is None:
            raise AgentFailed(checks.why_no_destination)
        move.begin(Step.BUILD, side=Side.MIGRATING.value)
        builder.build_lsn(agent)
        move.begin(Step.BIND_LSN_AGENT)
        builder.bind_lsn_agent(agent)
        if not accepts_losses:  # Building may have taken long, and shows what the servers refuse.
            self._refuse(self._losses(agent), force=False)
        move.begin(Step.RELEASE_DHCP_AGENTS)
        builder.release_dhcp_agents()
        move.begin(Step.PLUG_IN)
        builder.activate_lsn(agent)
        # A port can change until the switch, so only this check is final.
        if not accepts_losses and (lost := blocking(self._losses(agent), force=False)):
            raise AgentFailed(_describe(lost))
        move.begin(Step.SPARE_PORTS)
        builder.delete_spare_ports()
        move.begin(Step.DONE, side=Side.LSN.value)

    def _to_agents(self, move: Move) -> None:
        """A rollback needs neither the back end nor the LSN agent, since they may have failed."""
        agent, builder = self._check_anew().reporting_agent, self._builder
        move.begin(Step.RELEASE_LSN_AGENT, side=Side.LEAVING.value)
        builder.release_lsn_agent()
        move.begin(Step.START_DHCP_AGENTS)
        builder.start_dhcp_agents(self._check_anew().dhcp_agents_to_return_to)
        move.begin(Step.SPARE_PORTS)
        builder.delete_spare_ports()
        move.begin(Step.DISCARD, side=Side.RETURNED.value)
        blocks.hand_to_dhcp_agents(self._context, self._network_id)
        try:
            if agent:
                # With this network gone, another agent may have become the servers' writer.
                builder.discard_lsn(CloudReader(self._context).writer_for(agent) or agent)
                move.begin(Step.DONE)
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
                network=self._network_id, step=repr(step.value), reason=error, outcome=outcome
            ) from error

    def _check_anew(self) -> MoveChecks:
        return MoveChecks(read_network(self._context, self._network_id))

    def _destination(self, checks: MoveChecks) -> Agent:
        if (agent := checks.destinations.best) is None:
            raise LsnAgentUnavailable(network=self._network_id, reason=checks.why_no_destination)
        return agent

    def _losses(self, agent: Agent) -> list[Obstacle]:
        return losses.of_one(self._client, self._network_id, agent.host)

    def _refuse(self, obstacles: list[Obstacle], force: bool) -> None:
        if found := blocking(obstacles, force=force):
            kind = _REFUSALS.get(found[0].severity, LsnConflict)
            raise kind(network=self._network_id, reason=_describe(found))

    def _refuse_if_held(self) -> None:
        if self._records.get(self._network_id).is_held:
            raise busy(self._network_id)


def _describe(obstacles: Sequence[Obstacle]) -> str:
    reasons = [obstacle.reason for obstacle in obstacles[:_REASONS_IN_A_REFUSAL]]
    if more := len(obstacles) - len(reasons):
        reasons.append(f"and {more} more, which net-report lists")
    may_be_forced = obstacles[0].severity is Severity.LOSS
    return "; ".join(reasons) + " (force overrides this)" * may_be_forced
