"""One network's DHCP: the same subnets and reservations on each server."""

import contextlib
import functools
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...backend.contract import Desired, Mode
from ...backend.errors import IncompleteSnapshot, RetryLater
from ...model.resources import Port, Subnet
from ...model.rules.eligibility import OVERLAPS
from ..addresses.sent import Sent
from ..api.catalogue import Entry
from ..api.server import CommandRefused, Server
from ..desired import auxiliary
from ..desired.auxiliary import Verdicts
from ..desired.planner import Plan, Planner
from ..desired.subnets import kea_subnet
from ..encoding.records import KeaSubnet
from ..replicas import aliases, leased, unconfirmed
from ..replicas.attempt import Attempt
from ..replicas.hosts import Change
from ..replicas.replica import ForeignNetwork, Replica
from .outcome import Outcome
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
            return replica.changes({}, {})
        cidrs = [subnet.cidr for subnet in self.subnets.values()]
        tables = unconfirmed.added_to(self.plan.tables, self.desired, replica, cidrs)
        return replica.changes(self.subnets, tables)


NOTHING = Target(None, {}, Plan({}), {})


class NetworkDhcp:
    def __init__(self, network_id: str, shared: Shared) -> None:
        self._network_id = network_id
        self._shared = shared
        self.replicas = [Replica(each.catalogue, network_id) for each in shared.servers.values()]
        self.prefixes = Prefixes(network_id, shared)
        self.sent = Sent(network_id, shared.formers)
        self._planner = Planner()
        #: Held while Kea is written, since a watcher may refill a server between two passes.
        self._writing = threading.Lock()
        #: That of the last pass, unless another agent may have written since.
        self._target: Target | None = None
        #: By server, its epoch in which it was last brought up to date.
        self._filled_in: dict[Server, int] = {}

    @property
    def last_plan(self) -> Plan:
        return self._planner.last

    def apply(self, desired: Desired) -> Outcome:
        with self._writing:
            with self._attempting(self.replicas, fresh_listing=False) as attempt:
                outcome = self._write(desired, attempt)
            # A refusal may only show that someone else has changed the server since we read it.
            if any(isinstance(error, CommandRefused) for error in attempt.failures.values()):
                with self._attempting(self.replicas, fresh_listing=True) as attempt:
                    outcome = self._write(desired, attempt)
        return outcome

    def remove(self) -> bool:
        self._shared.load()
        with self._writing:
            self._target = None
            self.invalidate()
            with self._attempting(self.replicas, fresh_listing=False) as attempt:
                self._make(NOTHING, attempt)
            self.sent.after_writing(attempt)
            self._shared.relays.take(self._network_id, (), attempt)
        self.prefixes.keep_only((), has_deleted=bool(attempt.made))
        for replica in attempt.replicas:
            replica.catalogue.network_ids.discard(self._network_id)
        self._shared.store(self._network_id)
        # A server that is only cut off from us goes on answering guests.
        for replica, error in attempt.failures.items():
            if isinstance(error, ForeignNetwork):
                continue
            if self._network_id in replica.catalogue.network_ids or not attempt.replicas:
                replica.catalogue.missed.add(self._network_id)
                raise error
        return bool(attempt.made)

    def needs_refill(self, server: Server) -> bool:
        return self._target is not None and self._filled_in.get(server) != server.epoch

    def refill(self, server: Server) -> None:
        """Give the server what the last pass wanted. Unlike a pass, this needs no database."""
        if self._writing.locked():
            return
        with self._writing:
            if not ((last := self._target) and last.desired):
                return
            # Only a pass may claim a prefix, or decide that a guest is gone.
            subnets = {k: s for k, s in last.subnets.items() if self.prefixes.may_put_back(s.cidr)}
            has_guest = last.desired.snapshot.has_guest
            desired = replace(last.desired, keeps=lambda *guest: not has_guest(*guest))
            self._filled_in[server] = server.epoch
            replicas = [replica for replica in self.replicas if replica.server is server]
            with self._attempting(replicas, fresh_listing=False) as attempt:
                self._make(last._replace(desired=desired, subnets=subnets), attempt)

    def target(self, desired: Desired, subnets: Mapping[str, Subnet], attempt: Attempt) -> Target:
        """For a report. Nothing is claimed or written."""
        plan = self._plan(desired, subnets, attempt)
        posts = auxiliary.signposts(desired.snapshot, subnets)
        relays = self._shared.relays.judge(self._network_id, posts, attempt)
        wanted = auxiliary.added_to(self._kea_subnets(desired, subnets), relays, plan.tables)
        return Target(desired, wanted, plan, relays)

    def deaf(self, attempt: Attempt) -> dict[Replica, str]:
        """Why each of these servers hears no guest."""
        found: dict[Replica, str] = {}

        def ask(replica: Replica) -> None:
            if why := self._shared.servers[replica.server].hearing.why_deaf():
                found[replica] = why

        attempt.on_each(ask)
        return found

    def reserved(self, ports: Iterable[Port]) -> Iterator[Port]:
        """Those for which a server was last seen to have every address."""
        tables = [table for replica in self.replicas for table in replica.tables.values()]
        for port in ports:
            keys = self._planner.identifiers_of(port)
            held = filter(None, (table.get(key) for table in tables for key in keys))
            addresses = {a for each in held if each.port_id == port.id for a in each.addresses}
            if all(fixed.ip_address in addresses for fixed in port.fixed_ips):
                yield port

    def invalidate(self) -> None:
        self.prefixes.invalidate()
        for replica in self.replicas:
            replica.forget()

    def stop_refilling(self) -> None:
        """Until the next pass, since another agent may write."""
        self._target = None

    @contextlib.contextmanager
    def _attempting(self, replicas: Sequence[Replica], *, fresh_listing: bool) -> Iterator[Attempt]:
        attempt = Attempt.begin(replicas, fresh_listing=fresh_listing)
        try:
            attempt.on_each(lambda replica: self._shared.servers[replica.server].silence.ensure())
            yield attempt
        except RetryLater:  # It may have come between two writes that belong together.
            self.invalidate()
            raise
        finally:
            for replica in replicas:
                replica.end_pass()
            for replica in attempt.failures if attempt.made else ():
                replica.catalogue.missed.add(self._network_id)

    def _write(self, desired: Desired, attempt: Attempt) -> Outcome:
        if desired.snapshot.may_lack_ports:
            held = (t.values() for replica in attempt.replicas for t in replica.tables.values())
            if any(each.port_id not in desired.snapshot.ports for table in held for each in table):
                raise IncompleteSnapshot
        self._target = None
        candidates, refusals = self.prefixes.candidates(desired, attempt)
        possible = self._kea_subnets(desired, candidates)
        cidrs = self._make_room(desired, attempt, possible)
        subnets = {key: s for key, s in candidates.items() if self.prefixes.claim(attempt, s)}
        refusals |= dict.fromkeys(candidates.keys() - subnets.keys(), OVERLAPS)
        was_held = any(map(attempt.holds, refusals))

        plan = self._plan(desired, subnets, attempt)
        posts = auxiliary.signposts(desired.snapshot, subnets)
        relays = self._shared.relays.take(self._network_id, posts, attempt)
        wanted = auxiliary.added_to({key: possible[key] for key in subnets}, relays, plan.tables)
        self._target = target = Target(desired, wanted, plan, relays)
        self._shared.written[self._network_id] = self
        self._make(target, attempt)

        self.sent.after_writing(attempt)
        self._filled_in |= {replica.server: attempt.epochs[replica] for replica in attempt.replicas}
        self.prefixes.keep_only(cidrs, has_deleted=was_held)
        for replica in attempt.replicas:
            for obstacle in replica.obstacles.values():
                if isinstance(obstacle, Entry):
                    self._shared.claims.wait_for(obstacle.network_id or "", self._network_id)
        return Outcome(desired, attempt, candidates, refusals, plan, relays, self.deaf(attempt))

    def _make_room(
        self, desired: Desired, attempt: Attempt, possible: Mapping[str, KeaSubnet]
    ) -> set[str]:
        """Delete the subnets that are gone, since a new one may have the prefix of one.

        Returns the prefixes that the network still wants or has.
        """
        cidrs = {subnet.cidr for subnet in possible.values()}
        lost = {r: unconfirmed.of_lost_subnets(desired, r, cidrs) for r in attempt.replicas}
        # Auxiliary subnets are in nobody's way, and which are wanted is not known yet.
        later = {k: t for r in attempt.replicas for k, t in r.tables.items() if auxiliary.is_key(k)}
        self.sent.before_removing_subnets(attempt, {*possible, *later})
        attempt.make(lambda replica: replica.subnet_removals(possible, {**lost[replica], **later}))
        cidrs |= {replica.cidr_of(key) for replica in attempt.replicas for key in lost[replica]}
        self.prefixes.keep_only(cidrs, has_deleted=bool(attempt.made))
        return cidrs

    def _make(self, target: Target, attempt: Attempt) -> None:
        cidrs = {key: subnet.cidr for key, subnet in target.subnets.items()}
        self.sent.before_writing(attempt, target.plan.tables, cidrs)
        servers, subnets = self._shared.servers, target.subnets.values()
        attempt.on_each(lambda replica: servers[replica.server].silence.expect(subnets))
        attempt.make(target.changes)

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

    def _kea_subnets(self, desired: Desired, subnets: Mapping[str, Subnet]) -> dict[str, KeaSubnet]:
        settings, stamp = self._shared.settings, self.replicas[0].catalogue.cloud_id().value
        return {
            key: kea_subnet(
                desired.snapshot,
                subnet,
                desired.settings,
                settings.capabilities,
                settings.deployment_id,
                stamp,
            )
            for key, subnet in subnets.items()
        }
