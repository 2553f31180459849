"""Whether Kea takes two reservations of one address: for a port's client id, and for its MAC."""

from ..api.traits import traits_of
from .attempt import Attempt
from .replica import Replica


def can_reserve_twice(attempt: Attempt, version: int) -> bool:
    found: list[bool] = []

    def ask(replica: Replica) -> None:
        if replica.server.version == version:
            found.append(traits_of(replica.server).reserves_twice)

    attempt.on_each(ask)
    return all(found)
