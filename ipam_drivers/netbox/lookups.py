"""Finding the operator's tenants and VLANs."""

import contextlib
import datetime
import logging
import math
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from ...model.resources import Vlan
from ..errors import IPAMRefused
from . import marks
from .api.client import Kind
from .api.memory import Memory
from .mapping import project_key, projects_in
from .marks import Cloud
from .settings import Connection

LOG = logging.getLogger(__name__)

#: Each is asked for in two spellings, and the query must stay short.
_PROJECTS_A_QUERY = 20
_TRUSTED_SECONDS = 60


@dataclass
class KnownTenants:
    """What a process has read of one NetBox's tenants. It lasts while no tenant changes."""

    since: datetime.datetime = field(default_factory=lambda: datetime.datetime.now(datetime.UTC))
    #: By the monotonic clock: when NetBox last said that no tenant has changed since.
    confirmed_at: float = field(default_factory=time.monotonic)
    #: None until the account has tried.
    may_view: bool | None = None
    #: The ids that matched, by what was asked for. Only a single one is an answer.
    matches: Memory[list[int]] = field(default_factory=lambda: Memory(seconds=math.inf))


_known: dict[Connection, KnownTenants] = {}
_groups: Memory[list[int]] = Memory(seconds=_TRUSTED_SECONDS)


def known_tenants(cloud: Cloud) -> KnownTenants | None:
    return _known.get(cloud.client.connection)


def forget_tenants() -> None:
    for connection, known in list(_known.items()):
        _known[connection] = KnownTenants(may_view=known.may_view or None)


def tenants_of(cloud: Cloud, project_ids: Iterable[str]) -> dict[str, int | None]:
    """Each project's own tenant: from `[netbox] tenants`, or else the one that names it.

    If the account may not view tenants, the projects are left out. `check` reports that.
    """
    keys = {project_id: project_key(project_id) for project_id in project_ids}
    found: dict[str, int | None] = {"": None}
    known = known_tenants(cloud)
    if known is None or time.monotonic() - known.confirmed_at > _TRUSTED_SECONDS:
        may_view = (known and known.may_view) or None
        known = _known[cloud.client.connection] = KnownTenants(may_view=may_view)
    if known.may_view is not False and (wanted := set(keys.values()) - {""}):
        try:
            found |= _read_projects(cloud, known, wanted)
            known.may_view = True
        except IPAMRefused:
            known.may_view = False
    return {project_id: found[key] for project_id, key in keys.items() if key in found}


def vlan_of(cloud: Cloud, vlans: Iterable[Vlan]) -> int | None:
    """The one VLAN in NetBox that stands for any of a network's segments."""
    groups, found = cloud.labelling.vlan_groups, set()
    for vlan in (vlan for vlan in vlans if vlan.physical_network in groups):
        key = cloud.client.connection, (text := groups[vlan.physical_network])
        if group_id := _only(_groups.recall(key, partial(named, cloud, Kind.VLAN_GROUP, text))):
            query = {"group_id": group_id, "vid": vlan.vid}
            found |= {
                record["id"]
                for record in cloud.client.find(Kind.VLAN, "vid,group", **query)
                if record["vid"] == vlan.vid and (record["group"] or {}).get("id") == group_id
            }
    return _only(found)


def named(cloud: Cloud, kind: Kind, text: str) -> list[int]:
    """The ids of the records with that slug, or else with that name."""
    for column in ("slug", "name"):
        found = cloud.client.find(kind, column, **{column: text})
        if ids := [record["id"] for record in found if record[column] == text]:
            return ids
    return []


def _read_projects(cloud: Cloud, known: KnownTenants, keys: set[str]) -> dict[str, int | None]:
    found = {
        key: _only(known.matches.recall(("named", text), partial(named, cloud, Kind.TENANT, text)))
        for key in keys
        if (text := cloud.labelling.tenants.get(key))
    }
    matches = {key: known.matches.get(key) for key in keys if not found.get(key)}
    unknown = [key for key, ids in matches.items() if ids is None]
    for start in range(0, len(unknown), _PROJECTS_A_QUERY):
        batch = unknown[start : start + _PROJECTS_A_QUERY]
        by_project = _read_tenants(cloud, batch)
        for key in batch:
            matches[key] = known.matches.put(key, by_project[key])
            if len(by_project[key]) > 1:
                LOG.warning("Several of NetBox's tenants name project %s, so none counts", key)
    return found | {key: _only(ids or ()) for key, ids in matches.items()}


def _read_tenants(cloud: Cloud, keys: list[str]) -> defaultdict[str, list[int]]:
    spellings = set(keys)
    for key in keys:
        with contextlib.suppress(ValueError):
            spellings.add(str(uuid.UUID(key)))
    by_project = defaultdict(list)
    query = {f"cf_{marks.PROJECTS}__ic": sorted(spellings)}
    for tenant in cloud.client.find(Kind.TENANT, "custom_fields", **query):
        if marks.PROJECTS not in tenant["custom_fields"]:  # NetBox is then sending every tenant.
            break
        for key in projects_in(tenant["custom_fields"][marks.PROJECTS]):
            by_project[key].append(tenant["id"])
    return by_project


def _only(ids: Iterable[int]) -> int | None:
    distinct = set(ids)
    return distinct.pop() if len(distinct) == 1 else None
