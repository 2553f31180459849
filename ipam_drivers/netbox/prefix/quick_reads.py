"""Reading a subnet's prefix before each allocation, as cheaply as NetBox allows.

Once a process knows the prefix's id, it asks through GraphQL. That takes half the time of any REST
read, and no scan of NetBox's prefixes. Whenever the answer is in doubt, REST decides.
"""

import math
import time

from ...errors import IPAMError
from .. import lookups, marks
from ..api.client import Kind, Record
from ..api.memory import Memory
from ..marks import Cloud
from . import claims
from .claims import Claim, ClaimedPrefix

_FIELDS = "prefix custom_fields tags{slug} tenant{id} vrf{id}"
#: How often the query also asks whether a tenant has changed, which saves looking each up again.
_TENANT_CHECK_SECONDS = 5

#: The ids of a subnet's prefix and VRF.
_places: Memory[tuple[int, int | None]] = Memory(seconds=math.inf)
#: GraphQL may be switched off, or kept out by a proxy.
_failed_lately: Memory[bool] = Memory(seconds=300)


def read(cloud: Cloud, subnet_id: str) -> ClaimedPrefix | None:
    """The prefix may lack its status, description and VLAN."""
    connection = cloud.client.connection
    key = connection, cloud.deployment_id, subnet_id
    # GraphQL shows no tenant at all to an account that may not view tenants.
    tenants = lookups.known_tenants(cloud)
    is_usable = tenants and tenants.may_view and not _failed_lately.get(connection)
    place = _places.get(key) if is_usable else None
    prefix = tenants and place and _by_id(cloud, place[0], tenants)
    if prefix and place == (prefix["id"], marks.vrf_id_of(prefix)):
        claim = Claim.on(cloud, prefix, subnet_id)
        if claim and claim.layout:
            return ClaimedPrefix(prefix, claim)
    found = next(iter(claims.of_subnet(cloud, subnet_id)), None)
    is_settled = found and found.claim.layout
    if found and is_settled and place == _places.put(key, (found.prefix["id"], found.vrf_id)):
        _failed_lately.put(connection, True)  # GraphQL should have found that.
    return found


def _by_id(cloud: Cloud, prefix_id: int, tenants: lookups.KnownTenants) -> Record | None:
    query, now = f"prefix(id:{prefix_id}){{{_FIELDS}}}", time.monotonic()
    if now - tenants.confirmed_at > _TENANT_CHECK_SECONDS:
        changed = f'{{last_updated:{{gte:"{tenants.since.isoformat()}"}}}}'
        query += f" tenant_list(filters:{changed},pagination:{{limit:1}}){{id}}"
    try:
        data = cloud.client.query(Kind.PREFIX, f"{{{query}}}")
    except IPAMError:
        _failed_lately.put(cloud.client.connection, True)
        return None
    if data.get("tenant_list"):
        lookups.forget_tenants()
    elif "tenant_list" in data:
        tenants.confirmed_at = now
    if not (prefix := data.get("prefix")):
        return None
    links = {name: prefix[name] and {"id": int(prefix[name]["id"])} for name in ("tenant", "vrf")}
    return {**prefix, **links, "id": prefix_id}
