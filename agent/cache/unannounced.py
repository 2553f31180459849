"""One network's guests that IPAM or the back end holds, though Neutron lacks them.

If no event has announced their deletion, Neutron's database may be an old copy. So a pass leaves
them, and notes them here. `sync.orphans` then judges those of all networks together.
"""

from dataclasses import dataclass, field

from ...backend.contract import Keeps
from ...ipam_drivers.address_requests import Owner
from ...model.resources import is_guests


def is_kept(keeps: Keeps, address: str, owner: Owner) -> bool:
    """For a record in IPAM. Routers' and floating IPs' ports have no events of their own."""
    return is_guests(owner.device_owner) and keeps(address, owner.port_id)


@dataclass
class Unannounced:
    #: Port ids, where known, by address. Each audit finds them anew.
    kept: dict[str, str] = field(default_factory=dict)
    #: The addresses that the guard lets go at the next pass.
    released: set[str] = field(default_factory=set)
    #: Whether an operator has confirmed that any may go at the next pass.
    is_confirmed: bool = False

    def for_an_audit(self, permitted: "Unannounced") -> "Unannounced":
        """A pass may begin anew before it has used what it was permitted."""
        is_confirmed = self.is_confirmed or permitted.is_confirmed
        return Unannounced({}, self.released | permitted.released, is_confirmed)

    def keep(self, address: str, port_id: str) -> bool:
        if self.is_confirmed or address in self.released:
            return False
        self.kept[address] = port_id or self.kept.get(address, "")
        return True

    def includes(self, port_id: str, addresses: tuple[str, ...]) -> bool:
        kept = self.kept.copy()
        return port_id in kept.values() or not kept.keys().isdisjoint(addresses)
