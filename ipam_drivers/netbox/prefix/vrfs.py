"""Finding, making and deleting VRFs. The id None is the global table."""

import contextlib
import hashlib
from dataclasses import dataclass

from ...errors import IPAMRefused
from .. import notes
from ..api import probes
from ..api.client import Kind, Record
from ..api.transport import Rejected
from ..mapping import ExistingVrf, OwnVrf
from ..marks import Cloud

_KEY_STEM = "lsn:"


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
    key, found = _look_up(cloud, vrf)
    if found:
        return Vrf(_usable(found), is_ours=True)
    [made] = cloud.client.create(Kind.VRF, [body_of(cloud, vrf) | {"rd": key}])
    return Vrf(made["id"], is_ours=True, is_new=True)


def find(cloud: Cloud, vrf: ExistingVrf | OwnVrf) -> Vrf | None:
    """None for one of our own that is yet to be made."""
    if isinstance(vrf, ExistingVrf):
        return Vrf(existing(cloud, vrf))
    _, found = _look_up(cloud, vrf)
    return Vrf(_usable(found), is_ours=True) if found else None


def body_of(cloud: Cloud, vrf: OwnVrf) -> Record:
    name = _name(cloud, vrf)
    return cloud.marked({}, name=name, rd=_key(name), enforce_unique=True)


def is_generated(vrf: Record | None) -> bool:
    """Whether a driver has made the VRF, and not the operator."""
    return bool(vrf and (vrf["rd"] or "").startswith(_KEY_STEM))


def own(cloud: Cloud, vrf_id: int | None) -> list[Record]:
    """The VRF of one of our subnets, if we have made it."""
    found = [] if vrf_id is None else _find(cloud, "id", vrf_id)
    return [vrf for vrf in found if cloud.owns(vrf)]


def delete_if_unused(cloud: Cloud, vrf_id: int | None) -> None:
    with contextlib.suppress(Rejected):  # NetBox keeps a VRF that has anything in it.
        notes.delete_unless_noted(cloud, Kind.VRF, own(cloud, vrf_id), lambda _: ())


def _look_up(cloud: Cloud, vrf: OwnVrf) -> tuple[str, Record | None]:
    """The VRF's key, and the VRF if it exists.

    The usual key lacks the cloud's id, so that neutron-server and an agent with a local id agree.
    A copy of a cloud has the same networks as the original, and so needs another key.
    """
    name = _name(cloud, vrf)
    usual, apart = _key(name), _key(f"{name} {cloud.id.value}")
    found = {each["rd"]: each for each in _find(cloud, "rd", usual, apart)}
    is_taken = usual in found and not cloud.may_adopt(found[usual])
    key = apart if apart in found or is_taken or cloud.id.is_clone else usual
    return key, found.get(key)


def _name(cloud: Cloud, vrf: OwnVrf) -> str:
    return f"{cloud.deployment_id} {vrf.kind} {vrf.id}"


def _key(text: str) -> str:
    """A VRF's only unique column is its route distinguisher, of 21 characters."""
    return _KEY_STEM + hashlib.sha256(text.encode()).hexdigest()[:17]


def _find(cloud: Cloud, column: str, *values: object) -> list[Record]:
    fields = f"name,rd,enforce_unique,{notes.fields_of(Kind.VRF)}"
    found = cloud.client.find(Kind.VRF, fields, **{column: list(values)})
    return [vrf for vrf in found if vrf[column] in values]


def _usable(vrf: Record) -> int:
    if not vrf["enforce_unique"]:
        raise IPAMRefused(
            f"NetBox's VRF {vrf['name']!r} accepts an address twice: turn on 'Enforce unique space'"
        )
    return int(vrf["id"])
