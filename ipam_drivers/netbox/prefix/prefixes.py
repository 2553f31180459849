"""Claiming a NetBox prefix for a subnet, and releasing it.

NetBox lets two simultaneous creates of one prefix succeed, and accepts any nesting. So we write,
read again, and withdraw our prefix claim if a conflicting prefix has appeared. Of two racing
writers, at least the later reader sees the other, so they never both keep the prefix. The lower id
does not win outright, because NetBox does not commit in id order; its writer only waits for the
others to withdraw.
"""

import functools
import time
from dataclasses import replace

import netaddr

from ...errors import SubnetClash
from ...subnet_requests import SpecificSubnetRequest, SubnetPool, SubnetRequest, place_in_pool
from .. import marks, notes
from ..api.client import Kind, Record, plain
from ..api.races import LostRace, until_settled
from ..api.transport import Rejected
from ..drafts import written
from ..marks import Cloud
from ..refusals import Omitted, despite_refusals
from . import claims, containers, prefix_labels
from .claims import PREFIX_FIELDS, Claim, ClaimedPrefix
from .vrfs import Vrf

#: The status of a prefix of ours that has outlived its subnet, because people have written on it.
_RETIRED = "deprecated"


class Prefixes:
    """The prefixes of one VRF."""

    def __init__(self, cloud: Cloud, vrf: Vrf, pool: SubnetPool | None = None) -> None:
        self._cloud = cloud
        self._vrf = vrf
        self._pool = pool

    def take(self, request: SubnetRequest) -> ClaimedPrefix:
        """Try once to claim a prefix. Raises LostRace or Rejected if a retry may succeed."""
        nearby = [] if self._vrf.is_new else self._nearby(request)
        if not self._held_by(request, nearby):
            details = self._settle(request, nearby)
            claim = Claim(details, time.time(), stamp=self._cloud.id.value)
            try:
                self._write(claim, nearby)
            except Rejected:
                if self._nearby(request) != nearby:
                    raise LostRace(details.cidr) from None
                # Labels come later, but a validator may demand a tenant from the start.
                if not (tenant := prefix_labels.tenant_for(self._cloud, self._vrf.id, details)):
                    raise
                self._write(replace(claim, written=written(tenant=tenant)), nearby, tenant)
            nearby = self._nearby(request)
        held = self._held_by(request, nearby)
        if not held:
            raise LostRace(f"the prefix of subnet {request.subnet_id}")
        details = held[0].claim.details
        rivals = self._rivals(details, nearby)
        stays = all(self._will_withdraw(rival, held[0].prefix) for rival in rivals)
        for surplus in held[1:] if stays else held:
            release(self._cloud, surplus)
        if rivals:
            raise LostRace(details.cidr)
        return held[0]

    def find_overlapping(self, details: SpecificSubnetRequest) -> tuple[list[Record], list[Record]]:
        """The prefixes that `take` would clash with, and those that it could use."""
        nearby = self._nearby(details)
        return self._rivals(details, nearby), [p for p in nearby if _network(p) == details.network]

    def _will_withdraw(self, rival: Record, ours: Record) -> bool:
        held = Claim.all_on(self._cloud, rival)
        return bool(held) and not any(claim.layout for claim in held) and rival["id"] > ours["id"]

    def _settle(self, request: SubnetRequest, nearby: list[Record]) -> SpecificSubnetRequest:
        taken = [prefix["prefix"] for prefix in nearby if self._is_taken(prefix, nearby)]
        details = place_in_pool(request, self._pool, taken)
        if rivals := self._rivals(details, nearby):
            problem = f"{details.cidr} overlaps {name_of(rivals[0])}, which is another subnet's"
            raise SubnetClash(details.subnet_id, problem)
        return details

    def _write(self, claim: Claim, nearby: list[Record], tenant: int | None = None) -> None:
        cloud, network = self._cloud, claim.details.network
        with_tenant = {"tenant": tenant} if tenant else {}

        def adopt(prefix: Record) -> Record:
            if Claim.listed_on(cloud, prefix) or Claim.on(cloud, prefix, claim.details.subnet_id):
                raise LostRace(claim.details.cidr)
            is_theirs = bool(prefix["tenant"])
            changes = changes_for(cloud, prefix, replace(claim, written={}) if is_theirs else claim)
            is_ours = claims.owns_prefix(cloud, prefix, claim)
            if is_ours and _is_retired(cloud, prefix):
                changes["status"] = "active"
            # It stops being a container.
            if is_ours and (pool_id := containers.pool_of(cloud, prefix)):
                changes["status"], changes["custom_fields"][marks.SUBNET_POOL] = "active", None
                if prefix["description"] == containers.description_of(pool_id):
                    changes["description"] = body_of(cloud, None, claim)["description"]
            return changes if is_theirs else changes | with_tenant

        if same := [prefix for prefix in nearby if _network(prefix) == network]:
            cloud.client.amend(Kind.PREFIX, same[0]["id"], adopt)
        else:
            cloud.client.create(Kind.PREFIX, [body_of(cloud, self._vrf.id, claim) | with_tenant])

    def _nearby(self, request: SubnetRequest) -> list[Record]:
        """Every prefix that could overlap the request, and perhaps others, oldest first."""
        cidrs = self._pool.prefixes if self._pool else [place_in_pool(request, None, ()).cidr]
        queries = [{relation: cidr} for cidr in cidrs for relation in ("contains", "within")]
        if self._vrf.is_ours and (self._pool or not request.subnetpool_id):
            queries = [{}]  # Our VRF holds little else, and one request is cheaper than two.
        client, vrf_id = self._cloud.client, self._vrf.id
        found = {
            prefix["id"]: prefix
            for query in queries
            for prefix in client.find(Kind.PREFIX, PREFIX_FIELDS, vrf_id=vrf_id, **query)
            if marks.vrf_id_of(prefix) == vrf_id
        }
        return [found[key] for key in sorted(found)]

    def _held_by(self, request: SubnetRequest, nearby: list[Record]) -> list[ClaimedPrefix]:
        cidr = request.cidr if isinstance(request, SpecificSubnetRequest) else None
        return [
            ClaimedPrefix(prefix, claim)
            for prefix in nearby
            if (claim := Claim.on(self._cloud, prefix, request.subnet_id))
            and cidr in (None, claim.details.cidr)
        ]

    def _rivals(self, details: SpecificSubnetRequest, nearby: list[Record]) -> list[Record]:
        ours = details.network
        overlapping = [p for p in nearby if _network(p) in ours or ours in _network(p)]
        twins = sum(_network(prefix) == ours for prefix in overlapping)

        def is_rival(prefix: Record) -> bool:
            if Claim.on(self._cloud, prefix, details.subnet_id):
                return False
            if Claim.listed_on(self._cloud, prefix):
                return True
            if self._pool:
                return self._is_taken(prefix, nearby)
            # Two clouds may share an identical prefix, as on a shared provider network.
            return claims.is_claimed(prefix) and (_network(prefix) != ours or twins > 1)

        return list(filter(is_rival, overlapping))

    def _is_taken(self, prefix: Record, nearby: list[Record]) -> bool:
        """Whether the prefix uses up space in the subnet pool.

        All prefixes do, except retired ones, the pool's containers and the parents above them.
        Neutron merges a pool's prefixes as it grows, so a container may be smaller than they are.
        """
        if claims.is_claimed(prefix) or self._pool is None:
            return True
        if _is_retired(self._cloud, prefix):
            return False
        network, is_container = _network(prefix), plain(prefix["status"]) == "container"
        blocks = map(netaddr.IPNetwork, self._pool.prefixes)
        if any(block in network and (is_container or block != network) for block in blocks):
            return False
        pool_id = self._pool.id
        if containers.pool_of(self._cloud, prefix) == pool_id:
            return False
        inside = (other for other in nearby if _network(other) in network)
        # Only a finished subnet counts: our own new claim must not make its place look free.
        return not is_container or not any(
            claim.layout and claim.details.subnetpool_id == pool_id
            for other in inside
            for claim in Claim.usable_on(self._cloud, other)
        )


def name_of(prefix: Record) -> str:
    return f"NetBox's prefix #{prefix['id']} ({prefix['prefix']})"


def body_of(cloud: Cloud, vrf_id: int | None, claim: Claim) -> Record:
    description = prefix_labels.plain_description(claim.details.subnet_id)
    place = {"prefix": claim.details.cidr, "vrf": vrf_id}
    fields = {cloud.claim_field: claims.as_text([claim.as_json()])} | _ids(claim)
    return cloud.marked(fields, **place, description=description)


def changes_for(cloud: Cloud, prefix: Record, claim: Claim) -> Record:
    """The changes that store `claim`. On a prefix we do not own, only our custom field changes."""
    fields = {cloud.claim_field: claims.field_with(cloud, prefix, claim.details.subnet_id, claim)}
    if claims.owns_prefix(cloud, prefix, claim):
        fields |= _ids(claim) | _stamp(prefix, claim.stamp)
    return {"custom_fields": fields}


def release(cloud: Cloud, claimed: ClaimedPrefix) -> None:
    """Remove the subnet's claim, and with it a prefix of ours that nobody else has a use for."""

    def step() -> None:
        try:
            present, etag = cloud.client.get(Kind.PREFIX, claimed.prefix["id"])
        except Rejected:
            return
        if (claim := Claim.on(cloud, present, claimed.claim.details.subnet_id)) is None:
            return
        others = list(claims.claimants(present))
        others.remove((cloud.deployment_id, claim.stamp))
        is_ours_alone = claims.owns_prefix(cloud, present, claim) and not others
        if is_ours_alone and not _is_noted(cloud, present, claim):
            cloud.client.delete_unchanged(Kind.PREFIX, present["id"], etag)
        else:
            body = functools.partial(_released, cloud, present, claim, others)
            despite_refusals(
                lambda omitted: cloud.client.change(
                    Kind.PREFIX, present["id"], body(omitted), etag
                ),
                lambda: [body(frozenset())],
                present["prefix"],
            )

    until_settled(step)


def _is_noted(cloud: Cloud, prefix: Record, claim: Claim) -> bool:
    own = set(prefix_labels.draft_of(cloud, prefix, claim, frozenset()).own_fields())
    own |= {"status"} if plain(prefix["status"]) == "active" else set()
    return bool(notes.find(cloud, Kind.PREFIX, [prefix], lambda _: own))


def _is_retired(cloud: Cloud, prefix: Record) -> bool:
    is_unused = cloud.has_tag(prefix) and not claims.is_claimed(prefix)
    return is_unused and plain(prefix["status"]) == _RETIRED and cloud.may_adopt(prefix)


def _released(
    cloud: Cloud, prefix: Record, claim: Claim, others: list[tuple[str, str]], omitted: Omitted
) -> Record:
    draft = prefix_labels.draft_of(cloud, prefix, claim, omitted)
    draft.withdraw()
    body = draft.changes()
    fields = body.setdefault("custom_fields", {})
    fields[cloud.claim_field] = claims.field_with(cloud, prefix, claim.details.subnet_id, None)
    if not claims.owns_prefix(cloud, prefix, claim):
        return body
    fields |= dict.fromkeys(_ids(claim))
    if others:  # Hand it to a cloud that still uses it, which deletes it later.
        deployment_id, stamp = others[0]
        slugs = {tag["slug"] for tag in prefix["tags"]} - {cloud.tag}
        body["tags"] = [{"slug": slug} for slug in sorted(slugs | {marks.tag_of(deployment_id)})]
        fields |= _stamp(prefix, stamp)
    elif draft["status"] == "active":
        body["status"] = _RETIRED
    return body


def _ids(claim: Claim) -> Record:
    return {
        marks.PROJECT: marks.storable(claim.details.project_id),
        marks.NETWORK: claim.details.network_id,
        marks.SUBNET: claim.details.subnet_id,
    }


def _stamp(prefix: Record, stamp: str) -> Record:
    marks.value_of(prefix, marks.CLOUD)  # Raises if NetBox lacks the field.
    return {marks.CLOUD: stamp or None}


def _network(prefix: Record) -> netaddr.IPNetwork:
    return netaddr.IPNetwork(prefix["prefix"])
