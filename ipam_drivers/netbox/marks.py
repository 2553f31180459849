"""The tag and the custom fields that identify one cloud's records in NetBox."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..errors import IPAMRefused
from .client import Client, Kind, Record
from .mapping import Labelling
from .races import until_settled
from .transport import Rejected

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
#: A deployment id completes this field name. Each cloud has a separate field for its prefix claim,
#: so that two clouds can share a prefix.
CLAIM_STEM = "neutron_claim_"

# Allocation works without the remaining fields, which an earlier `db-sync` did not create.
PORT_NAME = "neutron_port_name"
MAC = "neutron_mac"
#: On an address: see `address_records.Memo`.
MEMO = "neutron_memo"
#: People fill in these two: on an address that a project may take, and on a tenant.
RESERVED_FOR = "neutron_reserved_for"
PROJECTS = "neutron_projects"
NETWORK_NAME = "neutron_network_name"
#: `db-sync` creates it last, so a prefix that has this field shows that all the others exist.
SUBNET_NAME = "neutron_subnet_name"

DB_SYNC = "run neutron-nsx-manage db-sync"


def tag_of(deployment_id: str) -> str:
    return f"neutron-lsn-{deployment_id}"


def has_label_fields(prefix: Record) -> bool:
    return SUBNET_NAME in prefix["custom_fields"]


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
    """A NetBox client, with the deployment id that marks one cloud's records."""

    client: Client
    deployment_id: str
    labelling: Labelling = field(default_factory=Labelling)

    @property
    def tag(self) -> str:
        return tag_of(self.deployment_id)

    @property
    def claim_field(self) -> str:
        return CLAIM_STEM + self.deployment_id

    def owns(self, record: Record) -> bool:
        return any(tag["slug"] == self.tag for tag in record["tags"])

    def marked(self, custom_fields: Record, **body: object) -> Record:
        """Build the body of a record that carries this cloud's tag."""
        return {**body, "tags": [{"slug": self.tag}], "custom_fields": custom_fields}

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

    def delete_own(self, kind: Kind, name: str, value: str) -> None:
        until_settled(lambda: self.client.delete(kind, list(self.find_own(kind, name, value))))
