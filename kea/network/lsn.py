"""One network's LSN: its DHCP in Kea, and its identities on the proxies."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ...backend.contract import Desired, Drift, Lsn, Mode, Result
from ...backend.errors import BackendError, RetryLater
from ...db.database import DatabaseError
from ...haproxy import unserved as metadata
from ...haproxy.identities import Identities
from ...haproxy.port_report import on_proxies
from ...haproxy.result import with_identities
from ...model.findings import Finding, Link, State
from ...model.lsn import Unserved
from ...model.resources import Port, Subnet
from ..addresses import held_back
from ..addresses.held_back import Hold
from ..api.trial import why_refused_anywhere
from ..desired import losses, unserved
from ..desired.planner import Plan
from ..desired.subnets import version_of
from ..encoding.records import PortOption
from ..replicas.attempt import Attempt
from . import port_report, readiness
from .network_dhcp import NOTHING, NetworkDhcp
from .shared import Shared


class KeaLsn(Lsn):
    def __init__(self, network_id: str, shared: Shared, identities: Identities) -> None:
        self._network_id = network_id
        self._shared = shared
        self._dhcp = NetworkDhcp(network_id, shared)
        self._identities = identities

    def apply(self, desired: Desired) -> Result:
        shared, is_unowned = self._shared, desired.mode is Mode.IDENTITIES_ONLY
        if is_unowned and not shared.settings.haproxy.sockets:
            return Result()
        shared.load()
        result, error = Result(), None
        if is_unowned:
            shared.claims.reload(self._network_id)
            self._dhcp.stop_refilling()
        else:
            result, error = self._apply_dhcp(desired)
        held = self._holds(desired, self._dhcp.last_plan)
        subnets = desired.snapshot.subnets.values()
        outcome = self._identities.apply(
            held_back.without_identities(desired, held),
            [subnet for subnet in subnets if shared.claims.has(self._network_id, subnet.cidr)],
            # Until a server has been read, any address may still go to an earlier guest.
            takes_new=is_unowned or self._dhcp.sent.has_read_ipv4,
        )
        if error:  # Only now, so that no stale identity waits for Kea.
            raise error
        if any(desired.snapshot.has_guest(address, "") for address in outcome.at_risk):
            result = replace(result, retry=result.retry or shared.roster.why_waiting())
        return with_identities(held_back.applied_to(result, held), outcome, desired)

    def diff(self, desired: Desired | None) -> Iterator[Drift]:
        if desired and desired.mode is Mode.IDENTITIES_ONLY:
            return
        self.invalidate()
        attempt, target = Attempt.begin(self._dhcp.replicas, fresh_listing=True), NOTHING
        subnets: dict[str, Subnet] = {}
        if failure := attempt.failure_for([4]):
            raise failure
        if desired:
            subnets, _ = self._dhcp.prefixes.servable(desired, attempt)
            target = self._dhcp.target(desired, subnets, attempt)
            self._shared.formers.load()
            desired = held_back.without_identities(desired, self._holds(desired, target.plan))
        for replica in attempt.replicas:
            for change in target.changes(replica):
                yield Drift("kea", f"{replica.server.url}: {change.description}")
        yield from self._identities.diff(desired, subnets.values())
        self.invalidate()

    def inspect_port(self, desired: Desired, port: Port) -> Iterator[Finding]:
        attempt = Attempt.begin(self._dhcp.replicas, fresh_listing=True)
        subnets, refusals = self._dhcp.prefixes.servable(desired, attempt)
        _, wanted, plan, relays = self._dhcp.target(desired, subnets, attempt)
        planned = plan.ports.get(port.id)
        yield from port_report.findings(desired.snapshot, port, planned, wanted, refusals, attempt)
        yield from port_report.of_relays(port, relays, attempt)
        own = (subnets[fixed.subnet_id] for fixed in port.fixed_ips if fixed.subnet_id in subnets)
        for _, why in readiness.unheard(own, attempt, self._dhcp.deaf(attempt)):
            yield Finding(Link.DHCP, State.BROKEN, why, "See Kea's log, and its interfaces-config.")
        self._shared.formers.load()
        if hold := self._holds(desired, plan).get(port.id):
            yield hold.as_finding()
        yield from on_proxies(self._identities.fleet, desired, port, subnets.values())

    def losses(self, desired: Desired) -> Iterator[Unserved]:
        attempt = Attempt.begin(self._dhcp.replicas, fresh_listing=False)
        attempt.reuses_listings = True
        subnets, refusals = self._dhcp.prefixes.servable(desired, attempt)
        target = self._dhcp.target(desired, subnets, attempt)
        plan, capabilities = target.plan, self._shared.settings.capabilities
        yield from losses.of_subnets(desired, refusals, capabilities)
        failures = [each.failure or each.nova_failure for each in self._identities.fleet.proxies]
        yield from metadata.losses(desired, refusals, capabilities, failures)
        if failure := attempt.failure_for(set(map(version_of, subnets.values())) or [4]):
            raise failure

        @functools.cache
        def why_rejected(version: int, option: PortOption) -> list[str | None]:
            return [why_refused_anywhere(r.server, option) for r in attempt.of_version(version)]

        yield from unserved.of_ports(plan, attempt.rejections, attempt.crowded_out(plan.tables))
        yield from losses.of_ports(plan, subnets, why_rejected)
        yield from unserved.of_relays(target.relays)

    def guests(self) -> set[str] | None:
        attempt = Attempt.begin(self._dhcp.replicas, fresh_listing=False)
        tables = [table for replica in attempt.replicas for table in replica.tables.values()]
        found = {a for table in tables for each in table.values() for a in each.addresses}
        return None if attempt.failures and not found else found  # Another server may have some.

    def remove(self) -> bool:
        self._shared.roster.load()
        try:
            had_identities = self._identities.remove()
        finally:  # A proxy that is cut off must not leave Kea answering.
            had_subnets = self._dhcp.remove()
        return had_subnets or had_identities

    def invalidate(self) -> None:
        self._dhcp.invalidate()
        self._identities.invalidate()

    def withdraw_identities(self) -> None:
        self._identities.withdraw_stale()

    def invalidate_identities(self) -> None:
        self._dhcp.stop_refilling()
        self._dhcp.sent.forget()
        self._identities.disown()

    def may_exist(self) -> bool:
        listed = (replica.catalogue.network_ids for replica in self._dhcp.replicas)
        return any(self._network_id in each for each in listed) or self._identities.may_exist()

    def may_be_running(self, ports: Iterable[Port]) -> Iterable[Port]:
        ports = list(ports)
        inactive = (port for port in ports if not port.is_active)
        return [*(port for port in ports if port.is_active), *self._dhcp.reserved(inactive)]

    def _apply_dhcp(self, desired: Desired) -> tuple[Result, BackendError | None]:
        outcome = self._dhcp.apply(desired)
        error = outcome.error()
        result = Result() if error else outcome.result(self._shared.settings.capabilities)
        try:
            self._shared.store(self._network_id)
        except DatabaseError as failure:
            result = replace(result, retry=result.retry or RetryLater(str(failure)))
        return result, error

    def _holds(self, desired: Desired, plan: Plan) -> dict[str, Hold]:
        shared = self._shared
        return held_back.holds(desired.snapshot, plan, shared.formers, shared.settings.capabilities)
