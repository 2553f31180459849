"""Judging together all deletions that no event has announced: of networks, subnets and ports."""

import logging
from collections.abc import Collection, Mapping

import tenacity

from ...model.rules import deletions
from ..cache.network import CachedNetwork
from ..cache.store import NetworkCache
from .inventory import CONFIRM

LOG = logging.getLogger(__name__)

_AUDIT_SECONDS = 600

#: Guests' addresses by network id.
Guests = Mapping[str, Collection[str]]


class DeletionGuard:
    def __init__(self, cache: NetworkCache) -> None:
        self._cache = cache
        self._held: Guests = {}

    @property
    def held_back(self) -> set[str]:
        """The networks in which a deletion waits for an operator."""
        return {key for key in self._held if _has_doomed(self._cache.get(key))}

    def await_audits(self) -> None:
        """Only an audit shows what IPAM and the back end hold beyond what Neutron has."""
        due, since = set(self._cache.all()), self._cache.begin_read()
        self._cache.queue_due_audits()  # A resync queues only the networks that Neutron lists.

        def is_any_due() -> bool:
            due.difference_update([k for k in due if not _awaits_audit(self._cache.get(k), since)])
            return bool(due)

        tenacity.Retrying(
            retry=tenacity.retry_if_result(bool),
            wait=tenacity.wait_exponential(multiplier=0.005, max=1),
            stop=tenacity.stop_after_delay(_AUDIT_SECONDS),
            retry_error_callback=lambda state: None,
        )(is_any_due)

    def kept_guests(self) -> Guests:
        """Those that passes have left in networks which Neutron still has."""
        return {
            key: addresses
            for key, cached in self._cache.all().items()
            if cached.state.unannounced.kept and (view := self._cache.view(key))
            if (kept := cached.state.unannounced.kept.copy().items())
            if (addresses := {a for a, port_id in kept if not view.snapshot.has_guest(a, port_id)})
        }

    def permits(self, doomed: Guests, gone: Collection[str]) -> bool:
        """`gone` are the networks that Neutron lacks. What was held back once stays so."""
        count = sum(map(len, doomed.values()))
        views = (self._cache.view(key) for key in self._cache.all() if key not in gone)
        remaining = (len(view.snapshot.guest_addresses()) for view in views if view)
        objection = deletions.objection(count, remaining)
        if any(set(self._held.get(key, ())).intersection(doomed[key]) for key in doomed):
            objection = deletions.objection(count, ())
        self._held = doomed if objection else {}
        if objection:
            LOG.error("Not deleting: %s. %s", objection, CONFIRM)
        return objection is None


def _awaits_audit(cached: CachedNetwork | None, since: int) -> bool:
    if cached is None:
        return False
    if cached.state.waiting:  # It gets one more try: its outage may just have ended.
        return cached.state.last_pass_began < since
    is_due = cached.audit_due and (cached.network is not None or cached.stale)
    return is_due or cached.state.is_being_audited


def _has_doomed(cached: CachedNetwork | None) -> bool:
    if cached is None:
        return False
    is_gone = cached.is_abandoned or cached.network is None
    return is_gone or cached.state.is_being_audited or bool(cached.state.unannounced.kept)
