"""Creating the tag and the custom fields in NetBox."""

import logging

from ...errors import IPAMRefused
from .. import marks
from ..api.client import OBJECT_TYPES, Kind, Record, plain
from ..api.races import until_settled
from ..marks import Cloud

LOG = logging.getLogger(__name__)

_ADDRESS, _RANGE, _PREFIX = (OBJECT_TYPES[kind] for kind in (Kind.ADDRESS, Kind.RANGE, Kind.PREFIX))
#: The driver depends on these attributes of a custom field. The operator may change the others.
_ESSENTIALS = ("type", "filter_logic", "unique", "required")
_HIDDEN = {"ui_visible": "hidden", "search_weight": 0}

#: An earlier release made the request key unique, which NetBox checks by reading every address.
SLOW_KEY = (
    f"each address write slows down as NetBox grows: turn off 'Must be unique' in its custom field "
    f"{marks.REQUEST}, once every cloud that uses it is upgraded"
)


def prepare(cloud: Cloud) -> list[str]:
    """Create the missing tag and custom fields, and return their descriptions."""
    missing = _missing(cloud, _custom_fields(cloud))
    if missing:
        _create_missing(cloud, _custom_fields(cloud))
    try:  # The account may have lost these rights since its first db-sync, and needs none of this.
        later = [_stamp_field(), *_label_fields()]
        if lacking := _missing(cloud, later):
            _create_missing(cloud, later)
            missing += lacking
    except IPAMRefused as refusal:
        LOG.warning(
            "The custom fields for stamps, labels and reservations are not ready: %s",
            refusal,
        )
    _make_the_key_cheap(cloud)
    return [f"{_name(kind, body)} in NetBox" for kind, body in missing]


def require_prepared(cloud: Cloud) -> None:
    _require(cloud, _custom_fields(cloud))


def require_label_fields(cloud: Cloud) -> None:
    _require(cloud, _label_fields())


def require_stamp_field(cloud: Cloud) -> None:
    _require(cloud, [_stamp_field()])


def has_slow_key(cloud: Cloud) -> bool:
    return bool(_present(cloud)[marks.REQUEST]["unique"])


def _require(cloud: Cloud, fields: list[Record]) -> None:
    if missing := _missing(cloud, fields):
        more = f", and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise IPAMRefused(f"NetBox lacks {_name(*missing[0])}{more}: {marks.DB_SYNC}")


def _create_missing(cloud: Cloud, fields: list[Record]) -> None:
    def create() -> None:
        for kind, body in _missing(cloud, fields):
            cloud.client.create(kind, [body])

    until_settled(create)


def _make_the_key_cheap(cloud: Cloud) -> None:
    present = _present(cloud)
    if not present[marks.REQUEST]["unique"]:
        return
    if sum(name.startswith(marks.CLAIM_STEM) for name in present) > 1:
        LOG.warning("Other clouds use this NetBox, and %s", SLOW_KEY)
        return
    try:
        cloud.client.change(Kind.CUSTOM_FIELD, present[marks.REQUEST]["id"], {"unique": False})
        LOG.info("NetBox's custom field %s need no longer be unique", marks.REQUEST)
    except IPAMRefused:
        LOG.warning("The account may not change custom fields, and %s", SLOW_KEY)


def _present(cloud: Cloud) -> dict[str, Record]:
    shown = ",".join(("name", "object_types", *_ESSENTIALS))
    return {f["name"]: f for f in cloud.client.find(Kind.CUSTOM_FIELD, shown, name__isw="neutron_")}


def _missing(cloud: Cloud, fields: list[Record]) -> list[tuple[Kind, Record]]:
    missing = []
    if not any(t["slug"] == cloud.tag for t in cloud.client.find(Kind.TAG, "slug", slug=cloud.tag)):
        description = f"Kept by neutron-lsn for the OpenStack cloud '{cloud.deployment_id}'"
        missing.append(
            (Kind.TAG, {"name": cloud.tag, "slug": cloud.tag, "description": description})
        )
    present = _present(cloud)
    for wanted in fields:
        if wanted["name"] in present:
            _require_alike(present[wanted["name"]], wanted)
        else:
            missing.append((Kind.CUSTOM_FIELD, wanted))
    return missing


def _require_alike(present: Record, wanted: Record) -> None:
    has = {name: plain(value) for name, value in present.items()}
    if wanted["name"] == marks.REQUEST:
        has["unique"] = False  # It is slow, but it works.
    wrong = [name for name in _ESSENTIALS if has[name] != wanted[name]]
    if not set(has["object_types"]) >= set(wanted["object_types"]):
        wrong.append("object_types")
    if wrong:
        changes = ", ".join(f"{name} to {wanted[name]}" for name in wrong)
        raise IPAMRefused(f"in NetBox's custom field {wanted['name']}, set {changes}")


def _custom_fields(cloud: Cloud) -> list[Record]:
    return [
        _field(marks.PROJECT, "Project", _ADDRESS, _PREFIX),
        _field(marks.NETWORK, "Network", _ADDRESS, _PREFIX),
        _field(marks.SUBNET, "Subnet", _ADDRESS, _RANGE, _PREFIX),
        _field(marks.SUBNET_POOL, "Subnet pool", _PREFIX),
        _field(marks.PORT, "Port", _ADDRESS),
        _field(marks.DEVICE, "Device", _ADDRESS),
        _field(marks.KIND, "Kind", _ADDRESS),
        _field(marks.GATEWAY, "Gateway", _ADDRESS) | {"type": "boolean"},
        _field(marks.REQUEST, "Request", _ADDRESS) | _HIDDEN,
        _field(cloud.claim_field, f"Subnet of {cloud.deployment_id}", _PREFIX)
        | {"search_weight": 0},
    ]


def _stamp_field() -> Record:
    return _field(marks.CLOUD, "Cloud", *OBJECT_TYPES.values()) | {"search_weight": 0}


def _label_fields() -> list[Record]:
    def for_people(description: str) -> Record:
        return {"ui_editable": "yes", "description": description}

    return [
        _field(marks.PORT_NAME, "Port name", _ADDRESS),
        _field(marks.MAC, "MAC address", _ADDRESS),
        _field(marks.MEMO, "Memo", _ADDRESS) | _HIDDEN | {"type": "json"},
        _field(marks.RESERVED_FOR, "Reserved for project", _ADDRESS)
        | for_people("The id of an OpenStack project. A port of it may take this address."),
        _field(marks.PROJECTS, "Projects", "tenancy.tenant")
        | for_people("The ids of this tenant's OpenStack projects, separated by commas."),
        _field(marks.NETWORK_NAME, "Network name", _PREFIX),
        _field(marks.SUBNET_NAME, "Subnet name", _PREFIX),  # Last: see `marks`.
    ]


def _field(name: str, label: str, *object_types: str) -> Record:
    return {
        "name": name,
        "label": label,
        "object_types": list(object_types),
        "type": "text",
        "filter_logic": "exact",
        "unique": False,
        "required": False,
        "group_name": "Neutron",
        "ui_visible": "if-set",
        "ui_editable": "no",
    }


def _name(kind: Kind, body: Record) -> str:
    return f"the {'tag' if kind is Kind.TAG else 'custom field'} {body['name']}"
