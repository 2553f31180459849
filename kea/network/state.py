"""What is remembered of one network, and the look-ups that passes and reports share."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ...backend.contract import Desired, Mode
from ...backend.kit.identities import Coverage
from ...model.resources import Port, Subnet
from ..addresses import held_back
from ..addresses.held_back import Hold
from ..desired.auxiliary import Verdicts
from ..desired.planner import Plan, Planner
from ..desired.subnets import kea_subnet
from ..encoding.records import KeaSubnet
from ..replicas import leased, plan, unconfirmed
from ..replicas.attempt import Attempt
from ..replicas.changes import Change
from ..replicas.replica import Replica
from .prefixes import Prefixes
from .shared import Shared


class Target(NamedTuple):
    """What each server should hold."""

    desired: Desired | None
    subnets: Mapping[str, KeaSubnet]
    plan: Plan
    relays: Verdicts

    def changes(self, replica: Replica) -> Iterator[Change]:
        if self.desired is None:
            return plan.changes(replica, {}, {})
        cidrs = [subnet.cidr for subnet in self.subnets.values()]
        tables = unconfirmed.added_to(self.plan.tables, self.desired, replica, cidrs)
        return plan.changes(replica, self.subnets, tables)


NOTHING = Target(None, {}, Plan({}), {})


class KeaNetwork:
    def __init__(self, network_id: str, shared: Shared) -> None:
        self.network_id = network_id
        self.shared = shared
        self.replicas = [Replica(each.catalogue, network_id) for each in shared.servers.values()]
        self.prefixes = Prefixes(network_id, shared)
        self.planner = Planner()
        #: As of the last pass or report. None if that has not come so far.
        self.coverage: Coverage | None = None

    def invalidate(self) -> None:
        self.prefixes.invalidate()
        for replica in self.replicas:
            replica.forget()

    def reservations(
        self, desired: Desired, subnets: Mapping[str, Subnet], attempt: Attempt
    ) -> Plan:
        """What the servers hold decides between a port's addresses, so that its guest keeps one."""
        if desired.mode is not Mode.ACTIVE:
            return Plan({})
        held = [replica.tables for replica in attempt.replicas]
        if is_fresh := attempt.is_fresh:
            held.append(leased.earlier_choices(desired.snapshot, subnets, attempt))
        return self.planner.plan(
            desired, subnets, held, held_is_new=is_fresh, can_reserve_twice=attempt.reserves_twice
        )

    def kea_subnets(self, desired: Desired, subnets: Mapping[str, Subnet]) -> dict[str, KeaSubnet]:
        settings, stamp = self.shared.settings, self.replicas[0].catalogue.cloud_id().value
        marks = settings.capabilities, settings.deployment_id, stamp
        return {
            key: kea_subnet(desired.snapshot, subnet, desired.settings, *marks)
            for key, subnet in subnets.items()
        }

    def held_back_ports(self, desired: Desired, planned: Plan) -> dict[str, Hold]:
        """By id, the ports that must wait while a server may answer from a former reservation."""
        formers, capabilities = self.shared.formers, self.shared.settings.capabilities
        return held_back.holds(desired.snapshot, planned, formers, capabilities)

    def deaf(self, attempt: Attempt) -> dict[Replica, str]:
        """Why each of these servers hears no guest."""
        found: dict[Replica, str] = {}

        def ask(replica: Replica) -> None:
            if why := self.shared.servers[replica.server].hearing.why_deaf():
                found[replica] = why

        attempt.on_each(ask)
        return found

    def reserved(self, ports: Iterable[Port]) -> Iterator[Port]:
        """The ports for which a server was last seen to have every address."""
        tables = [table for replica in self.replicas for table in replica.tables.values()]
        for port in ports:
            keys = self.planner.identifiers_of(port)
            held = filter(None, (table.get(key) for table in tables for key in keys))
            addresses = {a for each in held if each.port_id == port.id for a in each.addresses}
            if all(fixed.ip_address in addresses for fixed in port.fixed_ips):
                yield port
