"""Clients that have a client id and no hardware address, as on InfiniBand. No I/O.

Kea can store their leases only in a subnet that matches client ids. That would block every other
machine whose firmware and system send different ids, so these clients get a twin of the subnet.
"""

from .records import MARK, Identifier

#: What firmware and Ironic put before the GUID of an adapter.
_BEFORE_GUID = "ff:00:00:00:00:00:02:00:00:02:c9:00"

INFINIBAND, NOT_INFINIBAND = f"{MARK}-infiniband", f"{MARK}-not-infiniband"
# Firmware makes up a MAC, and must share its lease with the system that it boots.
_TEST = f"pkt4.hlen == 0 or substring(option[61].hex,0,12) == 0x{_BEFORE_GUID.replace(':', '')}"
#: By class. The first may use the twin, and the second the subnet itself. Firmware is in both,
#: since its port may be known only by its MAC.
TESTS = {INFINIBAND: _TEST, NOT_INFINIBAND: "not (pkt4.hlen == 0)"}


def twin_of(subnet_id: str) -> str:
    """The twin's key, wherever subnets go by Neutron's id."""
    return f"{subnet_id}/infiniband"


def is_infinibands(identifier: Identifier) -> bool:
    """Whether every client that sends it may use the twin."""
    return identifier.kind == "client-id" and identifier.value.startswith(_BEFORE_GUID)
