"""What the back end keeps for one server, across all networks."""

from dataclasses import dataclass

from ..api.catalogue import Catalogue
from ..api.hearing import Hearing
from .saving import Saver
from .silence import Silence
from .sweeper import Sweeper


@dataclass(frozen=True)
class Upkeep:
    catalogue: Catalogue
    saver: Saver
    silence: Silence
    hearing: Hearing
    sweeper: Sweeper
