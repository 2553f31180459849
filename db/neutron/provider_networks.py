"""Telling an administrator's flat and VLAN networks from the VLANs that Neutron gave members."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from ...model.messages.fields import canonical_id
from ..database import Database
from ..tables import network_backend
from .schema import rbac_entries, segments

#: By physical network, the first and last VLAN of each range from which members' networks get one.
TenantVlans = Mapping[str, Sequence[tuple[int, int]]]


def provider_network_ids(
    database: Database, network_ids: Collection[str], tenant_vlans: TenantVlans | None
) -> set[str]:
    """Those that an administrator has named, migrated or shared. None stands for unknown ranges.

    Only the plugin records who named a network. An older one counts if no member could have got it.
    """
    ids, segment, rbac = list(map(canonical_id, network_ids)), segments.c, rbac_entries.c
    is_shared = sa.exists().where(
        rbac.object_id == segment.network_id,
        rbac.action == "access_as_shared",
        rbac.target_project == "*",
    )
    query = sa.select(segments, sa.case((is_shared, 1), else_=0).label("is_shared"))
    query = query.where(segment.network_id.in_(ids))
    # Not joined to Neutron's tables, which may have another collation.
    record = network_backend.c
    records = sa.select(record.network_id).where(record.network_id.in_(ids), record.is_provider)
    named = database.run(lambda db: set(db.scalars(records)))

    def is_administrators(row: sa.RowMapping) -> bool:
        if row["network_type"] != "vlan":
            return bool(row["network_type"] == "flat")
        is_chosen = bool(row["is_shared"]) or canonical_id(row["network_id"]) in named
        if is_chosen or tenant_vlans is None:
            return is_chosen
        ranges = tenant_vlans.get(row["physical_network"], ())
        return not any(first <= row["segmentation_id"] <= last for first, last in ranges)

    verdicts = defaultdict(list)
    for row in database.run(lambda db: db.execute(query).mappings().all()):
        if not row["is_dynamic"]:
            verdicts[canonical_id(row["network_id"])].append(is_administrators(row))
    return {network_id for network_id, each in verdicts.items() if all(each)}
