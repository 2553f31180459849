"""One network's identities on every proxy.

Three kinds of thread write them: the network's pass, the agent's withdrawals, and each proxy's
watcher. Only a pass decides that an address may have an identity. Every write is compared with the
agent's cache under the proxy's lock, so none brings back what another has withdrawn.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from ..backend.contract import AgentLink, Authority, Desired, Drift, Mode
from ..backend.errors import BackendError, BackendUnreachable
from ..model.capabilities import Capabilities
from ..model.lsn import Identity
from ..model.port_index import BySubnet
from ..model.resources import Subnet
from ..model.sharded_map import not_in
from .desired import Wanted, identities_on, wanted_entries
from .entries import Changes, Entries, Entry, Holdings
from .ledger import Ledger, record_of
from .proxy import Holder, Proxy
from .records import IdentityRecords


class HasAgent(Protocol):
    agent: AgentLink


@dataclass(frozen=True)
class Fleet:
    """What all networks share."""

    proxies: Sequence[Proxy]
    backend: HasAgent
    capabilities: Capabilities
    #: Whether a network, by its id, has a prefix to itself.
    has_prefix: Callable[[str, str], bool]
    records: IdentityRecords
    #: The proxies that the options no longer list, until their last deadline has passed.
    removed: list[Holder] = field(default_factory=list)
    #: The networks that the watchers keep in step between passes, by id.
    tended: dict[str, "Identities"] = field(default_factory=dict)


class Outcome(NamedTuple):
    #: By address, a proxy that cannot be reached and may serve an old identity for it.
    at_risk: Mapping[str, str] = {}
    corrected: Sequence[str] = ()
    #: Why no proxy has the network's identities.
    failure: BackendError | None = None


class Identities:
    def __init__(self, network_id: str, fleet: Fleet) -> None:
        self._network_id = network_id
        self.fleet = fleet
        self._ledger = Ledger(network_id, fleet.records)
        #: None before the first pass, and once another agent may have had the network.
        self._wanted: Wanted | None = None
        self._audit_due = True
        #: For each proxy, its epoch and the time when we last vouched.
        self._vouched: dict[Proxy, tuple[int, float]] = {}
        #: The proxies whose return a port, or the network's deletion, waits for.
        self._awaited: set[Holder] = set()
        #: The cache's identities at the last withdrawal.
        self._last_seen: BySubnet[Identity] = BySubnet()

    def apply(self, desired: Desired, subnets: Iterable[Subnet], *, takes_new: bool) -> Outcome:
        """Without `takes_new`, proxies get only identities that they have been given before."""
        capabilities, last = self.fleet.capabilities, self._wanted or Wanted()
        wanted = wanted_entries(desired, subnets, capabilities, last)
        # Another agent may host the network by now, and rely on records that we think have ended.
        keeps_records = desired.mode is Mode.IDENTITIES_ONLY
        return self._converge(wanted, keeps_records=keeps_records, takes_new=takes_new)

    def remove(self) -> bool:
        self.invalidate()
        outcome = self._converge(Wanted(), is_removal=True)
        for name in outcome.at_risk.values():
            raise BackendUnreachable(f"{name} cannot be reached, and may still serve its guests")
        self._stop_tending()
        return bool(outcome.corrected)

    def diff(self, desired: Desired | None, subnets: Iterable[Subnet]) -> Iterator[Drift]:
        wanted, capabilities = Wanted(), self.fleet.capabilities
        if desired:
            wanted = wanted_entries(desired, subnets, capabilities, wanted)

        def differences(held: Holdings) -> Iterator[str]:
            return _describe(held.compare(self._network_id, wanted.entries))

        for proxy in self.fleet.proxies:
            with contextlib.suppress(BackendError):  # `check` names it.
                if any(differences(proxy.read())):
                    for each in differences(proxy.read(fresh=True)):
                        yield Drift("kea", f"{proxy.name}: {each}")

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
        agent = self.fleet.backend.agent
        if not (self.fleet.proxies and (authority := agent.authority(self._network_id))):
            return
        seen, has_had_a_pass = agent.latest(self._network_id).index.identities, bool(self._wanted)
        is_sure = authority is Authority.OWNER or (
            authority is Authority.STALE_OWNER and has_had_a_pass
        )
        ended = {} if is_sure else self._ended(seen)
        for proxy in self.fleet.proxies:
            with contextlib.suppress(BackendError):  # Its watcher catches up when it is back.
                if is_sure:
                    proxy.update(self._withdrawals, audit=not has_had_a_pass)
                elif ended:
                    proxy.withdraw_exactly(ended)
        self._last_seen = seen

    def tend(self, proxy: Proxy) -> None:
        """Refill the proxy if it has restarted or is back, and vouch for it when that is due."""
        agent = self.fleet.backend.agent
        if proxy in self._awaited and (not proxy.failure or self._ledger.has_outlasted(proxy)):
            self._awaited.discard(proxy)
            agent.audit(self._network_id)
        if proxy.failure or not self._is_due(proxy):
            return
        if (authority := agent.authority(self._network_id)) is None:
            self._stop_tending()
        else:
            self._update(proxy, may_change=authority is not Authority.BYSTANDER)

    def _converge(
        self,
        wanted: Wanted,
        *,
        keeps_records: bool = False,
        takes_new: bool = True,
        is_removal: bool = False,
    ) -> Outcome:
        proxies, removed = self.fleet.proxies, self.fleet.removed.copy()
        if not (proxies or removed):
            return Outcome()
        self._wanted, records = wanted, wanted.records
        self.fleet.tended[self._network_id] = self
        audit, self._audit_due = self._audit_due, False
        corrected, failures = [], {}
        try:
            self._ledger.load(set(wanted.cidrs.values()))
            if takes_new:
                self._ledger.add(records, (*proxies, *removed))
        finally:  # What must go does not depend on the database.
            for proxy in proxies:
                try:
                    made = self._update(proxy, audit=audit, is_removal=is_removal)
                except BackendError as error:
                    failures[proxy] = error
                    continue
                if audit and (found := [*_describe(made)]):
                    more = f", and {len(found) - 1} more" * (len(found) > 1)
                    corrected.append(f"{proxy.name}: {found[0]}{more}")
        risks = {proxy: self._ledger.at_risk(proxy, records) for proxy in (*failures, *removed)}
        self._awaited = {proxy for proxy in risks if risks[proxy]}
        if not keeps_records:
            self._ledger.keep_only(records, set().union(*risks.values()))
        at_risk = {each.address: proxy.name for proxy in risks for each in risks[proxy]}
        is_cut_off = 0 < len(failures) == len(proxies) and bool(records)
        return Outcome(at_risk, corrected, failures[proxies[0]] if is_cut_off else None)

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
            elif wanted is None or self.fleet.tended.get(self._network_id) is not self:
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
            self.fleet.backend.agent.audit(self._network_id)
        elif is_due:
            self._vouched[proxy] = epoch, began
        return made

    def _changes(self, wanted: Wanted, held: Holdings) -> Changes:
        network_id, is_ours = self._network_id, self.fleet.has_prefix
        if not wanted.cidrs:
            return held.compare(network_id, {}, held.inherited(network_id, {}))
        snapshot = self.fleet.backend.agent.latest(network_id)
        ours = [key for key, cidr in wanted.cidrs.items() if is_ours(network_id, cidr)]
        standing = wanted.still_true(identities_on(snapshot, ours))
        inherited = held.inherited(network_id, {key: snapshot.index.holders[key] for key in ours})
        changes, stored = held.compare(network_id, standing, inherited), self._ledger.stored
        additions = {a: e for a, e in changes.additions.items() if record_of(a, e) in stored}
        return replace(changes, additions=additions)

    def _withdrawals(self, held: Holdings) -> Changes:
        snapshot = self.fleet.backend.agent.latest(self._network_id)
        true = identities_on(snapshot, snapshot.index.identities)
        entries = held.of(self._network_id)
        doubtful = not_in(entries, (self._wanted or Wanted()).still_true(true))

        def is_stale(address: str) -> bool:
            return all(table.get(address) != entries[address].identity for table in true.values())

        return Changes(sorted(filter(is_stale, doubtful)))

    def _ended(self, seen: BySubnet[Identity]) -> Entries:
        old = self._last_seen
        return {
            address: Entry(old[key][address], "", self._network_id)
            for key in old
            for address in sorted(not_in(old[key], seen[key]))
        }

    def _is_due(self, proxy: Proxy) -> bool:
        epoch, vouched_at = self._vouched.get(proxy, (None, -math.inf))
        return epoch != proxy.epoch or time.monotonic() >= vouched_at + proxy.vouch_interval

    def _stop_tending(self) -> None:
        if self.fleet.tended.get(self._network_id) is self:
            self.fleet.tended.pop(self._network_id, None)


def _describe(changes: Changes) -> Iterator[str]:
    removed, added = set(changes.removals), changes.additions.keys()
    states = {"differs": removed & added, "is left over": removed - added}
    for state, addresses in (states | {"is missing": added - removed}).items():
        yield from (f"the identity of {address} {state}" for address in sorted(addresses))
