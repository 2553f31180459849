"""Finding, making and deleting VRFs. The id None is the global table."""

import contextlib
import hashlib
from dataclasses import dataclass

from ..errors import IPAMRefused
from .client import Kind, Record
from .mapping import ExistingVrf, OwnVrf
from .marks import Cloud
from .transport import Rejected

#: An address from the IPv6 documentation prefix.
_PROBE = "2001:db8::1/128"


@dataclass(frozen=True)
class Vrf:
    id: int | None
    is_ours: bool = False
    #: Whether we have just created the VRF, so that it is known to be empty.
    is_new: bool = False


def existing(cloud: Cloud, vrf: ExistingVrf) -> int | None:
    if vrf.is_global_table:
        _require_unique_global_table(cloud)
        return None
    found = _find(cloud, "name", vrf.name)
    if len(found) != 1:
        raise IPAMRefused(
            f"NetBox has {len(found)} VRFs named {vrf.name!r}, and one is needed; "
            "check [netbox] vrfs and default_vrf"
        )
    return _usable(found[0])


def ensure(cloud: Cloud, vrf: ExistingVrf | OwnVrf) -> Vrf:
    """Find or create the VRF. The loser of a race gets Rejected, and finds the VRF on retry."""
    if isinstance(vrf, ExistingVrf):
        return Vrf(existing(cloud, vrf))
    name = f"{cloud.deployment_id} {vrf.kind} {vrf.id}"
    # A VRF's only unique column is its route distinguisher, of 21 characters.
    key = f"lsn:{hashlib.sha256(name.encode()).hexdigest()[:17]}"
    if found := _find(cloud, "rd", key):
        return Vrf(_usable(found[0]), is_ours=True)
    body = cloud.marked({}, name=name, rd=key, enforce_unique=True)
    [made] = cloud.client.create(Kind.VRF, [body])
    return Vrf(made["id"], is_ours=True, is_new=True)


def delete_if_unused(cloud: Cloud, vrf_id: int | None) -> None:
    if vrf_id is not None:
        ours = [vrf for vrf in _find(cloud, "id", vrf_id) if cloud.owns(vrf)]
        with contextlib.suppress(Rejected):  # NetBox keeps a VRF that has anything in it.
            cloud.client.delete(Kind.VRF, ours)


def _require_unique_global_table(cloud: Cloud) -> None:
    """Raise IPAMRefused unless NetBox's ENFORCE_GLOBAL_UNIQUE is on.

    The API does not show that setting, so submit an address twice in a batch that must fail.
    """
    twice = [{"address": _PROBE}] * 2
    try:
        cloud.client.create(Kind.ADDRESS, [*twice, {"address": "not an address"}])
    except Rejected as rejection:
        if rejection.failed_count == 1:
            raise IPAMRefused(
                "NetBox's global table accepts an address twice: turn on ENFORCE_GLOBAL_UNIQUE, "
                "or name a VRF in [netbox] default_vrf"
            ) from None


def _find(cloud: Cloud, column: str, value: object) -> list[Record]:
    found = cloud.client.find(Kind.VRF, "name,rd,enforce_unique,tags", **{column: value})
    return [vrf for vrf in found if vrf[column] == value]


def _usable(vrf: Record) -> int:
    if not vrf["enforce_unique"]:
        raise IPAMRefused(
            f"NetBox's VRF {vrf['name']!r} accepts an address twice: turn on 'Enforce unique space'"
        )
    return int(vrf["id"])
