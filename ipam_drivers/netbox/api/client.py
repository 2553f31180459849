"""A NetBox API client that handles records as plain dictionaries.

A request whose reply is lost is resent, even a create. Every record that we create therefore has a
value of its own, by which the caller finds out what the earlier request did.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any, TypeVar

import pynetbox
from pynetbox.core.query import Request

from ...errors import IPAMRefused
from ..settings import Connection
from .company_fields import ATTRIBUTES, CompanyFields
from .memory import Memory
from .retries import retrying
from .transport import TOO_OLD, Rejected, Session

T = TypeVar("T")
Record = dict[str, Any]

_PAGE = 1000
#: One lock covers all of NetBox's address writes, and a long batch would stall everyone.
BATCH = 50
#: The custom field for the cloud's id. `db-sync` creates it last.
STAMP_FIELD = "neutron_cloud"
DB_SYNC = "run neutron-nsx-manage db-sync"


class Kind(StrEnum):
    ADDRESS = "ipam/ip-addresses"
    CONTACT_ASSIGNMENT = "tenancy/contact-assignments"
    CUSTOM_FIELD = "extras/custom-fields"
    JOURNAL_ENTRY = "extras/journal-entries"
    PREFIX = "ipam/prefixes"
    RANGE = "ipam/ip-ranges"
    TAG = "extras/tags"
    TENANT = "tenancy/tenants"
    VLAN = "ipam/vlans"
    VLAN_GROUP = "ipam/vlan-groups"
    VRF = "ipam/vrfs"


#: The kinds of our records that can have custom fields.
OBJECT_TYPES = {
    Kind.ADDRESS: "ipam.ipaddress",
    Kind.PREFIX: "ipam.prefix",
    Kind.RANGE: "ipam.iprange",
    Kind.VRF: "ipam.vrf",
}

_definitions: Memory[list[Record]] = Memory(seconds=300)
#: Whether a NetBox had a required custom field, when we last looked.
_requires_fields: Memory[bool] = Memory(seconds=math.inf)


def _nothing() -> None:
    pass


def plain(value: Any) -> Any:
    """Unwrap a choice field, which NetBox returns as a value with a label."""
    return value["value"] if isinstance(value, dict) else value


class Client:
    def __init__(
        self, connection: Connection, custom_fields: Mapping[str, str] | None = None
    ) -> None:
        self.connection = connection
        self._configured_fields = custom_fields or {}

    def find(self, kind: Kind, fields: str, **filters: object) -> Iterator[Record]:
        """Yield records, oldest first. Check each one: NetBox ignores unknown filters."""
        # Page by id: with offsets, a deletion between two pages would make us skip a record.
        query = {name: "null" if value is None else value for name, value in filters.items()}
        query |= {"fields": f"id,{fields}", "limit": _PAGE}
        start = 0
        while True:
            # An offset keeps pynetbox from following `next`, which is often wrong behind a proxy.
            page, has_more = self._send(
                "view", kind, _page, filters=query | {"start": start}, offset=0
            )
            yield from page
            if not has_more:
                return
            start = page[-1]["id"] + 1

    def get(self, kind: Kind, record_id: int) -> tuple[Record, str | None]:
        """Return the record and its ETag, for `if_match`. Raises Rejected if it is gone."""
        return self._send("view", kind, _with_etag, key=record_id)

    def query(self, kind: Kind, graphql: str) -> Record:
        """The data that a GraphQL query gives. It is empty if the query fails."""
        url, query = f"{self.connection.url}/graphql", {"query": graphql}
        reply = self._send("view", kind, lambda call: next(call.get()), url=url, filters=query)
        return (isinstance(reply, dict) and reply.get("data")) or {}

    def read_company_fields(self) -> CompanyFields:
        definitions = list(self.find(Kind.CUSTOM_FIELD, ATTRIBUTES))
        _requires_fields.put(self.connection, any(each["required"] for each in definitions))
        _definitions.put(self.connection, definitions)
        return CompanyFields(definitions, self._configured_fields)

    def initial_values(self, kind: Kind) -> Record:
        """What a new record of ours has in the operator's custom fields."""
        known = _definitions.get(self.connection)
        fields = CompanyFields(known, self._configured_fields) if known else None
        return (fields or self.read_company_fields()).initial_values(OBJECT_TYPES[kind])

    def create(
        self, kind: Kind, bodies: Sequence[Record], before_resend: Callable[[], None] = _nothing
    ) -> list[Record]:
        """Create all of the records, or none."""
        return self._create(kind, kind, bodies, before_resend)

    def create_in_range(
        self, range_id: int, bodies: Sequence[Record], before_resend: Callable[[], None] = _nothing
    ) -> list[Record]:
        """Create the range's lowest free addresses, which NetBox chooses under its lock.

        Raises Rejected with status 409 if too few are free.
        """
        path = f"{Kind.RANGE}/{range_id}/available-ips"
        return self._create(Kind.ADDRESS, path, bodies, before_resend)

    def change(
        self, kind: Kind, record_id: int, body: Record, if_match: str | None = None
    ) -> Record:
        """Returns the changed record."""

        def patch(values: Record) -> Record:
            exchange = functools.partial(Request.patch, data=_with_fields(body, values))
            return dict(self._write_one("change", kind, record_id, exchange, if_match))

        try:
            return patch({})
        except Rejected as rejection:
            # A field that was made required later blocks every change to an older record.
            if rejection.status == 400 and (lacking := self._lacking_values(kind, record_id)):
                return patch(lacking)
            raise

    def change_all(self, kind: Kind, record_ids: Sequence[int], body: Record) -> None:
        """Make one change to all of the records, or to none."""
        data = [body | {"id": record_id} for record_id in record_ids]
        self._send("change", kind, functools.partial(Request.patch, data=data))

    def amend(self, kind: Kind, record_id: int, changes: Callable[[Record], Record]) -> None:
        """Read, modify and write a record. Raises Rejected if it changes in between."""
        record, etag = self.get(kind, record_id)
        self.change(kind, record_id, changes(record), etag)

    def delete(self, kind: Kind, records: Sequence[Record]) -> None:
        """Delete the records. Raises Rejected if one of them is already gone."""
        for start in range(0, len(records), BATCH):
            ids = [{"id": record["id"]} for record in records[start : start + BATCH]]
            self._send("delete", kind, functools.partial(Request.delete, data=ids))

    def delete_unchanged(self, kind: Kind, record_id: int, if_match: str | None) -> None:
        self._write_one("delete", kind, record_id, Request.delete, if_match)

    def try_writing_nothing(self, kind: Kind, action: str) -> None:
        """Test a write permission with an empty list. NetBox checks the permission first."""
        method = {"add": Request.post, "change": Request.patch, "delete": Request.delete}[action]
        try:
            self._send(action, kind, functools.partial(method, data=[]))
        except Rejected as rejection:
            if rejection.status != 400:
                raise

    def _create(
        self, kind: Kind, path: str, bodies: Sequence[Record], before_resend: Callable[[], None]
    ) -> list[Record]:
        def post(values: Record) -> list[Record]:
            data = [_with_fields(body, values) for body in bodies]
            url = f"{self.connection.url}/api/{path}"
            # No `fields` here: on a write, NetBox would also ignore the rest of the body.
            exchange = functools.partial(Request.post, data=data)
            return list(self._send("add", kind, exchange, url=url, before_resend=before_resend))

        if kind not in OBJECT_TYPES:
            return post({})
        known = self._company_fields().values(OBJECT_TYPES[kind])
        try:
            return post(known)
        except Rejected as rejection:
            if rejection.status != 400:
                raise
            fields = self.read_company_fields()
            if not fields.has(STAMP_FIELD):
                raise IPAMRefused(
                    f"NetBox lacks the custom field {STAMP_FIELD}: {DB_SYNC}"
                ) from None
            if (current := fields.values(OBJECT_TYPES[kind])) == known:
                raise
            return post(current)

    def _company_fields(self) -> CompanyFields:
        """Most NetBoxes require none, so they are not read until a write is refused."""
        if (definitions := _definitions.get(self.connection)) is not None:
            return CompanyFields(definitions, self._configured_fields)
        are_needed = self._configured_fields or _requires_fields.get(self.connection)
        return self.read_company_fields() if are_needed else CompanyFields()

    def _lacking_values(self, kind: Kind, record_id: int) -> Record:
        if kind not in OBJECT_TYPES:
            return {}
        fields, object_type = self.read_company_fields(), OBJECT_TYPES[kind]
        values = fields.values(object_type)
        names = values.keys() & fields.required(object_type)
        present = self.get(kind, record_id)[0]["custom_fields"] if names else {}
        return {name: values[name] for name in names if present.get(name) in (None, "", [])}

    def _write_one(
        self,
        action: str,
        kind: Kind,
        record_id: int,
        exchange: Callable[[Any], T],
        if_match: str | None,
    ) -> T:
        try:
            return self._send(action, kind, exchange, key=record_id, if_match=if_match)
        except Rejected:
            raise
        except IPAMRefused:
            self.get(kind, record_id)  # NetBox also answers 403 for a record just deleted.
            raise

    def _send(
        self,
        action: str,
        kind: Kind,
        exchange: Callable[[Any], T],
        url: str | None = None,
        if_match: str | None = None,
        before_resend: Callable[[], None] = _nothing,
        **options: Any,
    ) -> T:
        connection = self.connection
        session = Session(connection, f"{action} {kind}", if_match)
        url = url or f"{connection.url}/api/{kind}"
        attempts = retrying(connection.timeout, before_resend)
        try:
            return attempts(exchange, Request(url, session, token=connection.token, **options))
        except pynetbox.ContentError:
            raise _not_netbox() from None


def _with_fields(body: Record, values: Record) -> Record:
    return body | {"custom_fields": values | body.get("custom_fields", {})} if values else body


def _page(call: Any) -> tuple[list[Record], bool]:
    page = list(call.get())
    content = call.http_session.reply.json()
    if not (isinstance(content, dict) and "results" in content):
        raise _not_netbox()
    if content.get("count") is not None:  # NetBox ignored the cursor, so it would ignore If-Match.
        raise IPAMRefused(TOO_OLD)
    return page, bool(page and content.get("next"))


def _with_etag(call: Any) -> tuple[Record, str | None]:
    return next(call.get()), call.http_session.reply.headers.get("ETag")


def _not_netbox() -> IPAMRefused:
    return IPAMRefused("the reply is not from NetBox's API; check [netbox] url")
