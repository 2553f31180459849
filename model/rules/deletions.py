"""The one guard on deletions that no event has announced. It counts guests' addresses."""

import itertools
import sys
from collections.abc import Iterable

_FEW, _SHARE, _MOST = 3, 0.25, 20


def needs_confirmation(doomed: int, held: int) -> bool:
    """Lost events explain a few. More, or all, point to a database that is old or empty.

    `held` includes the `doomed`.
    """
    return doomed > 0 and (doomed >= held or doomed > min(max(_FEW, _SHARE * held), _MOST))


def objection(doomed: int, remaining: Iterable[int]) -> str | None:
    """`remaining` counts the guests of each network that Neutron has. It is read only as needed."""
    totals = itertools.accumulate(remaining, initial=doomed)
    is_many_for_any_cloud = needs_confirmation(doomed, sys.maxsize)
    if is_many_for_any_cloud or all(needs_confirmation(doomed, total) for total in totals):
        return f"neutron-server lacks {doomed} of our guests, and no event has announced that"
    return None
