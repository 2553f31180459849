"""One network's DHCP, behind the contract: the same subnets and reservations on each server.

A pass claims the network's prefixes, has `desired` work out its reservations, and lets each server
make the changes that `replicas.plan` finds for it.
"""

import contextlib
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...backend.contract import Desired, Drift, Lsn, Mode, Result
from ...backend.errors import BackendUnreachable, IncompleteSnapshot, RetryLater
from ...backend.kit.identities import Coverage
from ...backend.kit.services import combined, holding_back
from ...db.database import DatabaseError
from ...model.findings import Finding
from ...model.lsn import Unserved
from ...model.resources import Port
from ...model.rules.eligibility import OVERLAPS
from ..addresses import held_back
from ..addresses.held_back import Hold
from ..addresses.sent import Sent
from ..api.catalogue import Entry
from ..api.server import CommandRefused, Server
from ..desired import auxiliary
from ..encoding.records import KeaSubnet
from ..replicas import unconfirmed
from ..replicas.attempt import Attempt
from ..replicas.plan import subnet_removals
from ..replicas.replica import ForeignNetwork, Replica
from . import reports
from .outcome import Outcome
from .shared import Shared
from .state import NOTHING, KeaNetwork, Target


class DhcpLsn(Lsn):
    def __init__(self, network_id: str, shared: Shared) -> None:
        self._network_id = network_id
        self._shared = shared
        self._network = KeaNetwork(network_id, shared)
        self._replicas, self._prefixes = self._network.replicas, self._network.prefixes
        self._sent = Sent(network_id, shared.formers)
        #: Held while Kea is written, since a watcher may refill a server between two passes.
        self._writing = threading.Lock()
        #: What a refill writes: the last pass's target, unless another agent may have written.
        self._target: Target | None = None
        #: By server, its epoch in which it was last brought up to date.
        self._filled_in: dict[Server, int] = {}

    def apply(self, desired: Desired) -> Result:
        if desired.mode is Mode.IDENTITIES_ONLY:
            self._target = None
            return Result()
        self._network.coverage = None
        self._shared.load()
        with self._writing:
            for is_retry in (False, True):
                with self._attempting(self._replicas, fresh_listing=is_retry) as attempt:
                    outcome = self._converge(desired, attempt)
                # A refusal may only show that someone has changed the server since we read it.
                if not any(isinstance(e, CommandRefused) for e in attempt.failures.values()):
                    break
        unstored = None
        try:
            self._shared.store(self._network_id)
        except DatabaseError as failure:
            unstored = RetryLater(str(failure))
        holds = self._network.held_back_ports(desired, self._network.planner.last)
        self._network.coverage = self._covering(desired, holds, outcome.refusals)
        if error := outcome.error():
            raise error
        result = outcome.result(self._shared.settings.capabilities)
        if holds and result.is_served:
            waiting = [holds[port_id].as_unserved() for port_id in sorted(holds)]
            result = combined([result, holding_back(waiting)])
        return replace(result, retry=result.retry or unstored)

    def coverage(self, desired: Desired) -> Coverage:
        """For the metadata service, after a pass or a report with the same `desired`."""
        if desired.mode is not Mode.IDENTITIES_ONLY:
            if self._network.coverage is None:  # An empty one would withdraw every identity.
                raise BackendUnreachable("it is not known which subnets Kea serves")
            return self._network.coverage
        self._shared.load()
        self._shared.claims.reload(self._network_id)  # Another agent may have the network.
        holds = self._network.held_back_ports(desired, self._network.planner.last)
        return self._covering(desired, holds, ())._replace(is_known=True)

    def remove(self) -> bool:
        self._shared.load()
        with self._writing:
            self._target = None
            self.invalidate()
            with self._attempting(self._replicas, fresh_listing=False) as attempt:
                self._announce(NOTHING, attempt)
                attempt.write(NOTHING.changes)
            self._sent.after_writing(attempt)
            self._shared.relays.take(self._network_id, (), attempt)
        self._prefixes.keep_only((), has_deleted=bool(attempt.made))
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
            subnets = {k: s for k, s in last.subnets.items() if self._prefixes.may_put_back(s.cidr)}
            has_guest = last.desired.snapshot.has_guest
            desired = replace(last.desired, keeps=lambda *guest: not has_guest(*guest))
            target = last._replace(desired=desired, subnets=subnets)
            self._filled_in[server] = server.epoch
            replicas = [replica for replica in self._replicas if replica.server is server]
            with self._attempting(replicas, fresh_listing=False) as attempt:
                self._announce(target, attempt)
                attempt.write(target.changes)

    def invalidate(self) -> None:
        self._network.invalidate()

    def invalidate_identities(self) -> None:
        """Another agent may have written reservations too, so refill nothing from our last pass."""
        self._target = None
        self._sent.forget()

    def may_exist(self) -> bool:
        return any(self._network_id in each.catalogue.network_ids for each in self._replicas)

    def may_be_running(self, ports: Iterable[Port]) -> Iterable[Port]:
        ports = list(ports)
        inactive = (port for port in ports if not port.is_active)
        return [*(port for port in ports if port.is_active), *self._network.reserved(inactive)]

    def diff(self, desired: Desired | None) -> Iterable[Drift]:
        is_unowned = desired and desired.mode is Mode.IDENTITIES_ONLY
        return () if is_unowned else reports.drift(self._network, desired)

    def inspect_port(self, desired: Desired, port: Port) -> Iterable[Finding]:
        return reports.findings(self._network, desired, port)

    def losses(self, desired: Desired) -> Iterable[Unserved]:
        return reports.losses(self._network, desired)

    def guests(self) -> set[str] | None:
        return reports.guests(self._network)

    @contextlib.contextmanager
    def _attempting(self, replicas: Sequence[Replica], *, fresh_listing: bool) -> Iterator[Attempt]:
        attempt = Attempt.begin(replicas, fresh_listing=fresh_listing)
        try:
            attempt.on_each(lambda replica: self._shared.servers[replica.server].silence.ensure())
            yield attempt
        except RetryLater:  # The write fence may have stopped a change halfway.
            self.invalidate()
            raise
        finally:
            for replica in replicas:
                replica.end_pass()
            for replica in attempt.failures if attempt.made else ():
                replica.catalogue.missed.add(self._network_id)

    def _converge(self, desired: Desired, attempt: Attempt) -> Outcome:
        if desired.snapshot.may_lack_ports:
            held = (t.values() for replica in attempt.replicas for t in replica.tables.values())
            if any(each.port_id not in desired.snapshot.ports for table in held for each in table):
                raise IncompleteSnapshot
        self._target = None
        candidates, refusals = self._prefixes.candidates(desired, attempt)
        possible = self._network.kea_subnets(desired, candidates)
        cidrs = self._make_room(desired, attempt, possible)
        subnets = {key: s for key, s in candidates.items() if self._prefixes.claim(attempt, s)}
        refusals |= dict.fromkeys(candidates.keys() - subnets.keys(), OVERLAPS)
        was_held = any(map(attempt.has_subnet, refusals))

        plan = self._network.reservations(desired, subnets, attempt)
        posts = auxiliary.signposts(desired.snapshot, subnets)
        relays = self._shared.relays.take(self._network_id, posts, attempt)
        wanted = auxiliary.added_to({key: possible[key] for key in subnets}, relays, plan.tables)
        self._target = target = Target(desired, wanted, plan, relays)
        self._shared.written[self._network_id] = self
        self._announce(target, attempt)
        self._sent.before_adding(attempt)
        attempt.write(target.changes)

        self._sent.after_writing(attempt)
        self._filled_in |= {replica.server: attempt.epochs[replica] for replica in attempt.replicas}
        self._prefixes.keep_only(cidrs, has_deleted=was_held)
        for replica in attempt.replicas:
            for obstacle in replica.obstacles.values():
                if isinstance(obstacle, Entry):
                    self._shared.claims.wait_for(obstacle.network_id or "", self._network_id)
        deaf = self._network.deaf(attempt)
        return Outcome(desired, attempt, candidates, refusals, plan, relays, deaf)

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
        self._sent.before_removing_subnets(attempt, {*possible, *later})
        attempt.write(lambda r: subnet_removals(r, possible, {**lost[r], **later}))
        cidrs |= {replica.cidr_of(key) for replica in attempt.replicas for key in lost[replica]}
        self._prefixes.keep_only(cidrs, has_deleted=bool(attempt.made))
        return cidrs

    def _announce(self, target: Target, attempt: Attempt) -> None:
        """Before a write: record the reservations that end, and update Kea's class DROP."""
        cidrs = {key: subnet.cidr for key, subnet in target.subnets.items()}
        self._sent.before_writing(attempt, target.plan.tables, cidrs)

        def expect(replica: Replica) -> None:
            # A pass can find a server empty before its watcher notices the restart.
            ipv6 = (key for key, subnet in target.subnets.items() if subnet.version == 6)
            lacks_some = replica.is_fresh and any(key not in replica.subnets for key in ipv6)
            silence = self._shared.servers[replica.server].silence
            silence.expect(target.subnets.values(), may_have_restarted=lacks_some)

        attempt.on_each(expect)

    def _covering(
        self, desired: Desired, holds: Mapping[str, Hold], refused: Collection[str]
    ) -> Coverage:
        claims, subnets = self._shared.claims, desired.snapshot.subnets.values()
        claimed = [subnet for subnet in subnets if claims.has(self._network_id, subnet.cidr)]
        return Coverage(claimed, refused, held_back.contested(holds), self._sent.has_read_ipv4)
