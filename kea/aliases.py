"""Whether Kea takes two reservations of one address: for a port's client id, and for its MAC."""

import functools

from .attempt import Attempt
from .server import Server

LACKING = (
    "it gets no address if it sends another client id or none, as firmware may; "
    'set "ip-reservations-unique": false in the file of each Kea server'
)


def can_reserve_twice(attempt: Attempt, version: int) -> bool:
    found: list[bool] = []
    attempt.on_each(
        lambda replica: found.append(
            replica.server.version != version or _allows(replica.server, replica.server.epoch)
        )
    )
    return all(found)


@functools.lru_cache(maxsize=32)
def _allows(server: Server, epoch: int) -> bool:
    """Reading the configuration holds Kea up, so it is done once for each of its starts."""
    return server.configuration().get("ip-reservations-unique") is False
