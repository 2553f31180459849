"""Which network's signposts stand, so that none captures another network's relay.

A subnet with DHCP, or one of the operator's, always comes first. Among signposts the first stays.
"""

import threading
from collections.abc import Callable, Collection, Iterable

from ...model.rules.eligibility import OUTSIDE_ALLOWED_PREFIXES, OVERLAPS
from ...model.rules.prefixes import is_allowed, overlap
from ..desired.auxiliary import Signpost, Verdicts
from ..replicas.attempt import Attempt
from .claims import Claims

#: Nothing checks what a member puts there, and it could be another link's relay.
_MEMBERS = "the subnet is a member's"


class Relays:
    def __init__(
        self, claims: Claims, allowed_prefixes: Collection[str], audit: Callable[[str], None]
    ) -> None:
        self._claims = claims
        self._allowed_prefixes = allowed_prefixes
        self._audit = audit
        self._lock = threading.Lock()
        #: By network id. These outlive a restart of the servers.
        self._verdicts: dict[str, Verdicts] = {}

    def judge(self, network_id: str, posts: Iterable[Signpost], attempt: Attempt) -> Verdicts:
        """For a report. Nothing is taken."""
        return {
            post: self._why_not(network_id, post, attempt) or self._why_second(network_id, post)
            for post in posts
        }

    def take(self, network_id: str, posts: Iterable[Signpost], attempt: Attempt) -> Verdicts:
        """The servers are asked only about new signposts, and at an audit."""
        before = self._verdicts.get(network_id, {})
        known = {} if attempt.is_fresh else before
        found = {
            post: known[post] if post in known else self._why_not(network_id, post, attempt)
            for post in posts
        }
        if not (found or before):
            return found
        stood = _standing(before)  # These were first, so they are not compared again.
        with self._lock:
            for post in [post for post, why in found.items() if not (why or post.cidr in stood)]:
                found[post] = self._why_second(network_id, post)
            self._verdicts[network_id] = found
            if not found:
                del self._verdicts[network_id]
        for cidr in stood - _standing(found):
            self.reconsider(cidr, network_id)
        return found

    def reconsider(self, cidr: str, network_id: str) -> None:
        """That network has taken the prefix or given it up, which concerns others' signposts."""
        for key, verdicts in self._verdicts.copy().items():
            if key != network_id and any(overlap(cidr, post.cidr) for post in verdicts):
                self._audit(key)

    def _why_not(self, network_id: str, post: Signpost, attempt: Attempt) -> str | None:
        if post.is_members:
            return _MEMBERS
        # Narrowing the allowed prefixes must not cut off running guests.
        if not (attempt.has_subnet(post.key) or is_allowed(post.cidr, self._allowed_prefixes)):
            return OUTSIDE_ALLOWED_PREFIXES
        holders = attempt.overlapping(post.key, post.cidr, auxiliary=True)
        # Its own signpost, which may be older than another's subnet, gives it no right.
        others = [entry for entry in holders if entry.network_id != network_id]
        if len(others) < len(holders):
            others = [entry for entry in others if not entry.is_auxiliary]
        return None if self._claims.rival(network_id, post.cidr, others) is None else OVERLAPS

    def _why_second(self, network_id: str, post: Signpost) -> str | None:
        others = (each for key, each in self._verdicts.copy().items() if key != network_id)
        is_taken = any(overlap(post.cidr, cidr) for each in others for cidr in _standing(each))
        return OVERLAPS if is_taken else None


def _standing(verdicts: Verdicts) -> set[str]:
    return {post.cidr for post, why in verdicts.items() if not why}
