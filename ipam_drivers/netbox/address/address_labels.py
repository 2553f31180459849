"""Bringing the labels of a subnet's address records up to date."""

import contextlib
from collections.abc import Iterable, Mapping

from ....model.messages.fields import canonical_id
from ....model.resources import FloatingIp
from ...labels import AddressLabels
from .. import marks
from ..api.client import BATCH, Kind, Record
from ..api.transport import Rejected
from ..marks import Cloud
from ..refusals import Omitted, rewrite
from .address_drafts import AddressDraft
from .address_records import address_of, is_ours, key_of
from .addresses import Addresses


def apply(cloud: Cloud, addresses: Addresses, labels: Mapping[str, AddressLabels | None]) -> int:
    """None refreshes only the tenant. Returns how many records have changed."""
    if not labels:
        return 0
    found = addresses.find(address=list(labels)) if len(labels) <= BATCH else addresses.find()
    records = [record for record in found if address_of(record) in labels]
    floating = [each.floating_ip for each in labels.values() if each and each.floating_ip]
    projects = {marks.value_of(record, marks.PROJECT) or "" for record in records}
    tenants = addresses.tenants_of(projects | {each.project_id for each in floating})
    inside = _fixed_addresses(cloud, floating)

    def plan(record: Record, omitted: Omitted = frozenset()) -> Record:
        draft, wanted = AddressDraft(cloud, record, omitted), labels.get(address_of(record))
        port_id = canonical_id(draft[marks.PORT] or "")
        is_held = is_ours(cloud, record) and (key_of(record) or draft[marks.GATEWAY])
        if not is_held or (wanted and wanted.port_id != port_id):
            return {}
        draft.label(wanted, tenants)
        if wanted and (outside := wanted.floating_ip) and draft.can_set(marks.MEMO):
            draft.offer("nat_inside", inside.get((outside.fixed_port_id, outside.fixed_ip_address)))
        return draft.changes()

    changed = 0
    for record in filter(plan, records):
        with contextlib.suppress(Rejected):  # It has been deleted, or others keep changing it.
            result = rewrite(cloud.client, Kind.ADDRESS, record["id"], plan)
            changed += result["last_updated"] != record["last_updated"]
    return changed


def _fixed_addresses(cloud: Cloud, floating: Iterable[FloatingIp]) -> dict[tuple[str, str], int]:
    """Record ids by port and address. Many private networks may use one address."""
    wanted = [each for each in floating if each.fixed_port_id]
    found = {}
    for start in range(0, len(wanted), BATCH // 2):
        batch = wanted[start : start + BATCH // 2]
        filters = {
            "address": [each.fixed_ip_address for each in batch],
            f"cf_{marks.PORT}": [each.fixed_port_id for each in batch],
        }
        for record in cloud.client.find(Kind.ADDRESS, "address,tags,custom_fields", **filters):
            if is_ours(cloud, record) and key_of(record):
                found[marks.value_of(record, marks.PORT), address_of(record)] = record["id"]
    return found
