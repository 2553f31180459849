"""The tag and the custom fields that identify one cloud's records in NetBox."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ...model.cloud_id import CloudId
from ..errors import IPAMRefused
from .api.client import DB_SYNC, STAMP_FIELD, Client, Kind, Record
from .api.transport import Rejected
from .mapping import Labelling

OUR_STEM = "neutron_"
PROJECT = "neutron_project"
NETWORK = "neutron_network"
SUBNET = "neutron_subnet"
SUBNET_POOL = "neutron_subnet_pool"
PORT = "neutron_port"
DEVICE = "neutron_device"
KIND = "neutron_kind"
GATEWAY = "neutron_gateway"
#: The request key, by which the records of a resent request are found.
REQUEST = "neutron_request"
#: A deployment id completes this field name. The field holds the prefix claims of the clouds
#: that have this deployment id.
CLAIM_STEM = "neutron_claim_"
CLOUD = STAMP_FIELD
PORT_NAME = "neutron_port_name"
MAC = "neutron_mac"
#: On an address: see `address_records.Memo`.
MEMO = "neutron_memo"
#: People fill in these two: on an address that a project may take, and on a tenant.
RESERVED_FOR = "neutron_reserved_for"
PROJECTS = "neutron_projects"
NETWORK_NAME = "neutron_network_name"
SUBNET_NAME = "neutron_subnet_name"


def tag_of(deployment_id: str) -> str:
    return f"neutron-lsn-{deployment_id}"


def stamp_of(record: Record) -> str:
    return record["custom_fields"].get(CLOUD) or ""


def value_of(record: Record, name: str) -> Any:
    try:
        return record["custom_fields"][name]
    except KeyError:  # NetBox then ignored our filter too, so the record may not be ours.
        raise IPAMRefused(f"NetBox lacks the custom field {name}: {DB_SYNC}") from None


def storable(text: str) -> str:
    """Replace the characters that PostgreSQL cannot store: NUL and lone surrogates."""
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text)


def vrf_id_of(record: Record) -> int | None:
    return record["vrf"]["id"] if record["vrf"] else None


@dataclass(frozen=True)
class Cloud:
    """A NetBox client, with the two ids that mark one cloud's records."""

    client: Client
    deployment_id: str
    labelling: Labelling = field(default_factory=Labelling)
    current_id: Callable[[], CloudId] = CloudId
    _stamp: str = ""

    @property
    def id(self) -> CloudId:
        return self.current_id()

    @property
    def stamp(self) -> str:
        """What new records get."""
        return self._stamp or self.id.value

    def stamping_as(self, stamp: str) -> Self:
        """An agent with a local id gives a subnet's records neutron-server's id, if it has that."""
        return self if CloudId(stamp).is_local else replace(self, _stamp=stamp)

    @property
    def tag(self) -> str:
        return tag_of(self.deployment_id)

    @property
    def claim_field(self) -> str:
        return CLAIM_STEM + self.deployment_id

    def has_tag(self, record: Record) -> bool:
        return any(tag["slug"] == self.tag for tag in record["tags"])

    def may_adopt(self, record: Record) -> bool:
        # Nothing but the stamp tells a clone's records from the original's.
        return self.id.may_adopt(value_of(record, CLOUD) if self.id.is_clone else stamp_of(record))

    def owns(self, record: Record) -> bool:
        """Whether we made the record, given that it names one of our Neutron's resources."""
        return self.has_tag(record) and self.may_adopt(record)

    def marked(self, custom_fields: Record, **body: object) -> Record:
        """Build the body of a record that carries this cloud's tag and stamp."""
        stamped = custom_fields | {CLOUD: self.stamp}
        return {**body, "tags": [{"slug": self.tag}], "custom_fields": stamped}

    def find_own(
        self, kind: Kind, name: str, value: str, fields: str = "id", **filters: object
    ) -> Iterator[Record]:
        """Yield our records with `value` in a custom field, rechecking NetBox's filtering."""
        filters |= {"tag": self.tag, f"cf_{name}": value}
        try:
            for record in self.client.find(kind, f"tags,custom_fields,{fields}", **filters):
                if value_of(record, name) == value and self.owns(record):
                    yield record
        except Rejected as rejection:  # An unknown tag is the only filter that NetBox rejects.
            raise IPAMRefused(f"{rejection}; {DB_SYNC}") from None
