"""Finding the operator's tenants and VLANs. What the account may not view counts as absent."""

import contextlib
import logging
import math
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ...model.resources import Vlan
from ..errors import IPAMRefused
from . import marks
from .client import Kind, Record
from .mapping import project_key, projects_in
from .marks import Cloud
from .memory import Memory

LOG = logging.getLogger(__name__)

#: Each is asked for in two spellings, and the query must stay short.
_PROJECTS_A_QUERY = 20

#: The ids of the records that matched. Only a single one is an answer.
_matches: Memory[list[int]] = Memory(seconds=60)
_may_view_tenants: Memory[bool] = Memory(seconds=math.inf)


def tenants_of(cloud: Cloud, project_ids: Iterable[str]) -> dict[str, int | None]:
    """Each project's own tenant: from `[netbox] tenants`, or else the one that names it."""
    keys = {project_id: project_key(project_id) for project_id in project_ids}
    mapped = {key: cloud.labelling.tenants.get(key) for key in keys.values()}
    found = {key: named(cloud, Kind.TENANT, text) for key, text in mapped.items() if text}
    found |= _naming(cloud, {key for key in mapped if key and not found.get(key)})
    return {project_id: found.get(key) for project_id, key in keys.items()}


def is_known_to_view_tenants(cloud: Cloud) -> bool:
    return bool(_may_view_tenants.get(cloud.client.connection))


def vlan_of(cloud: Cloud, vlans: Iterable[Vlan]) -> int | None:
    """The one VLAN in NetBox that stands for any of a network's segments."""
    groups, found = cloud.labelling.vlan_groups, set()
    for vlan in (vlan for vlan in vlans if vlan.physical_network in groups):
        if group_id := named(cloud, Kind.VLAN_GROUP, groups[vlan.physical_network]):
            found |= {
                record["id"]
                for record in _find(cloud, Kind.VLAN, "vid,group", group_id=group_id, vid=vlan.vid)
                if record["vid"] == vlan.vid and (record["group"] or {}).get("id") == group_id
            }
    return _only(found)


def named(cloud: Cloud, kind: Kind, text: str) -> int | None:
    """The one record with that slug, or else with that name."""

    def read() -> list[int]:
        for column in ("slug", "name"):
            found = _find(cloud, kind, column, **{column: text})
            if ids := [record["id"] for record in found if record[column] == text]:
                return ids
        return []

    return _only(_matches.recall((cloud.client.connection, kind, text), read))


def _naming(cloud: Cloud, keys: set[str]) -> dict[str, int | None]:
    connection = cloud.client.connection
    known = {key: _matches.get((connection, marks.PROJECTS, key)) for key in keys}
    unknown = [key for key, ids in known.items() if ids is None]
    for start in range(0, len(unknown), _PROJECTS_A_QUERY):
        batch = unknown[start : start + _PROJECTS_A_QUERY]
        by_project = _read_tenants(cloud, batch)
        for key in batch:
            known[key] = _matches.put((connection, marks.PROJECTS, key), by_project[key])
            if len(by_project[key]) > 1:
                LOG.warning("Several of NetBox's tenants name project %s, so none counts", key)
    return {key: _only(ids or ()) for key, ids in known.items()}


def _read_tenants(cloud: Cloud, keys: list[str]) -> defaultdict[str, list[int]]:
    spellings = set(keys)
    for key in keys:
        with contextlib.suppress(ValueError):
            spellings.add(str(uuid.UUID(key)))
    by_project = defaultdict(list)
    query = {f"cf_{marks.PROJECTS}__ic": sorted(spellings)}
    for tenant in _find(cloud, Kind.TENANT, "custom_fields", **query):
        if marks.PROJECTS not in tenant["custom_fields"]:  # NetBox is then sending every tenant.
            break
        for key in projects_in(tenant["custom_fields"][marks.PROJECTS]):
            by_project[key].append(tenant["id"])
    return by_project


def _find(cloud: Cloud, kind: Kind, fields: str, **filters: object) -> Iterator[Record]:
    is_allowed = True
    try:
        yield from cloud.client.find(kind, fields, **filters)
    except IPAMRefused:  # `check` reports it.
        is_allowed = False
    if kind is Kind.TENANT:
        _may_view_tenants.put(cloud.client.connection, is_allowed)


def _only(ids: Iterable[int]) -> int | None:
    distinct = set(ids)
    return distinct.pop() if len(distinct) == 1 else None
