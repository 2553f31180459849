"""What people have written on the driver's records, and saving it before a record is deleted."""

import contextlib
import textwrap
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from ..errors import IPAMRefused
from . import marks
from .address.address_drafts import AddressDraft
from .api.client import BATCH, OBJECT_TYPES, Kind, Record, plain
from .api.races import until_settled
from .marks import Cloud

#: Each is a field's name and its value, as text.
Notes = list[tuple[str, str]]
#: Given a record, the built-in fields that hold what the driver wrote.
OwnFields = Callable[[Record], Collection[str]]

_COMMON = ("description", "comments", "tenant", "owner")
_BUILT_IN = {
    Kind.ADDRESS: (*_COMMON, "status", "role", "dns_name", "assigned_object", "nat_inside"),
    Kind.PREFIX: (*_COMMON, "status", "role", "scope", "vlan", "is_pool", "mark_utilized"),
    Kind.RANGE: (*_COMMON, "status", "role", "mark_populated", "mark_utilized"),
    Kind.VRF: (*_COMMON, "import_targets", "export_targets"),
}
#: What NetBox deletes along with a record: its name, its link to the record, and its content.
_ATTACHED = {
    Kind.JOURNAL_ENTRY: ("journal", "assigned_object", "comments"),
    Kind.CONTACT_ASSIGNMENT: ("contact", "object", "contact"),
}


def fields_of(kind: Kind) -> str:
    """What `find` needs of each record."""
    links = ["nat_outside"] if kind is Kind.ADDRESS else []
    return ",".join([*_BUILT_IN[kind], *links, "display", "tags", "custom_fields"])


def find(cloud: Cloud, kind: Kind, records: Sequence[Record], own: OwnFields) -> dict[int, Notes]:
    """By id, for the records that people have written on."""
    found: dict[int, Notes] = defaultdict(list)
    for start in range(0, len(records), BATCH):
        batch = records[start : start + BATCH]
        for record in batch:
            found[record["id"]] += _in_fields(cloud, kind, record, own(record))
        for record_id, name, value in (*_attached(cloud, kind, batch), *_links_to(cloud, batch)):
            found[record_id].append((name, _as_text(value)))
    return {record["id"]: notes for record in records if (notes := found[record["id"]])}


def delete_unless_noted(
    cloud: Cloud, kind: Kind, records: Sequence[Record], own: OwnFields
) -> None:
    noted = find(cloud, kind, records, own)
    cloud.client.delete(kind, [record for record in records if record["id"] not in noted])


def save_and_delete(
    cloud: Cloud, kind: Kind, records: Sequence[Record], own: OwnFields, prefix_id: int | None
) -> list[Record]:
    """Move people's notes to the prefix. Without one, return the noted records undeleted."""
    noted, kept = find(cloud, kind, records, own), []
    for record in (record for record in records if record["id"] in noted):
        if prefix_id is None:
            kept.append(record)
        else:
            _save(cloud, prefix_id, _entry(record, noted[record["id"]]))
    cloud.client.delete(kind, [record for record in records if record not in kept])
    return kept


def _in_fields(cloud: Cloud, kind: Kind, record: Record, own: Collection[str]) -> Notes:
    values = {name: record[name] for name in _BUILT_IN[kind] if name not in own}
    values["tags"] = [tag for tag in record["tags"] if tag["slug"] != cloud.tag]
    notes = [(name, _as_text(value)) for name, value in values.items() if value]
    custom = {
        name: value
        for name, value in record["custom_fields"].items()
        if value not in (None, "", []) and not name.startswith(marks.OUR_STEM)
    }
    given = cloud.client.initial_values(kind) if custom else {}
    return notes + [(k, _as_text(v)) for k, v in custom.items() if _as_written(v) != given.get(k)]


def _attached(
    cloud: Cloud, kind: Kind, records: Sequence[Record]
) -> Iterator[tuple[int, str, object]]:
    object_type, ids = OBJECT_TYPES[kind], [record["id"] for record in records]
    for attached, (name, link, content) in _ATTACHED.items():
        filters = {f"{link}_type": object_type, f"{link}_id": ids}
        with contextlib.suppress(IPAMRefused):  # `check` names the permission.
            for each in cloud.client.find(attached, ",".join([*filters, content]), **filters):
                if each[f"{link}_type"] == object_type and each[f"{link}_id"] in ids:
                    yield each[f"{link}_id"], name, each[content]


def _links_to(cloud: Cloud, records: Sequence[Record]) -> Iterator[tuple[int, str, object]]:
    """NetBox empties the field "NAT (inside)" of the addresses that lead to a deleted one."""
    for record in records:
        for link in record.get("nat_outside", ()):
            outside, _ = cloud.client.get(Kind.ADDRESS, link["id"])
            if "nat_inside" not in AddressDraft(cloud, outside).own_fields():
                yield record["id"], "nat_outside", outside


def _entry(record: Record, notes: Notes) -> str:
    """The notes are a block of code, so that none of their text is taken for Markdown."""
    port_id = record["custom_fields"].get(marks.PORT)
    subject = f"{record['display']} of port {port_id}" if port_id else record["display"]
    lines = "\n".join(line for name, text in notes for line in f"{name}: {text}".splitlines())
    return f"Neutron has released {subject}. Its record said:\n\n{textwrap.indent(lines, '    ')}"


def _save(cloud: Cloud, prefix_id: int, entry: str) -> None:
    place = {"assigned_object_type": OBJECT_TYPES[Kind.PREFIX], "assigned_object_id": prefix_id}
    # An account that cannot view the journal would later delete the prefix with it.
    with contextlib.suppress(IPAMRefused):
        present = cloud.client.find(Kind.JOURNAL_ENTRY, "comments", **place)
        if entry not in [each["comments"] for each in present]:  # A deletion may be repeated.
            cloud.client.create(Kind.JOURNAL_ENTRY, [place | {"comments": entry}])
        return

    def with_entry(prefix: Record) -> Record:
        comments = prefix["comments"]
        return {"comments": comments if entry in comments else f"{comments}\n\n{entry}".strip()}

    until_settled(lambda: cloud.client.amend(Kind.PREFIX, prefix_id, with_entry))


def _as_text(value: object) -> str:
    match value:
        case list():
            return ", ".join(map(_as_text, value))
        case {"display": str(text)} | {"label": str(text)}:
            return text
    return str(value)


def _as_written(value: object) -> object:
    """A custom field's value as a request gives it, without NetBox's labels."""
    match value:
        case list():
            return list(map(_as_written, value))
        case {"id": record_id, "display": _}:
            return record_id
        case {"value": _, "label": _}:
            return plain(value)
    return value
