"""How much may be deleted on Neutron's word alone."""

_USUAL_COUNT, _USUAL_SHARE = 3, 0.25


def needs_confirmation(doomed: int, held: int) -> bool:
    """A server on an empty or old database denies every network. Lost events are never so many."""
    return doomed > max(_USUAL_COUNT, _USUAL_SHARE * held)
