"""For `check`: provider subnets in a VRF of our own, whose addresses `default_vrf` also has."""

from collections.abc import Callable, Collection, Iterator

import netaddr

from .. import marks
from ..address.address_records import address_of, key_of
from ..address.addresses import Addresses
from ..api.client import Kind
from ..mapping import ExistingVrf, Mapping
from ..marks import Cloud
from ..prefix import claims, vrfs
from ..prefix.claims import ClaimedPrefix

_NAMED = 5


def find(
    cloud: Cloud, mapping: Mapping, providers_among: Callable[[Collection[str]], set[str]]
) -> Iterator[str]:
    apart = [
        claimed
        for claimed in claims.every(cloud)
        if claimed.claim.is_listed(cloud)
        and vrfs.is_generated(claimed.prefix["vrf"])
        and not claimed.claim.details.address_scope_id
    ]
    if not apart:
        return
    providers = providers_among({claimed.claim.details.network_id for claimed in apart})
    apart = [
        c for c in apart if c.claim.details.provider or c.claim.details.network_id in providers
    ]
    vrf_id = vrfs.existing(cloud, ExistingVrf(mapping.default_vrf)) if apart else None
    for claimed in apart:
        if overlaps := ", and ".join(_in_vrf(cloud, claimed, vrf_id)):
            details = claimed.claim.details
            yield (
                f"subnet {details.subnet_id} ({details.cidr}) of a provider network is in the VRF "
                f"{claimed.prefix['vrf']['name']!r}, while default_vrf has {overlaps}: if that is "
                "the same network, record those addresses in the subnet's VRF too"
            )


def _in_vrf(cloud: Cloud, claimed: ClaimedPrefix, vrf_id: int | None) -> Iterator[str]:
    details = claimed.claim.details
    found = cloud.client.find(Kind.PREFIX, "prefix,vrf", vrf_id=vrf_id, within_include=details.cidr)
    if cidrs := [
        prefix["prefix"]
        for prefix in found
        if marks.vrf_id_of(prefix) == vrf_id
        and netaddr.IPNetwork(prefix["prefix"]) in details.network
    ]:
        yield f"the prefix {_some(cidrs)}"
    recorded = Addresses(cloud, vrf_id, details).recorded_by_anyone(parent=details.cidr)
    if inside := {a for a in recorded if netaddr.IPAddress(a) in details.network}:
        held = {address_of(r) for r in Addresses.of(cloud, claimed).find() if key_of(r)}
        for addresses, remark in (inside & held, " that ports hold"), (inside - held, ""):
            if addresses:
                yield f"addresses{remark} ({_some(sorted(addresses, key=netaddr.IPAddress))})"


def _some(texts: list[str]) -> str:
    more = f" and {len(texts) - _NAMED} more" if len(texts) > _NAMED else ""
    return ", ".join(texts[:_NAMED]) + more
