"""The labels of a subnet's prefix: its names, its tenant and its VLAN."""

import contextlib
from dataclasses import replace

import netaddr

from ...errors import IPAMRefused
from ...labels import SubnetLabels
from ...subnet_requests import SpecificSubnetRequest
from .. import lookups, marks, texts
from ..api.client import Kind, Record
from ..drafts import Draft
from ..marks import Cloud
from ..refusals import Omitted, rewrite
from . import claims
from .claims import Claim, ClaimedPrefix


def plain_description(subnet_id: str) -> str:
    return f"Neutron subnet {subnet_id}"


def draft_of(cloud: Cloud, prefix: Record, claim: Claim, omitted: Omitted) -> Draft:
    """Even the names are shared fields here: two clouds may use one prefix."""
    draft = Draft(prefix, claim.written, omitted)
    is_plain = draft["description"] == plain_description(claim.details.subnet_id)
    is_ours = claims.owns_prefix(cloud, prefix, claim)
    if is_ours and is_plain and "description" not in claim.written:
        draft.recognise("description")
    return draft


def apply(cloud: Cloud, claimed: ClaimedPrefix, labels: SubnetLabels) -> ClaimedPrefix:
    """Returns `claimed` itself if nothing has changed."""
    details = claimed.claim.details
    wanted: Record = {}
    if lookups.tenants_of(cloud, [details.project_id]) or not claimed.prefix["tenant"]:
        wanted["tenant"] = tenant_for(cloud, claimed.vrf_id, details)
    if labels.vlans is not None:
        with contextlib.suppress(IPAMRefused):  # `check` reports it.
            wanted["vlan"] = lookups.vlan_of(cloud, labels.vlans)
    for name, text in (marks.SUBNET_NAME, labels.name), (marks.NETWORK_NAME, labels.network_name):
        if text is not None:
            wanted[name] = texts.one_line(text)

    def plan(prefix: Record, omitted: Omitted = frozenset()) -> Record:
        if (claim := Claim.on(cloud, prefix, details.subnet_id)) is None:
            return {}
        draft = draft_of(cloud, prefix, claim, omitted)
        for name, value in wanted.items():
            draft.offer(name, value)
        has_names = draft[marks.SUBNET_NAME] or draft[marks.NETWORK_NAME]
        if has_names or claims.owns_prefix(cloud, prefix, claim):
            draft.offer("description", _description(draft, details.subnet_id))
        if draft.changes():
            claim = replace(claim, written=draft.written)
            draft.set(cloud.claim_field, claims.field_with(cloud, prefix, details.subnet_id, claim))
        return draft.changes()

    if not plan(claimed.prefix):
        return claimed
    prefix = rewrite(cloud.client, Kind.PREFIX, claimed.prefix["id"], plan)
    claim = Claim.on(cloud, prefix, details.subnet_id)
    if claim is None or claim.written == claimed.claim.written:
        return claimed
    return ClaimedPrefix(prefix, replace(claimed.claim, written=claim.written))


def _description(draft: Draft, subnet_id: str) -> str:
    name, network_name = draft[marks.SUBNET_NAME], draft[marks.NETWORK_NAME]
    text = plain_description(texts.shortened(name) if name else subnet_id)
    return f"{text} of network {texts.shortened(network_name)}" if network_name else text


def tenant_for(cloud: Cloud, vrf_id: int | None, details: SpecificSubnetRequest) -> int | None:
    """That of its project, or else of the smallest prefix around the subnet that has one."""
    if own := lookups.tenants_of(cloud, [details.project_id]).get(details.project_id):
        return own
    ours = details.network
    tenants = {
        network.prefixlen: prefix["tenant"]["id"]
        for prefix in cloud.client.find(
            Kind.PREFIX, "prefix,vrf,tenant", vrf_id=vrf_id, contains=str(ours)
        )
        if prefix["tenant"] and marks.vrf_id_of(prefix) == vrf_id
        if ours in (network := netaddr.IPNetwork(prefix["prefix"])) and network != ours
    }
    return tenants[max(tenants)] if tenants else None
