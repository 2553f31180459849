"""A NetBox API client that handles records as plain dictionaries.

A request whose reply is lost is resent, even a create. Every record that we create therefore has a
unique value, and the caller rereads when NetBox rejects the create.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from typing import Any, TypeVar

import pynetbox
import tenacity
from pynetbox.core.query import Request

from ..errors import IPAMRefused, IPAMUnreachable
from .settings import Connection
from .transport import Rejected, Session

T = TypeVar("T")
Record = dict[str, Any]

_PAGE = 1000
#: One lock covers all of NetBox's address writes, and a long batch would stall everyone.
BATCH = 50


class Kind(StrEnum):
    ADDRESS = "ipam/ip-addresses"
    CUSTOM_FIELD = "extras/custom-fields"
    PREFIX = "ipam/prefixes"
    RANGE = "ipam/ip-ranges"
    TAG = "extras/tags"
    VRF = "ipam/vrfs"


def plain(value: Any) -> Any:
    """Unwrap a choice field, which NetBox returns as a value with a label."""
    return value["value"] if isinstance(value, dict) else value


class Client:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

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

    def create(self, kind: Kind, bodies: Sequence[Record]) -> list[Record]:
        """Create all of the records, or none."""
        # No `fields` here: on a write, NetBox would also ignore the rest of the body.
        return self._send("add", kind, lambda call: list(call.post(bodies)))

    def create_in_range(self, range_id: int, bodies: Sequence[Record]) -> list[Record]:
        """Create the range's lowest free addresses, which NetBox chooses under its lock.

        Raises Rejected with status 409 if too few are free.
        """
        path = f"{Kind.RANGE}/{range_id}/available-ips"
        return self._send("add", Kind.ADDRESS, lambda call: list(call.post(bodies)), path=path)

    def change(self, kind: Kind, record_id: int, body: Record, if_match: str | None = None) -> None:
        self._write_one("change", kind, record_id, lambda call: call.patch(body), if_match)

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

    def _write_one(
        self,
        action: str,
        kind: Kind,
        record_id: int,
        exchange: Callable[[Any], object],
        if_match: str | None,
    ) -> None:
        try:
            self._send(action, kind, exchange, key=record_id, if_match=if_match)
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
        path: str | None = None,
        if_match: str | None = None,
        **options: Any,
    ) -> T:
        connection = self._connection
        session = Session(connection, f"{action} {kind}", if_match)
        url = f"{connection.url}/api/{path or kind}"
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(IPAMUnreachable),
            # Stop after two timeouts: a Neutron API request and its transaction may be waiting.
            stop=tenacity.stop_after_attempt(3)
            | tenacity.stop_after_delay(connection.timeout * 1.5),
            wait=tenacity.wait_random(0.05, 0.25),
            reraise=True,
        )
        try:
            return retrying(exchange, Request(url, session, token=connection.token, **options))
        except Rejected as rejection:
            rejection.was_resent = retrying.statistics["attempt_number"] > 1
            raise
        except pynetbox.ContentError:
            raise _not_netbox() from None


def _page(call: Any) -> tuple[list[Record], bool]:
    page = list(call.get())
    content = call.http_session.reply.json()
    if not (isinstance(content, dict) and "results" in content):
        raise _not_netbox()
    if content.get("count") is not None:  # NetBox ignored the cursor, so it would ignore If-Match.
        raise IPAMRefused("NetBox is too old for this driver: upgrade it to 4.7")
    return page, bool(page and content.get("next"))


def _with_etag(call: Any) -> tuple[Record, str | None]:
    return next(call.get()), call.http_session.reply.headers.get("ETag")


def _not_netbox() -> IPAMRefused:
    return IPAMRefused("the reply is not from NetBox's API; check [netbox] url")
