"""Finding, making and deleting VRFs. The id None is the global table."""

import contextlib
import hashlib
from dataclasses import dataclass

from ..errors import IPAMRefused
from . import probes
from .client import Kind, Record
from .mapping import ExistingVrf, OwnVrf
from .marks import Cloud
from .transport import Rejected


@dataclass(frozen=True)
class Vrf:
    id: int | None
    is_ours: bool = False
    #: Whether we have just created the VRF, so that it is known to be empty.
    is_new: bool = False


def existing(cloud: Cloud, vrf: ExistingVrf) -> int | None:
    if vrf.is_global_table:
        probes.require_unique_global_table(cloud)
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
    if found := find(cloud, vrf):
        return found
    [made] = cloud.client.create(Kind.VRF, [body_of(cloud, vrf)])
    return Vrf(made["id"], is_ours=True, is_new=True)


def find(cloud: Cloud, vrf: ExistingVrf | OwnVrf) -> Vrf | None:
    """None for one of our own that is yet to be made."""
    if isinstance(vrf, ExistingVrf):
        return Vrf(existing(cloud, vrf))
    found = _find(cloud, "rd", body_of(cloud, vrf)["rd"])
    return Vrf(_usable(found[0]), is_ours=True) if found else None


def body_of(cloud: Cloud, vrf: OwnVrf) -> Record:
    name = f"{cloud.deployment_id} {vrf.kind} {vrf.id}"
    # A VRF's only unique column is its route distinguisher, of 21 characters.
    key = f"lsn:{hashlib.sha256(name.encode()).hexdigest()[:17]}"
    return cloud.marked({}, name=name, rd=key, enforce_unique=True)


def delete_if_unused(cloud: Cloud, vrf_id: int | None) -> None:
    if vrf_id is not None:
        ours = [vrf for vrf in _find(cloud, "id", vrf_id) if cloud.owns(vrf)]
        with contextlib.suppress(Rejected):  # NetBox keeps a VRF that has anything in it.
            cloud.client.delete(Kind.VRF, ours)


def _find(cloud: Cloud, column: str, value: object) -> list[Record]:
    found = cloud.client.find(Kind.VRF, "name,rd,enforce_unique,tags", **{column: value})
    return [vrf for vrf in found if vrf[column] == value]


def _usable(vrf: Record) -> int:
    if not vrf["enforce_unique"]:
        raise IPAMRefused(
            f"NetBox's VRF {vrf['name']!r} accepts an address twice: turn on 'Enforce unique space'"
        )
    return int(vrf["id"])
