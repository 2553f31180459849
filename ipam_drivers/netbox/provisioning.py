"""Creating and checking the tag, custom fields and other prerequisites in NetBox."""

from ..errors import IPAMRefused
from . import marks, vrfs
from .client import Kind, Record, plain
from .mapping import Mapping
from .marks import Cloud
from .races import until_settled

_ADDRESS, _RANGE, _PREFIX = "ipam.ipaddress", "ipam.iprange", "ipam.prefix"
_WRITES = {
    Kind.ADDRESS: ("add", "change", "delete"),
    Kind.PREFIX: ("add", "change", "delete"),
    Kind.RANGE: ("add", "delete"),
    Kind.VRF: ("add", "delete"),
}
#: The driver depends on these attributes of a custom field. The operator may change the others.
_ESSENTIALS = ("type", "filter_logic", "unique")


def prepare(cloud: Cloud) -> list[str]:
    """Create the missing tag and custom fields, and return their descriptions."""
    missing = _missing(cloud)

    def create() -> None:
        for kind, body in _missing(cloud):
            cloud.client.create(kind, [body])

    if missing:
        until_settled(create)
    return [f"{_name(kind, body)} in NetBox" for kind, body in missing]


def require_prepared(cloud: Cloud) -> None:
    if missing := _missing(cloud):
        more = f", and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise IPAMRefused(f"NetBox lacks {_name(*missing[0])}{more}: {marks.DB_SYNC}")


def check(cloud: Cloud, mapping: Mapping) -> None:
    require_prepared(cloud)
    for kind, actions in _WRITES.items():
        list(cloud.client.find(kind, "id", id=0))
        for action in actions:
            cloud.client.try_writing_nothing(kind, action)
    for vrf in mapping.existing_vrfs():
        vrfs.existing(cloud, vrf)


def _missing(cloud: Cloud) -> list[tuple[Kind, Record]]:
    missing = []
    if not any(t["slug"] == cloud.tag for t in cloud.client.find(Kind.TAG, "slug", slug=cloud.tag)):
        description = f"Kept by neutron-lsn for the OpenStack cloud '{cloud.deployment_id}'"
        missing.append(
            (Kind.TAG, {"name": cloud.tag, "slug": cloud.tag, "description": description})
        )
    shown = ",".join(("name", "object_types", *_ESSENTIALS))
    present = {
        f["name"]: f for f in cloud.client.find(Kind.CUSTOM_FIELD, shown, name__isw="neutron_")
    }
    for wanted in _custom_fields(cloud):
        if wanted["name"] in present:
            _require_alike(present[wanted["name"]], wanted)
        else:
            missing.append((Kind.CUSTOM_FIELD, wanted))
    return missing


def _require_alike(present: Record, wanted: Record) -> None:
    has = {name: plain(value) for name, value in present.items()}
    wrong = [name for name in _ESSENTIALS if has[name] != wanted[name]]
    if not set(has["object_types"]) >= set(wanted["object_types"]):
        wrong.append("object_types")
    if wrong:
        changes = ", ".join(f"{name} to {wanted[name]}" for name in wrong)
        raise IPAMRefused(f"in NetBox's custom field {wanted['name']}, set {changes}")


def _custom_fields(cloud: Cloud) -> list[Record]:
    internal = {"ui_visible": "hidden", "search_weight": 0}
    return [
        _field(marks.PROJECT, "Project", _ADDRESS, _PREFIX),
        _field(marks.NETWORK, "Network", _ADDRESS, _PREFIX),
        _field(marks.SUBNET, "Subnet", _ADDRESS, _RANGE, _PREFIX),
        _field(marks.SUBNET_POOL, "Subnet pool", _PREFIX),
        _field(marks.PORT, "Port", _ADDRESS),
        _field(marks.DEVICE, "Device", _ADDRESS),
        _field(marks.KIND, "Kind", _ADDRESS),
        _field(marks.GATEWAY, "Gateway", _ADDRESS) | {"type": "boolean"},
        _field(marks.REQUEST, "Request", _ADDRESS) | internal | {"unique": True},
        _field(cloud.claim_field, f"Subnet of {cloud.deployment_id}", _PREFIX)
        | {"search_weight": 0},
    ]


def _field(name: str, label: str, *object_types: str) -> Record:
    return {
        "name": name,
        "label": label,
        "object_types": list(object_types),
        "type": "text",
        "filter_logic": "exact",
        "unique": False,
        "group_name": "Neutron",
        "ui_visible": "if-set",
        "ui_editable": "no",
    }


def _name(kind: Kind, body: Record) -> str:
    return f"the {'tag' if kind is Kind.TAG else 'custom field'} {body['name']}"
