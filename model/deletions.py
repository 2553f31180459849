"""How much may be deleted without an operator's confirmation."""

_USUAL_COUNT, _USUAL_SHARE = 3, 0.25


def needs_confirmation(doomed: int, held: int) -> bool:
    """A server on an empty or old database lacks most networks. Lost events explain only a few."""
    return doomed > max(_USUAL_COUNT, _USUAL_SHARE * held)
