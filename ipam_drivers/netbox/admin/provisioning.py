"""Creating the tag and the custom fields in NetBox."""

from ...errors import IPAMRefused
from .. import marks
from ..api.client import DB_SYNC, OBJECT_TYPES, Kind, Record, plain
from ..api.races import until_settled
from ..marks import Cloud

_ADDRESS, _RANGE, _PREFIX = (OBJECT_TYPES[kind] for kind in (Kind.ADDRESS, Kind.RANGE, Kind.PREFIX))
#: The driver depends on these attributes of a custom field. The operator may change the others.
_ESSENTIALS = ("type", "filter_logic", "unique", "required")
_HIDDEN = {"ui_visible": "hidden", "search_weight": 0}


def prepare(cloud: Cloud) -> list[str]:
    """Create the missing tag and custom fields, and return their descriptions."""

    def create() -> None:
        for kind, body in _missing(cloud):
            cloud.client.create(kind, [body])

    # Release 0.1.0 made the request key unique, which NetBox checks by reading every address.
    if (key := _present(cloud).get(marks.REQUEST)) and key["unique"]:
        cloud.client.change(Kind.CUSTOM_FIELD, key["id"], {"unique": False})
    if missing := _missing(cloud):
        until_settled(create)
    return [f"{_name(kind, body)} in NetBox" for kind, body in missing]


def require_prepared(cloud: Cloud) -> None:
    if _present(cloud).get(marks.REQUEST, {}).get("unique"):
        raise IPAMRefused(f"NetBox's custom field {marks.REQUEST} must not be unique: {DB_SYNC}")
    if missing := _missing(cloud):
        more = f", and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise IPAMRefused(f"NetBox lacks {_name(*missing[0])}{more}: {DB_SYNC}")


def _present(cloud: Cloud) -> dict[str, Record]:
    shown = ",".join(("name", "object_types", *_ESSENTIALS))
    return {f["name"]: f for f in cloud.client.find(Kind.CUSTOM_FIELD, shown, name__isw="neutron_")}


def _missing(cloud: Cloud) -> list[tuple[Kind, Record]]:
    missing = []
    if not any(t["slug"] == cloud.tag for t in cloud.client.find(Kind.TAG, "slug", slug=cloud.tag)):
        description = f"Kept by neutron-lsn for the OpenStack cloud '{cloud.deployment_id}'"
        missing.append(
            (Kind.TAG, {"name": cloud.tag, "slug": cloud.tag, "description": description})
        )
    present = _present(cloud)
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
    def for_people(description: str) -> Record:
        return {"ui_editable": "yes", "description": description}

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
        _field(marks.PORT_NAME, "Port name", _ADDRESS),
        _field(marks.MAC, "MAC address", _ADDRESS),
        _field(marks.MEMO, "Memo", _ADDRESS) | _HIDDEN | {"type": "json"},
        _field(marks.RESERVED_FOR, "Reserved for project", _ADDRESS)
        | for_people("The id of an OpenStack project. A port of it may take this address."),
        _field(marks.PROJECTS, "Projects", "tenancy.tenant")
        | for_people("The ids of this tenant's OpenStack projects, separated by commas."),
        _field(marks.NETWORK_NAME, "Network name", _PREFIX),
        _field(marks.SUBNET_NAME, "Subnet name", _PREFIX),
        # Last, so that a NetBox which has this field has all of them.
        _field(marks.CLOUD, "Cloud", *OBJECT_TYPES.values()) | {"search_weight": 0},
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
