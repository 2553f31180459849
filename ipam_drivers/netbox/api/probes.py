"""Asking NetBox whether it would accept a record, without leaving one behind.

A bulk create tries each record in turn, and undoes them all if one fails. Our last one always does.
"""

import secrets
from collections.abc import Sequence
from typing import Any

import netaddr

from ...errors import IPAMRefused
from ..marks import Cloud
from .client import Kind, Record
from .transport import TOO_OLD, Rejected


def unused_network() -> netaddr.IPNetwork:
    """A random /64 of the IPv6 documentation prefix."""
    return netaddr.IPNetwork(f"2001:db8:{secrets.token_hex(2)}:{secrets.token_hex(2)}::/64")


def faults(cloud: Cloud, kind: Kind, bodies: Sequence[Record]) -> dict[int, Any]:
    """What NetBox says against each of the records, by position."""
    try:
        cloud.client.create(kind, [*bodies, {}])
    except Rejected as rejection:
        if (found := rejection.faults) is not None:
            return {position: fault for position, fault in found.items() if position < len(bodies)}
    raise IPAMRefused(TOO_OLD)


def require_unique_global_table(cloud: Cloud) -> None:
    """Raise IPAMRefused if NetBox's ENFORCE_GLOBAL_UNIQUE is off, which the API does not show."""
    body = cloud.marked({}, address=f"{unused_network()[1]}/64", description="Port")
    if not faults(cloud, Kind.ADDRESS, [body, body]):
        raise IPAMRefused(
            "NetBox's global table accepts an address twice: turn on ENFORCE_GLOBAL_UNIQUE, "
            "or name a VRF in [netbox] default_vrf"
        )
