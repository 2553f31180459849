"""The one guard on deletions that no event has announced. It counts guests' addresses."""

_FEW, _SHARE, _MOST = 3, 0.25, 20


def needs_confirmation(doomed: int, held: int) -> bool:
    """Lost events explain a few. More, or all, point to a database that is old or empty.

    `held` includes the `doomed`.
    """
    return doomed > 0 and (doomed >= held or doomed > min(max(_FEW, _SHARE * held), _MOST))
