"""One network's identities on every proxy.

Three kinds of thread write them: the network's pass, the agent's withdrawals, and each proxy's
watcher. Only a pass decides that an address may have an identity. Every write is compared with the
agent's cache under the proxy's lock, so none brings back what another has withdrawn.
"""

import contextlib
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..backend.contract import Authority, Desired, Drift, Mode
from ..backend.errors import BackendError, BackendUnreachable
from ..backend.kit.identities import Coverage, Verdict, Withdrawal
from ..backend.kit.services import summary
from ..backend.kit.threads import side_by_side
from ..model.sharded_map import not_in
from .api.entries import Changes, Entries, Entry, Holdings
from .desired import Wanted, identities_on, wanted_entries
from .fleet import Fleet
from .ledger import Ledger, record_of
from .proxy import Holder, Proxy


class Outcome(NamedTuple):
    #: By address, a proxy that cannot be reached and may serve an old identity for it.
    at_risk: Mapping[str, str] = {}
    corrected: Sequence[str] = ()


class Identities:
    def __init__(self, network_id: str, fleet: Fleet) -> None:
        self._network_id = network_id
        self._fleet = fleet
        self._ledger = Ledger(network_id, fleet.records)
        #: None before the first pass, and once another agent may have had the network.
        self._wanted: Wanted | None = None
        self._audit_due = True
        #: For each proxy, its epoch and the time when we last vouched.
        self._vouched: dict[Proxy, tuple[int, float]] = {}
        #: The proxies whose return a port, or the network's deletion, waits for.
        self._awaited: set[Holder] = set()
        self._withdrawal = Withdrawal(network_id, fleet.backend)

    def apply(self, desired: Desired, coverage: Coverage) -> Outcome:
        wanted = self._wanted_for(desired, coverage, self._wanted or Wanted())
        # Another agent may host the network by now, and rely on records that we think have ended.
        keeps_records = desired.mode is Mode.IDENTITIES_ONLY
        return self._converge(wanted, keeps_records=keeps_records, takes_new=coverage.is_known)

    def remove(self) -> bool:
        self.invalidate()
        outcome = self._converge(Wanted(), is_removal=True)
        for name in outcome.at_risk.values():
            raise BackendUnreachable(f"{name} cannot be reached, and may still serve its guests")
        self._stop_tending()
        return bool(outcome.corrected)

    def diff(self, desired: Desired | None, coverage: Coverage) -> Iterator[Drift]:
        wanted = self._wanted_for(desired, coverage, Wanted()) if desired else Wanted()

        def differences(held: Holdings) -> Iterator[str]:
            return _describe(held.compare(self._network_id, wanted.entries))

        for proxy in self._fleet.proxies:
            with contextlib.suppress(BackendError):  # `check` names it.
                if any(differences(proxy.read())):
                    for each in differences(proxy.read(fresh=True)):
                        yield Drift(self._fleet.backend.name, f"{proxy.name}: {each}")

    def may_exist(self) -> bool:
        return bool(self._awaited)

    def invalidate(self) -> None:
        self._audit_due = True
        self._ledger.invalidate()

    def disown(self) -> None:
        """Vouch for nothing until the next pass: another agent may have had the network."""
        self._wanted, self._audit_due = None, True
        self._ledger.invalidate(others_may_have_written=True)

    def withdraw_stale(self) -> None:
        has_had_a_pass = bool(self._wanted)

        def withdraw(verdict: Verdict) -> None:
            """A proxy that fails is left to its watcher, which catches up when it is back."""
            proxies = self._fleet.proxies
            if verdict.is_complete:
                audit = not has_had_a_pass
                side_by_side(lambda proxy: proxy.update(self._withdrawals, audit=audit), proxies)
            elif ended := self._ended(verdict):
                side_by_side(lambda proxy: proxy.withdraw_exactly(ended), proxies)

        if self._fleet.proxies:
            self._withdrawal.run(withdraw, knows_servers=has_had_a_pass)

    def tend(self, proxy: Proxy) -> None:
        """Refill the proxy if it has restarted or is back, and vouch for it when that is due."""
        agent = self._fleet.backend.agent
        if proxy in self._awaited and (not proxy.failure or self._ledger.has_outlasted(proxy)):
            self._awaited.discard(proxy)
            agent.audit(self._network_id)
        if proxy.failure or not self._is_due(proxy):
            return
        if (authority := agent.authority(self._network_id)) is None:
            self._stop_tending()
        else:
            self._update(proxy, may_change=authority is not Authority.BYSTANDER)

    def _wanted_for(self, desired: Desired, coverage: Coverage, last: Wanted) -> Wanted:
        desired = replace(desired, left_out=[*desired.left_out, *coverage.contested])
        return wanted_entries(desired, coverage.subnets, self._fleet.backend.capabilities, last)

    def _converge(
        self,
        wanted: Wanted,
        *,
        keeps_records: bool = False,
        takes_new: bool = True,
        is_removal: bool = False,
    ) -> Outcome:
        """Without `takes_new`, proxies get only identities that they have been given before."""
        fleet, proxies = self._fleet, self._fleet.proxies
        if not (proxies or fleet.removed_proxies()):
            return Outcome()
        self._wanted, records = wanted, wanted.records
        fleet.tended[self._network_id] = self
        audit, self._audit_due = self._audit_due, False
        corrected: dict[Proxy, str] = {}

        def update(proxy: Proxy) -> None:
            made = self._update(proxy, audit=audit, is_removal=is_removal)
            if audit and (faults := [*_describe(made)]):
                corrected[proxy] = summary(proxy.name, faults)

        try:
            removed = fleet.removed_proxies()
            self._ledger.load(set(wanted.cidrs.values()))
            if takes_new:
                self._ledger.add(records, (*proxies, *removed))
        finally:  # What must go does not depend on the database.
            failures = side_by_side(update, proxies)
        risks = {proxy: self._ledger.at_risk(proxy, records) for proxy in (*failures, *removed)}
        self._awaited = {proxy for proxy in risks if risks[proxy]}
        if not keeps_records:
            self._ledger.keep_only(records, set().union(*risks.values()))
        at_risk = {each.address: proxy.name for proxy in risks for each in risks[proxy]}
        return Outcome(at_risk, [corrected[proxy] for proxy in proxies if proxy in corrected])

    def _update(
        self,
        proxy: Proxy,
        *,
        may_change: bool = True,
        audit: bool = False,
        is_removal: bool = False,
    ) -> Changes:
        epoch, began, is_due, differs = 0, time.monotonic(), False, False

        def plan(held: Holdings) -> Changes:
            nonlocal epoch, is_due, differs
            epoch, is_due, wanted = proxy.epoch, self._is_due(proxy), self._wanted
            if is_removal:  # Even if another thread has just given up on the network.
                wanted = Wanted()
            elif wanted is None or self._fleet.tended.get(self._network_id) is not self:
                is_due = False
                return Changes()
            if audit:  # Another network may have had one of our prefixes for a while.
                held.cleared.pop(self._network_id, None)
            changes = self._changes(wanted, held)
            differs = bool(changes.removals or changes.additions)
            if differs and not may_change:
                return Changes()
            vouches = wanted.entries and (is_due or changes.additions)
            return replace(changes, vouch_for=self._network_id if vouches else None)

        made = proxy.update(plan, audit=audit)
        if made.vouch_for:
            self._ledger.vouched_on.add(proxy)
        if differs and not may_change:  # Another agent may know more. A pass finds out.
            self._fleet.backend.agent.audit(self._network_id)
        elif is_due:
            self._vouched[proxy] = epoch, began
        return made

    def _changes(self, wanted: Wanted, held: Holdings) -> Changes:
        network_id, is_ours = self._network_id, self._fleet.has_prefix
        if not wanted.cidrs:
            return held.compare(network_id, {}, held.inherited(network_id, {}))
        snapshot = self._fleet.backend.agent.latest(network_id)
        ours = [key for key, cidr in wanted.cidrs.items() if is_ours(network_id, cidr)]
        standing = wanted.still_true(identities_on(snapshot, ours))
        inherited = held.inherited(network_id, {key: snapshot.index.holders[key] for key in ours})
        changes, stored = held.compare(network_id, standing, inherited), self._ledger.stored
        additions = {a: e for a, e in changes.additions.items() if record_of(a, e) in stored}
        return replace(changes, additions=additions)

    def _withdrawals(self, held: Holdings) -> Changes:
        snapshot = self._fleet.backend.agent.latest(self._network_id)
        true = identities_on(snapshot, snapshot.index.identities)
        entries = held.of(self._network_id)
        doubtful = not_in(entries, (self._wanted or Wanted()).still_true(true))

        def is_stale(address: str) -> bool:
            return all(table.get(address) != entries[address].identity for table in true.values())

        return Changes(sorted(filter(is_stale, doubtful)))

    def _ended(self, verdict: Verdict) -> Entries:
        return {
            address: Entry(identity, "", self._network_id)
            for subnet_id in verdict.before
            for address, identity in verdict.ended(subnet_id).items()
        }

    def _is_due(self, proxy: Proxy) -> bool:
        epoch, vouched_at = self._vouched.get(proxy, (None, -math.inf))
        return epoch != proxy.epoch or time.monotonic() >= vouched_at + proxy.expiry.renewal_seconds

    def _stop_tending(self) -> None:
        if self._fleet.tended.get(self._network_id) is self:
            self._fleet.tended.pop(self._network_id, None)


def _describe(changes: Changes) -> Iterator[str]:
    removed, added = set(changes.removals), changes.additions.keys()
    states = {"differs": removed & added, "is left over": removed - added}
    for state, addresses in (states | {"is missing": added - removed}).items():
        yield from (f"the identity of {address} {state}" for address in sorted(addresses))
