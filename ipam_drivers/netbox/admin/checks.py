"""For `check`: what in this NetBox would stop an allocation, and what it could do besides."""

import uuid
from collections.abc import Iterator

from ...address_requests import Owner
from ...errors import IPAMRefused
from ...subnet_requests import SpecificSubnetRequest
from .. import lookups
from ..address.address_drafts import Holding
from ..address.addresses import Addresses
from ..api import probes
from ..api.client import OBJECT_TYPES, Kind, Record
from ..mapping import Mapping, OwnVrf
from ..marks import Cloud
from ..prefix import prefixes, ranges, vrfs
from ..prefix.claims import Claim
from . import provisioning

_WRITES = {
    Kind.ADDRESS: ("add", "change", "delete"),
    Kind.PREFIX: ("add", "change", "delete"),
    Kind.RANGE: ("add", "delete"),
    Kind.VRF: ("add", "delete"),
}
_OPTIONAL = (
    ("change", Kind.RANGE),
    ("change", Kind.VRF),
    ("view", Kind.JOURNAL_ENTRY),
    ("add", Kind.JOURNAL_ENTRY),
    ("view", Kind.CONTACT_ASSIGNMENT),
)


def require_allocation(cloud: Cloud, mapping: Mapping) -> list[str]:
    """Returns what would stop only some allocations."""
    provisioning.require_prepared(cloud)
    for kind, actions in _WRITES.items():
        list(cloud.client.find(kind, "id", id=0))
        for action in actions:
            cloud.client.try_writing_nothing(kind, action)
    _require_values(cloud)
    own_vrf = vrfs.body_of(cloud, OwnVrf("network", str(uuid.uuid4())))
    _require_accepted(cloud, Kind.VRF, [own_vrf])
    tables = [vrfs.existing(cloud, vrf) for vrf in mapping.existing_vrfs()]
    kinds = sorted({kind for vrf_id in tables for kind in _require_a_subnet(cloud, vrf_id)})
    return [f"NetBox refuses {kind} without a tenant: give each project one" for kind in kinds]


def shortcomings(cloud: Cloud) -> Iterator[str]:
    """What does not stop an allocation, each with its remedy."""
    if lacking := [
        f"{action} {kind}" for action, kind in _OPTIONAL if not _may(cloud, action, kind)
    ]:
        yield (
            "stamps on older records, or people's journal entries and contacts, need more "
            f"permissions: let the account {', '.join(lacking)}"
        )
    labelling = cloud.labelling
    if not _may(cloud, "view", Kind.TENANT):
        yield f"projects get no tenants of their own: let the account view {Kind.TENANT}"
    else:
        yield from _unmatched(cloud, Kind.TENANT, "tenants", labelling.tenants)
    kinds = (Kind.VLAN, Kind.VLAN_GROUP) if labelling.vlan_groups else ()
    if hidden := [kind for kind in kinds if not _may(cloud, "view", kind)]:
        yield f"prefixes get no VLANs: let the account view {' and '.join(hidden)}"
    else:
        yield from _unmatched(cloud, Kind.VLAN_GROUP, "vlan_groups", labelling.vlan_groups)
    for name in sorted(cloud.client.read_company_fields().unknown()):
        yield f"NetBox has no custom field {name!r}: check [netbox] custom_fields"


def _require_values(cloud: Cloud) -> None:
    fields = cloud.client.read_company_fields()
    if lacking := [
        f"{name} on {kind}"
        for kind, object_type in OBJECT_TYPES.items()
        for name in sorted(fields.without_value(object_type))
    ]:
        raise IPAMRefused(
            f"NetBox requires the custom field {', '.join(lacking)}: give each a default there, "
            "or a value in [netbox] custom_fields"
        )


def _require_a_subnet(cloud: Cloud, vrf_id: int | None) -> list[Kind]:
    """Offer NetBox the records of a subnet. Returns the kinds that it takes only with a tenant."""
    network, any_id = probes.unused_network(), str(uuid.uuid4())
    details = SpecificSubnetRequest(subnet_id=any_id, network_id=any_id, cidr=str(network))
    addresses = Addresses(cloud, vrf_id, details)
    # Two of each, since a field of the operator's may have to be unique.
    ports = [addresses.body(Holding(Owner(any_id)), str(network[n])) for n in (1, 2)]
    pools = [ranges.body_of(cloud, vrf_id, details, (network.first + n,) * 2) for n in (1, 2)]
    subnets = [prefixes.body_of(cloud, vrf_id, Claim(details, 0))]
    subnets.append(subnets[0] | {"prefix": str(network.next())})
    _require_accepted(cloud, Kind.RANGE, pools)
    needing_a_tenant = []
    for kind, bodies in (Kind.ADDRESS, ports), (Kind.PREFIX, subnets):
        if probes.faults(cloud, kind, bodies):
            with_tenant = _any_tenant(cloud)
            _require_accepted(cloud, kind, [body | with_tenant for body in bodies])
            needing_a_tenant.append(kind)
    return needing_a_tenant


def _any_tenant(cloud: Cloud) -> Record:
    tenants = cloud.client.find(Kind.TENANT, "id") if _may(cloud, "view", Kind.TENANT) else ()
    return next(({"tenant": tenant["id"]} for tenant in tenants), {})


def _require_accepted(cloud: Cloud, kind: Kind, bodies: list[Record]) -> None:
    for fault in probes.faults(cloud, kind, bodies).values():
        raise IPAMRefused(
            f"NetBox would refuse the driver's {kind}: {str(fault)[:300]}; check its custom "
            "validators and custom fields, and [netbox] custom_fields"
        )


def _may(cloud: Cloud, action: str, kind: Kind) -> bool:
    try:
        if action == "view":
            list(cloud.client.find(kind, "id", id=0))
        else:
            cloud.client.try_writing_nothing(kind, action)
    except IPAMRefused:
        return False
    return True


def _unmatched(cloud: Cloud, kind: Kind, option: str, pairs: dict[str, str]) -> Iterator[str]:
    for text in sorted(set(pairs.values())):
        if len(lookups.named(cloud, kind, text)) != 1:
            yield f"{text!r} is not the slug or name of one of {kind}: check [netbox] {option}"
