"""One network's LSN: the same subnets and reservations on each server, and its identities."""

import contextlib
import functools
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..backend.contract import Desired, Drift, Lsn, Mode, Result
from ..backend.errors import BackendError, BackendRefused, IncompleteSnapshot, RetryLater
from ..db.database import DatabaseError
from ..model.eligibility import OUTSIDE_ALLOWED_PREFIXES, OVERLAPS
from ..model.findings import Finding, Link, State
from ..model.lsn import Unserved
from ..model.prefixes import UNDELEGATED, is_allowed
from ..model.resources import Port, Subnet
from . import (
    aliases,
    auxiliary,
    held_back,
    leased,
    losses,
    port_report,
    readiness,
    unconfirmed,
    unserved,
)
from .attempt import Attempt
from .auxiliary import Verdicts
from .catalogue import Entry
from .haproxy.identities import Identities
from .haproxy.port_report import on_proxies
from .haproxy.result import with_identities
from .held_back import Hold
from .hosts import Change
from .planner import Plan, Planner
from .records import KeaSubnet
from .replica import ForeignNetwork, Replica
from .sent import Sent
from .server import CommandRefused, Server
from .shared import Shared
from .subnets import kea_subnet, version_of


class KeaLsn(Lsn):
    def __init__(self, network_id: str, shared: Shared, identities: Identities) -> None:
        self._network_id = network_id
        self._shared = shared
        self._replicas = [Replica(each.catalogue, network_id) for each in shared.servers.values()]
        self._claims = shared.claims
        self._settings = shared.settings
        self._identities = identities
        self._planner = Planner()
        self._sent = Sent(network_id, shared.formers)
        #: Held while Kea is written, since a watcher may refill a server between two passes.
        self._writing = threading.Lock()
        #: What the last pass wanted, unless another agent may have written since.
        self._last: tuple[Desired, Mapping[str, KeaSubnet], Plan] | None = None
        #: By server, its epoch in which it was last brought up to date.
        self._filled_in: dict[Server, int] = {}
        #: The prefixes that another subnet has. An audit looks again.
        self._taken: set[str] = set()

    def apply(self, desired: Desired) -> Result:
        if desired.mode is Mode.IDENTITIES_ONLY and not self._settings.haproxy.sockets:
            return Result()
        self._shared.load()
        result: Result | BackendError = Result()
        if desired.mode is Mode.IDENTITIES_ONLY:
            self._claims.reload(self._network_id)
            self._last = None
        else:
            result = self._apply_dhcp(desired)
        held = self._holds(desired)
        subnets = desired.snapshot.subnets.values()
        claimed = [subnet for subnet in subnets if self._claims.has(self._network_id, subnet.cidr)]
        outcome = self._identities.apply(held_back.without_identities(desired, held), claimed)
        if isinstance(result, BackendError):
            raise result
        if any(desired.snapshot.has_guest(address, "") for address in outcome.at_risk):
            result = replace(result, retry=result.retry or self._shared.roster.why_waiting())
        return with_identities(held_back.applied_to(result, held), outcome, desired)

    def needs_refill(self, server: Server) -> bool:
        return self._last is not None and self._filled_in.get(server) != server.epoch

    def refill(self, server: Server) -> None:
        """Give the server what the last pass wanted. Unlike a pass, this needs no database."""
        if self._writing.locked():
            return
        with self._writing:
            if not (last := self._last):
                return
            desired, wanted, plan = last
            # Only a pass may claim a prefix, or decide that a guest is gone.
            wanted = {k: s for k, s in wanted.items() if self._may_put_back(s.cidr)}
            desired = replace(desired, keeps=lambda *guest: not last[0].snapshot.has_guest(*guest))
            self._filled_in[server] = server.epoch
            replicas = [replica for replica in self._replicas if replica.server is server]
            with self._attempting(replicas, fresh_listing=False) as attempt:
                self._make(desired, attempt, wanted, plan)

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
            plan = self._plan(desired, subnets, attempt)
            relays = self._judge_relays(desired, subnets, attempt)
            wanted = auxiliary.added_to(self._kea_subnets(desired, subnets), relays, plan.tables)
        for replica in attempt.replicas:
            for change in self._changes(desired, replica, wanted, plan):
                yield Drift("kea", f"{replica.server.url}: {change.description}")
        if desired:
            self._shared.formers.load()
            desired = held_back.without_identities(desired, self._holds(desired))
        yield from self._identities.diff(desired, subnets.values())
        self.invalidate()

    def inspect_port(self, desired: Desired, port: Port) -> Iterator[Finding]:
        attempt = Attempt.begin(self._replicas, fresh_listing=True)
        subnets, refusals = self._servable(desired, attempt)
        plan = self._plan(desired, subnets, attempt)
        planned, relays = plan.ports.get(port.id), self._judge_relays(desired, subnets, attempt)
        wanted = auxiliary.added_to(self._kea_subnets(desired, subnets), relays, plan.tables)
        yield from port_report.findings(desired.snapshot, port, planned, wanted, refusals, attempt)
        yield from port_report.of_relays(port, relays, attempt)
        self._shared.formers.load()
        own = (subnets[fixed.subnet_id] for fixed in port.fixed_ips if fixed.subnet_id in subnets)
        for _, why in readiness.unheard(own, attempt, self._deaf(attempt)):
            yield Finding(Link.DHCP, State.BROKEN, why, "See Kea's log, and its interfaces-config.")
        if hold := self._holds(desired).get(port.id):
            yield hold.as_finding()
        yield from on_proxies(self._identities.fleet, desired, port, subnets.values())

    def losses(self, desired: Desired) -> Iterator[Unserved]:
        attempt = Attempt.begin(self._replicas, fresh_listing=False)
        attempt.reuses_listings = True
        subnets, refusals = self._servable(desired, attempt)
        plan = self._plan(desired, subnets, attempt)
        yield from losses.of(desired, refusals, plan, attempt, self._identities.fleet)
        yield from unserved.of_relays(self._judge_relays(desired, subnets, attempt))

    def guests(self) -> set[str] | None:
        attempt = Attempt.begin(self._replicas, fresh_listing=False)
        tables = [table for replica in attempt.replicas for table in replica.tables.values()]
        found = {a for table in tables for each in table.values() for a in each.addresses}
        return None if attempt.failures and not found else found  # Another server may have some.

    def remove(self) -> bool:
        self._shared.roster.load()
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
        self._last = None
        self._sent.forget()
        self._shared.formers.invalidate()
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

    def _may_put_back(self, cidr: str) -> bool:
        return self._claims.has(self._network_id, None if auxiliary.is_auxiliary(cidr) else cidr)

    def _remove_dhcp(self) -> bool:
        self._shared.load()
        with self._writing:
            self._last = None
            self._forget_servers()
            with self._attempting(self._replicas, fresh_listing=False) as attempt:
                self._make(None, attempt, {}, Plan({}))
            self._sent.after_writing(attempt)
            self._shared.relays.take(self._network_id, (), attempt)
        self._keep_claims((), has_deleted=bool(attempt.made))
        for replica in attempt.replicas:
            replica.catalogue.network_ids.discard(self._network_id)
        self._store()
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
        with self._writing:
            with self._attempting(self._replicas, fresh_listing=False) as attempt:
                result = self._write(desired, attempt)
            # A refusal may only show that someone else has changed the server since we read it.
            if any(isinstance(error, CommandRefused) for error in attempt.failures.values()):
                with self._attempting(self._replicas, fresh_listing=True) as attempt:
                    result = self._write(desired, attempt)
        try:
            self._store()
        except DatabaseError as error:
            if isinstance(result, Result):
                return replace(result, retry=result.retry or RetryLater(str(error)))
        return result

    def _store(self) -> None:
        self._claims.store(self._network_id)
        self._shared.formers.store_additions()

    @contextlib.contextmanager
    def _attempting(self, replicas: Sequence[Replica], *, fresh_listing: bool) -> Iterator[Attempt]:
        attempt = Attempt.begin(replicas, fresh_listing=fresh_listing)
        try:
            attempt.on_each(lambda replica: self._shared.servers[replica.server].silence.ensure())
            yield attempt
        except RetryLater:  # It may have come between two writes that belong together.
            self._forget_servers()
            raise
        finally:
            for replica in replicas:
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
        self._last = None
        # Auxiliary subnets are in nobody's way, and which are wanted is not known yet.
        later = {k: t for r in attempt.replicas for k, t in r.tables.items() if auxiliary.is_key(k)}
        self._sent.before_removing_subnets(attempt, {*possible, *later})
        attempt.make(lambda replica: replica.subnet_removals(possible, {**lost[replica], **later}))
        cidrs |= {replica.cidr_of(key) for replica in attempt.replicas for key in lost[replica]}
        self._keep_claims(cidrs, has_deleted=bool(attempt.made))
        subnets = {key: s for key, s in candidates.items() if self._claim(attempt, s)}
        refusals |= dict.fromkeys(candidates.keys() - subnets.keys(), OVERLAPS)
        was_held = any(map(attempt.holds, refusals))
        plan = self._plan(desired, subnets, attempt)
        posts = auxiliary.signposts(desired.snapshot, subnets)
        relays = self._shared.relays.take(self._network_id, posts, attempt)
        wanted = auxiliary.added_to({key: possible[key] for key in subnets}, relays, plan.tables)
        self._last, self._shared.written[self._network_id] = (desired, wanted, plan), self
        self._make(desired, attempt, wanted, plan)
        self._sent.after_writing(attempt)
        self._filled_in |= {replica.server: attempt.epochs[replica] for replica in attempt.replicas}
        self._keep_claims(cidrs, has_deleted=was_held)
        for replica in attempt.replicas:
            for obstacle in replica.obstacles.values():
                if isinstance(obstacle, Entry):
                    self._claims.wait_for(obstacle.network_id or "", self._network_id)
        return self._outcome(desired, attempt, candidates, refusals, plan, relays)

    def _judge_relays(
        self, desired: Desired, subnets: Mapping[str, Subnet], attempt: Attempt
    ) -> Verdicts:
        posts = auxiliary.signposts(desired.snapshot, subnets)
        return self._shared.relays.judge(self._network_id, posts, attempt)

    def _make(
        self, desired: Desired | None, attempt: Attempt, wanted: Mapping[str, KeaSubnet], plan: Plan
    ) -> None:
        cidrs = {key: subnet.cidr for key, subnet in wanted.items()}
        self._sent.before_writing(attempt, plan.tables, cidrs)
        attempt.make(lambda replica: self._changes(desired, replica, wanted, plan))

    def _keep_claims(self, cidrs: Collection[str], *, has_deleted: bool) -> None:
        given_up = self._claims.keep_only(self._network_id, cidrs, has_deleted=has_deleted)
        self._shared.sweep(given_up)
        for cidr in given_up:
            self._shared.relays.reconsider(cidr, self._network_id)

    def _holds(self, desired: Desired) -> dict[str, Hold]:
        return held_back.holds(desired.snapshot, self._shared.formers, self._settings.capabilities)

    def _outcome(
        self,
        desired: Desired,
        attempt: Attempt,
        candidates: Mapping[str, Subnet],
        refusals: Mapping[str, str],
        plan: Plan,
        relays: Verdicts,
    ) -> Result | BackendError:
        deaf = self._deaf(attempt)
        failure = attempt.failure_for(set(map(version_of, candidates.values())) or [4])
        if failure and (desired.mode is not Mode.ACTIVE or not any(map(attempt.holds, candidates))):
            return failure
        if desired.mode is Mode.STANDBY:  # The move is undone, before guests lose their server.
            for key in sorted(key for key in candidates if not attempt.holds(key)):
                reason = refusals.get(key, "no server takes it")
                return BackendRefused(f"subnet {candidates[key].cidr} would have no DHCP: {reason}")
            for cidr, reason in readiness.unheard(candidates.values(), attempt, deaf):
                return BackendRefused(f"subnet {cidr} would have no DHCP: {reason}")
        # The watcher has a server refilled that was down. One that has refused is tried again.
        refused = (e for e in attempt.failures.values() if isinstance(e, CommandRefused))
        problem = failure or next(refused, None)
        retry = RetryLater(str(problem)) if problem else None
        if desired.mode is not Mode.ACTIVE:
            return Result(corrected=attempt.corrections(), retry=retry)
        capabilities = self._settings.capabilities
        lacks = [
            *unserved.of_subnets(desired, refusals, attempt.replicas, capabilities),
            *unserved.of_metadata(desired, refusals, capabilities),
            *unserved.of_ports(plan, attempt.replicas),
            *unserved.of_relays(relays),
        ]
        unheard = readiness.unheard(candidates.values(), attempt, deaf)
        lacks += (Unserved(f"subnet {cidr}", f"no DHCP, since {why}") for cidr, why in unheard)
        hearing = [replica for replica in attempt.replicas if replica not in deaf]
        is_served = functools.partial(readiness.is_served, desired, plan, hearing)
        return Result(is_served, lacks, attempt.corrections(), retry)

    def _deaf(self, attempt: Attempt) -> dict[Replica, str]:
        """Why each of these servers hears no guest."""
        found: dict[Replica, str] = {}

        def ask(replica: Replica) -> None:
            if why := self._shared.servers[replica.server].hearing.why_deaf():
                found[replica] = why

        attempt.on_each(ask)
        return found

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
        if self._claims.claim(self._network_id, subnet.cidr, overlapping):
            self._shared.relays.reconsider(subnet.cidr, self._network_id)
        else:
            self._taken.add(subnet.cidr)
        return subnet.cidr not in self._taken

    def _plan(self, desired: Desired, subnets: Mapping[str, Subnet], attempt: Attempt) -> Plan:
        if desired.mode is not Mode.ACTIVE:
            return Plan({})
        held = [replica.tables for replica in attempt.replicas]
        if is_fresh := any(replica.is_fresh for replica in attempt.replicas):
            held.append(leased.earlier_choices(desired.snapshot, subnets, attempt))
        twice = functools.partial(aliases.can_reserve_twice, attempt)
        return self._planner.plan(
            desired, subnets, held, held_is_new=is_fresh, can_reserve_twice=twice
        )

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
