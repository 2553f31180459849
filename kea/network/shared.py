"""What the LSNs of all networks have in common."""

import weakref
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from ..addresses.claims import Claims
from ..addresses.formers import Formers
from ..addresses.relays import Relays
from ..api.catalogue import Catalogue
from ..api.hearing import Hearing
from ..api.server import Server
from ..settings import KeaSettings
from ..upkeep.saving import Saver
from ..upkeep.silence import Silence
from ..upkeep.sweeper import Sweeper


@dataclass(frozen=True)
class Upkeep:
    """What is kept for one server."""

    catalogue: Catalogue
    saver: Saver
    silence: Silence
    hearing: Hearing
    sweeper: Sweeper


class Refillable(Protocol):
    def needs_refill(self, server: Server) -> bool: ...

    def refill(self, server: Server) -> None: ...


@dataclass(frozen=True)
class Shared:
    settings: KeaSettings
    servers: Mapping[Server, Upkeep]
    #: Records which servers the options name. Stored claims may pass to them then.
    register: Callable[[], None]
    claims: Claims
    formers: Formers
    relays: Relays
    #: The networks that have been written, by id, for as long as the agent keeps them.
    written: weakref.WeakValueDictionary[str, Refillable] = field(
        default_factory=weakref.WeakValueDictionary
    )

    def load(self) -> None:
        """This reads the database only at first, and after another agent has been the writer."""
        self.register()
        self.claims.load()
        self.sweep(self.formers.load())

    def store(self, network_id: str) -> None:
        """After a pass. This writes to the database only if something has changed."""
        self.claims.store(network_id)
        self.formers.store_additions()

    def sweep(self, cidrs: Collection[str]) -> None:
        for upkeep in self.servers.values():
            upkeep.sweeper.add(cidrs)
