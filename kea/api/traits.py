"""What a server's configuration means for its guests."""

import functools
import time
from typing import NamedTuple

from .server import Server


class Traits(NamedTuple):
    reserves_twice: bool
    #: Whether flex_id replaces the DUID of a client whose relay names its MAC.
    keys_by_mac: bool
    #: Whether its interfaces are "*".
    listens_everywhere: bool


def traits_of(server: Server) -> Traits:
    """Reading the configuration holds Kea up, so it is done once for each of its starts."""
    return _traits(server, server.epoch)


def configured_at(server: Server) -> float:
    """When it last started or reloaded, by our clock, and rather too late than too early."""
    return _configured_at(server, server.epoch)


@functools.lru_cache(maxsize=32)
def _traits(server: Server, epoch: int) -> Traits:
    configuration = server.configuration()
    hooks = configuration.get("hooks-libraries", ())
    flex_ids = (hook.get("parameters", {}) for hook in hooks if "_flex_id." in hook["library"])
    return Traits(
        configuration.get("ip-reservations-unique") is False,
        any(each.get("replace-client-id") for each in flex_ids),
        "*" in configuration.get("interfaces-config", {}).get("interfaces", ()),
    )


@functools.lru_cache(maxsize=32)
def _configured_at(server: Server, epoch: int) -> float:
    age: int = server.read("status-get").get("reload", 0)
    return time.time() - age
