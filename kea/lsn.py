"""One network's LSN: the same subnets and reservations on each server, and its identities."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..backend.contract import Desired, Drift, Lsn, Mode, Result
from ..backend.errors import BackendError, BackendRefused, IncompleteSnapshot, RetryLater
from ..db.database import DatabaseError
from ..model.eligibility import OUTSIDE_ALLOWED_PREFIXES, OVERLAPS
from ..model.findings import Finding
from ..model.lsn import Unserved
from ..model.prefixes import UNDELEGATED, is_allowed
from ..model.resources import Port, Subnet
from ..model.serving import needs_lease
from . import losses, port_report, unconfirmed, unserved
from .attempt import Attempt
from .catalogue import Catalogue, Entry
from .claims import Claims
from .haproxy.identities import Identities
from .haproxy.port_report import on_proxies
from .haproxy.result import with_identities
from .hosts import Change
from .planner import Plan, Planner
from .records import KeaSubnet
from .replica import ForeignNetwork, Replica
from .roster import Roster
from .server import CommandRefused
from .settings import KeaSettings
from .subnets import kea_subnet, version_of


class KeaLsn(Lsn):
    def __init__(
        self,
        network_id: str,
        catalogues: Sequence[Catalogue],
        claims: Claims,
        roster: Roster,
        settings: KeaSettings,
        identities: Identities,
    ) -> None:
        self._network_id = network_id
        self._replicas = [Replica(catalogue, network_id) for catalogue in catalogues]
        self._claims = claims
        self._roster = roster
        self._settings = settings
        self._identities = identities
        self._planner = Planner()
        #: The prefixes that another subnet has. An audit looks again.
        self._taken: set[str] = set()

    def apply(self, desired: Desired) -> Result:
        if desired.mode is Mode.IDENTITIES_ONLY and not self._settings.haproxy.sockets:
            return Result()
        self._roster.load()
        self._claims.load()
        result: Result | BackendError = Result()
        if desired.mode is Mode.IDENTITIES_ONLY:
            self._claims.reload(self._network_id)
        else:
            result = self._apply_dhcp(desired)
        subnets = desired.snapshot.subnets.values()
        claimed = [subnet for subnet in subnets if self._claims.has(self._network_id, subnet.cidr)]
        outcome = self._identities.apply(desired, claimed)
        if isinstance(result, BackendError):
            raise result
        if any(desired.snapshot.has_guest(address, "") for address in outcome.at_risk):
            result = replace(result, retry=result.retry or self._roster.why_waiting())
        return with_identities(result, outcome, desired)

    def diff(self, desired: Desired | None) -> Iterator[Drift]:
        if desired and desired.mode is Mode.IDENTITIES_ONLY:
            return
        self.invalidate()
        attempt, plan = Attempt.begin(self._replicas, fresh_listing=True), Plan({})
        subnets: dict[str, Subnet] = {}
        wanted: dict[str, KeaSubnet] = {}
        if failure := attempt.failure_for([4]):
            raise failure
        if desired:
            subnets, _ = self._servable(desired, attempt)
            wanted = self._kea_subnets(desired, subnets)
            plan = self._plan(desired, subnets, attempt)
        for replica in attempt.replicas:
            for change in self._changes(desired, replica, wanted, plan):
                yield Drift("kea", f"{replica.server.url}: {change.description}")
        yield from self._identities.diff(desired, subnets.values())
        self.invalidate()

    def inspect_port(self, desired: Desired, port: Port) -> Iterator[Finding]:
        attempt = Attempt.begin(self._replicas, fresh_listing=True)
        subnets, refusals = self._servable(desired, attempt)
        planned = self._plan(desired, subnets, attempt).ports.get(port.id)
        wanted = self._kea_subnets(desired, subnets)
        yield from port_report.findings(desired.snapshot, port, planned, wanted, refusals, attempt)
        yield from on_proxies(self._identities.fleet, desired, port, subnets.values())

    def losses(self, desired: Desired) -> Iterator[Unserved]:
        attempt = Attempt.begin(self._replicas, fresh_listing=False)
        attempt.reuses_listings = True
        subnets, refusals = self._servable(desired, attempt)
        plan = self._plan(desired, subnets, attempt)
        return losses.of(desired, refusals, plan, attempt, self._identities.fleet)

    def guests(self) -> set[str] | None:
        attempt = Attempt.begin(self._replicas, fresh_listing=False)
        tables = [table for replica in attempt.replicas for table in replica.tables.values()]
        found = {a for table in tables for each in table.values() for a in each.addresses}
        return None if attempt.failures and not found else found  # Another server may have some.

    def remove(self) -> bool:
        self._roster.load()
        try:
            had_identities = self._identities.remove()
        finally:  # A proxy that is cut off must not leave Kea answering.
            had_subnets = self._remove_dhcp()
        return had_subnets or had_identities

    def invalidate(self) -> None:
        self._forget_servers()
        self._identities.invalidate()

    def withdraw_identities(self) -> None:
        self._identities.withdraw_stale()

    def invalidate_identities(self) -> None:
        self._identities.disown()

    def may_exist(self) -> bool:
        in_kea = (self._network_id in replica.catalogue.network_ids for replica in self._replicas)
        return any(in_kea) or self._identities.may_exist()

    def may_be_running(self, ports: Iterable[Port]) -> Iterable[Port]:
        tables = [table for replica in self._replicas for table in replica.tables.values()]

        def is_reserved(port: Port) -> bool:
            keys = self._planner.identifiers_of(port)
            held = filter(None, (table.get(key) for table in tables for key in keys))
            addresses = {a for each in held if each.port_id == port.id for a in each.addresses}
            return all(fixed.ip_address in addresses for fixed in port.fixed_ips)

        return (port for port in ports if port.is_active or is_reserved(port))

    def _remove_dhcp(self) -> bool:
        self._claims.load()
        self._forget_servers()
        attempt = Attempt.begin(self._replicas, fresh_listing=False)
        attempt.make(lambda replica: replica.changes({}, {}))
        self._claims.keep_only(self._network_id, (), has_deleted=bool(attempt.made))
        for replica in attempt.replicas:
            replica.catalogue.network_ids.discard(self._network_id)
        self._claims.store(self._network_id)
        # A server that is only cut off from us goes on answering guests.
        for replica, error in attempt.failures.items():
            if isinstance(error, ForeignNetwork):
                continue
            if self._network_id in replica.catalogue.network_ids or not attempt.replicas:
                replica.catalogue.missed.add(self._network_id)
                raise error
        return bool(attempt.made)

    def _forget_servers(self) -> None:
        self._taken.clear()
        for replica in self._replicas:
            replica.forget()

    def _apply_dhcp(self, desired: Desired) -> Result | BackendError:
        attempt, result = self._attempt(desired, fresh_listing=False)
        # A refusal may only show that someone else has changed the server since we read it.
        if any(isinstance(error, CommandRefused) for error in attempt.failures.values()):
            attempt, result = self._attempt(desired, fresh_listing=True)
        return result

    def _attempt(
        self, desired: Desired, *, fresh_listing: bool
    ) -> tuple[Attempt, Result | BackendError]:
        attempt = Attempt.begin(self._replicas, fresh_listing=fresh_listing)
        try:
            return attempt, self._write(desired, attempt)
        except RetryLater:  # It may have come between two writes that belong together.
            self._forget_servers()
            raise
        finally:
            for replica in self._replicas:
                replica.end_pass()
            for replica in attempt.failures if attempt.made else ():
                replica.catalogue.missed.add(self._network_id)

    def _write(self, desired: Desired, attempt: Attempt) -> Result | BackendError:
        if desired.snapshot.may_lack_ports:
            held = (t.values() for replica in attempt.replicas for t in replica.tables.values())
            if any(each.port_id not in desired.snapshot.ports for table in held for each in table):
                raise IncompleteSnapshot
        candidates, refusals = self._candidates(desired, attempt)
        # A subnet that is gone makes room first, since a new one may have its prefix.
        possible = self._kea_subnets(desired, candidates)
        cidrs = {subnet.cidr for subnet in candidates.values()}
        lost = {r: unconfirmed.of_lost_subnets(desired, r, cidrs) for r in attempt.replicas}
        attempt.make(lambda replica: replica.subnet_removals(possible, lost[replica]))
        cidrs |= {replica.cidr_of(key) for replica in attempt.replicas for key in lost[replica]}
        self._claims.keep_only(self._network_id, cidrs, has_deleted=bool(attempt.made))
        subnets = {key: s for key, s in candidates.items() if self._claim(attempt, s)}
        refusals |= dict.fromkeys(candidates.keys() - subnets.keys(), OVERLAPS)
        was_held = any(map(attempt.holds, refusals))
        plan = self._plan(desired, subnets, attempt)
        wanted = {key: possible[key] for key in subnets}
        attempt.make(lambda replica: self._changes(desired, replica, wanted, plan))
        self._claims.keep_only(self._network_id, cidrs, has_deleted=was_held)
        for replica in attempt.replicas:
            for obstacle in replica.obstacles.values():
                if isinstance(obstacle, Entry):
                    self._claims.wait_for(obstacle.network_id or "", self._network_id)
        return self._outcome(desired, attempt, candidates, refusals, plan)

    def _outcome(
        self,
        desired: Desired,
        attempt: Attempt,
        candidates: Mapping[str, Subnet],
        refusals: Mapping[str, str],
        plan: Plan,
    ) -> Result | BackendError:
        failure = attempt.failure_for(set(map(version_of, candidates.values())) or [4])
        if failure and (desired.mode is not Mode.ACTIVE or not any(map(attempt.holds, candidates))):
            return failure
        if desired.mode is Mode.STANDBY:  # The move is undone, before guests lose their server.
            for key in sorted(key for key in candidates if not attempt.holds(key)):
                reason = refusals.get(key, "no server takes it")
                return BackendRefused(f"subnet {candidates[key].cidr} would have no DHCP: {reason}")
        # The watcher has a server refilled that was down. One that has refused is tried again.
        refused = (e for e in attempt.failures.values() if isinstance(e, CommandRefused))
        problem: Exception | None = failure or next(refused, None)
        try:
            self._claims.store(self._network_id)
        except DatabaseError as error:
            problem = problem or error
        retry = RetryLater(str(problem)) if problem else None
        if desired.mode is not Mode.ACTIVE:
            return Result(corrected=attempt.corrections(), retry=retry)
        capabilities = self._settings.capabilities
        lacks = [
            *unserved.of_subnets(desired, refusals, attempt.replicas, capabilities),
            *unserved.of_metadata(desired, refusals, capabilities),
            *unserved.of_ports(plan, attempt.replicas),
        ]
        is_served = functools.partial(_is_served, desired, plan, attempt.replicas)
        return Result(is_served, lacks, attempt.corrections(), retry)

    def _candidates(
        self, desired: Desired, attempt: Attempt
    ) -> tuple[dict[str, Subnet], dict[str, str]]:
        """The subnets to serve if their prefixes are free, and why others are not served."""
        candidates, refusals = {}, {}
        for key, subnet in sorted(desired.snapshot.subnets.items()):
            if not subnet.needs_dhcp:
                continue
            is_served = attempt.holds(key) or self._claims.has(self._network_id, subnet.cidr)
            if not self._settings.urls.get(version_of(subnet)):
                refusals[key] = "DHCPv6 needs [kea] dhcp6_urls"
            elif subnet.cidr == UNDELEGATED:
                refusals[key] = "no prefix has been delegated to it yet"
            # Narrowing the allowed prefixes must not cut off running guests.
            elif not (is_served or is_allowed(subnet.cidr, self._settings.allowed_prefixes)):
                refusals[key] = OUTSIDE_ALLOWED_PREFIXES
            # A network that is down keeps its prefixes, and gets no new ones.
            elif desired.mode is not Mode.DISABLED or is_served:
                candidates[key] = subnet
        return candidates, refusals

    def _servable(
        self, desired: Desired, attempt: Attempt
    ) -> tuple[dict[str, Subnet], dict[str, str]]:
        """As `_candidates`, without those whose prefix is another's. No prefix is claimed."""
        self._claims.load()
        subnets, refusals = self._candidates(desired, attempt)
        for key, subnet in list(subnets.items()):
            overlapping = attempt.overlapping(key, subnet.cidr)
            if self._claims.rival(self._network_id, subnet.cidr, overlapping) is not None:
                refusals[key] = OVERLAPS
                del subnets[key]
        return subnets, refusals

    def _claim(self, attempt: Attempt, subnet: Subnet) -> bool:
        if self._claims.has(self._network_id, subnet.cidr):
            return True
        if subnet.cidr in self._taken:
            return False
        overlapping = attempt.overlapping(subnet.id, subnet.cidr)
        if not attempt.of_version(version_of(subnet)):
            return True  # No server could be asked, and none is written to.
        if not self._claims.claim(self._network_id, subnet.cidr, overlapping):
            self._taken.add(subnet.cidr)
        return subnet.cidr not in self._taken

    def _plan(self, desired: Desired, subnets: Mapping[str, Subnet], attempt: Attempt) -> Plan:
        if desired.mode is not Mode.ACTIVE:
            return Plan({})
        held = [replica.tables for replica in attempt.replicas]
        is_fresh = any(replica.is_fresh for replica in attempt.replicas)
        return self._planner.plan(desired, subnets, held, held_is_new=is_fresh)

    def _changes(
        self, desired: Desired | None, replica: Replica, wanted: Mapping[str, KeaSubnet], plan: Plan
    ) -> Iterator[Change]:
        cidrs = [subnet.cidr for subnet in wanted.values()]
        tables = unconfirmed.added_to(plan.tables, desired, replica, cidrs) if desired else {}
        return replica.changes(wanted, tables)

    def _kea_subnets(self, desired: Desired, subnets: Mapping[str, Subnet]) -> dict[str, KeaSubnet]:
        stamp = self._replicas[0].catalogue.cloud_id().value
        return {
            key: kea_subnet(desired.snapshot, subnet, desired.settings, self._settings, stamp)
            for key, subnet in subnets.items()
        }


def _is_served(desired: Desired, plan: Plan, replicas: Sequence[Replica], port: Port) -> bool:
    """One server is enough for each of the port's reservations."""
    planned = plan.ports.get(port.id)
    if planned is None or not planned.reservations:
        return not needs_lease(desired.snapshot, port)
    return all(
        any(
            wanted is None or hosts.ours.get(wanted.identifier) == wanted
            for hosts in filter(None, (replica.hosts(subnet_id) for replica in replicas))
        )
        for subnet_id, wanted in planned.reservations.items()
    )
