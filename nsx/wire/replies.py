"""Validating NSX's replies: each one gives a checked value or an NsxError."""

import contextlib
import json
import logging
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ...model.lsn import Identity, MetadataHosts, PortSpec
from ...model.messages.fields import (
    Fields,
    MalformedPayload,
    as_address,
    as_cidr,
    as_id,
    as_mac,
    as_text,
)
from ...model.messages.json_size import JsonSize
from ..errors import MalformedReply, ReplyLost
from . import tags

LOG = logging.getLogger(__name__)

T = TypeVar("T")
Json = dict[str, Any]

#: The metadata hosts of a full /16 take about half of each limit.
LARGEST_REPLY = JsonSize(length=16 * 2**20, values=500_000)


def json_object(content: bytes, request: str) -> Json:
    """The body of a successful reply."""
    if excess := JsonSize.of(content).excess_over(LARGEST_REPLY):
        raise ReplyLost(f"NSX's reply to {request} {excess}")
    try:
        body = json.loads(content) if content else {}
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise ReplyLost(f"NSX answers {request} with something that is not a JSON object")
    return body


def page(body: Json, target: str) -> tuple[list[Any], str | None]:
    """The results on one page of a listing, unchecked, and the cursor of the next."""
    results, cursor = body.get("results"), body.get("page_cursor")
    if not isinstance(results, list):
        raise MalformedReply(f"GET {target} gave no list of results")
    if cursor and not (isinstance(cursor, str | int) and str(cursor).isprintable()):
        raise MalformedReply(f"GET {target} gave a malformed page cursor")
    return results, str(cursor) if cursor else None


def is_resource(body: object) -> bool:
    """Whether the object has an id and readable tags. Both are needed to tell who owns it."""
    try:
        fields = Fields(body, "resource")
        fields.required("uuid", as_id)
        for tag in fields.children("tags"):
            tag.optional("scope", as_text)
            tag.optional("tag", as_text)
    except MalformedPayload:
        return False
    return True


def readable(results: list[Any], target: str) -> list[Json]:
    """The well-formed objects of a listing."""
    resources = list(filter(is_resource, results))
    if skipped := len(results) - len(resources):
        LOG.warning("Passing over %d malformed objects that NSX lists in %s", skipped, target)
    return resources


def matching(results: list[Any], target: str, wanted: Callable[[Json], bool]) -> list[Json]:
    """The well-formed objects that are `wanted`. An empty list means that there is none.

    If nothing matches but an object is malformed, this raises MalformedReply. That object may be
    the wanted one, and reporting it absent would make the caller create a duplicate.
    """
    found = list(filter(wanted, readable(results, target)))
    if not found and not all(map(is_resource, results)):
        raise MalformedReply(f"NSX lists an object without an id or readable tags in {target}")
    return found


def tagged_ids(resources: Iterable[Json], scope: str) -> set[str]:
    """The ids in the resources' `scope` tags. Case is kept, since tag lookups match exactly."""
    values = (tags.value(resource, scope) for resource in resources)
    return {value for value in values if value and _or_empty(as_id, value)}


def configuration(body: Json, target: str, parse: Callable[[Fields], T]) -> T | None:
    """Parse a configuration. A malformed one gives None, which makes the caller rewrite it."""
    try:
        return parse(Fields(body, "reply"))
    except MalformedPayload as error:
        # Only the field is named: its value may be the metadata secret.
        LOG.warning("NSX holds a malformed %s in %s", error.field, target)
        return None


def dhcp_hosts(body: Fields) -> dict[str, str]:
    return _hosts(body, "mac_address", as_mac, lambda host: host.required("ip_address", as_address))


def metadata_hosts(body: Fields) -> MetadataHosts:
    def identity(host: Fields) -> Identity:
        return Identity(host.required("instance_id", as_text), host.required("tenant_id", as_text))

    return _hosts(body, "ip_address", as_address, identity)


def port_spec(port: Json) -> PortSpec:
    """Parse an LSN port. A malformed field reads as empty, so the port gets replaced."""
    return PortSpec(
        _or_empty(as_id, tags.value(port, tags.SUBNET)),
        _or_empty(_as_subnet, port.get("ip_address")),
        _or_empty(as_mac, port.get("mac_address")),
    )


def _hosts(
    body: Fields, key: str, convert: Callable[[object], str], value: Callable[[Fields], T]
) -> dict[str, T]:
    entries = body.children("hosts")
    hosts = {host.required(key, convert): value(host) for host in entries}
    if len(hosts) < len(entries):
        raise MalformedPayload("reply.hosts", f"has the same {key} twice")
    return hosts


def _as_subnet(value: object) -> str:
    """Parse a CIDR, refusing host bits: the LSN might then answer from a guest's address."""
    cidr = as_cidr(value)
    if as_address(as_text(value).partition("/")[0]) != cidr.partition("/")[0]:
        raise ValueError("has host bits")
    return cidr


def _or_empty(convert: Callable[[object], str], value: object) -> str:
    with contextlib.suppress(ValueError):
        return convert(value)
    return ""
