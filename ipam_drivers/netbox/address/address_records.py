"""Reading an address record. Nothing here does I/O."""

import dataclasses
import datetime
from dataclasses import dataclass, field
from typing import Self

import netaddr

from ....model.messages.fields import canonical_id
from ...address_requests import Allocation, Owner
from .. import marks, texts
from ..api.client import Record
from ..marks import Cloud

#: The fields that the functions below read, and that labels are compared with.
ADDRESS_FIELDS = (
    "address,vrf,tags,custom_fields,created,last_updated,"
    "status,description,dns_name,tenant,nat_inside"
)
OWNER_FIELDS = {
    "port_id": marks.PORT,
    "project_id": marks.PROJECT,
    "device_id": marks.DEVICE,
    "device_owner": marks.KIND,
}


@dataclass(frozen=True)
class Memo:
    """What we must remember of an address record. It is stored in a hidden field of the record."""

    #: As `Draft.written`.
    written: dict[str, str] = field(default_factory=dict)
    #: Whether the field Project is a floating IP's, whose port has none.
    has_floating_project: bool = False
    #: For a person's record, the cloud that has redeemed or adopted it. It never gets our tag.
    borrower: str = ""
    is_adopted: bool = False
    #: Whether we have changed its status from `reserved`.
    was_reserved: bool = False
    #: Whether a record of ours has outlived a port, because people have assigned it to a machine.
    was_kept: bool = False

    @classmethod
    def on(cls, record: Record) -> Self:
        stored = record["custom_fields"].get(marks.MEMO)
        stored = stored if isinstance(stored, dict) else {}
        return cls(**{f.name: stored[f.name] for f in dataclasses.fields(cls) if f.name in stored})

    def as_json(self) -> Record:
        return {name: value for name, value in dataclasses.asdict(self).items() if value}


def address_of(record: Record) -> str:
    return str(netaddr.IPNetwork(record["address"]).ip)


def key_of(record: Record) -> str | None:
    return marks.value_of(record, marks.REQUEST) or None


def is_borrowed(record: Record) -> bool:
    return bool(Memo.on(record).borrower)


def is_unused_loan(record: Record) -> bool:
    """Whether it is an adopted record whose port has gone."""
    return is_borrowed(record) and not key_of(record)


def is_kept(record: Record) -> bool:
    """Whether a record of ours is there only because people had assigned it when its port went."""
    return not (key_of(record) or is_borrowed(record) or marks.value_of(record, marks.GATEWAY))


def is_ours(cloud: Cloud, record: Record) -> bool:
    """Whether this cloud has made the record or borrowed it, given that we have its subnet."""
    borrower = Memo.on(record).borrower
    is_marked = borrower == cloud.deployment_id if borrower else cloud.has_tag(record)
    return is_marked and cloud.may_adopt(record)


def allocation_of(record: Record) -> Allocation:
    parts = {
        part: texts.unquoted(marks.value_of(record, name) or "")
        for part, name in OWNER_FIELDS.items()
    }
    parts["port_id"] = canonical_id(parts["port_id"])
    if (memo := Memo.on(record)).has_floating_project:
        parts["project_id"] = ""
    # These records exist before a port takes them, so their creation time is too early.
    is_older = marks.value_of(record, marks.GATEWAY) or memo.borrower or memo.was_kept
    since = datetime.datetime.fromisoformat(record["last_updated" if is_older else "created"])
    return Allocation(address_of(record), Owner(**parts), since.timestamp())


def name_of(record: Record) -> str:
    """How a message names the record, so that a person can find it."""
    port_id = record["custom_fields"].get(marks.PORT)
    facts = (
        record["status"]["value"],
        record["description"] and repr(record["description"]),
        record["dns_name"],
        record["tenant"] and f"tenant {record['tenant']['name']}",
        record.get("assigned_object") and f"assigned to {_interface(record['assigned_object'])}",
        port_id and f"port {port_id}",
    )
    return f"NetBox's IP address #{record['id']} ({', '.join(filter(None, facts))})"


def _interface(interface: Record) -> str:
    machine = interface.get("device") or interface.get("virtual_machine")
    return f"{interface['display']} of {machine['display']}" if machine else interface["display"]
