"""The one comparison of a subnet's records with Neutron's addresses, and the writes that follow.

The agent, `ipam-sync`, `net-sync` and neutron-server differ only in which differences they act on.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from .. import errors
from ..address_requests import Owner
from ..contract import IPAMSubnet
from ..labels import AddressLabels
from .recording import Owners, record_addresses, set_owner_if_held


@dataclass(frozen=True)
class AddressDiff:
    #: The addresses that the driver holds and Neutron does not use.
    stale: Collection[str] = ()
    #: Neutron's owners, for the addresses that the driver lacks.
    missing: Owners = field(default_factory=dict)
    #: Neutron's owners, for the addresses that the driver has with another owner.
    changed: Owners = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.stale) + len(self.missing) + len(self.changed)


def diff_addresses(
    held: Mapping[str, Owner], wanted: Mapping[str, Owner], malformed_ports: Collection[str] = ()
) -> AddressDiff:
    """No record of `malformed_ports` is stale, since their addresses are unknown."""
    return AddressDiff(
        stale=[a for a in held if a not in wanted and held[a].port_id not in malformed_ports],
        missing={address: owner for address, owner in wanted.items() if address not in held},
        changed={key: owner for key, owner in wanted.items() if held.get(key, owner) != owner},
    )


def apply_diff(
    subnet: IPAMSubnet, diff: AddressDiff, labels: Mapping[str, AddressLabels] | None = None
) -> dict[str, errors.AddressError]:
    """Returns the addresses that the driver rejects. One of those does not hold up the others."""
    for address in diff.stale:
        subnet.deallocate(address)
    lost = {
        a: owner for a, owner in diff.changed.items() if not set_owner_if_held(subnet, a, owner)
    }
    return record_addresses(subnet, diff.missing | lost, labels)
