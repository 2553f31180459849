"""The subnets that NetBox holds.

A subnet's prefix claim is written first and removed last. A subnet that an outage leaves half done
is therefore still listed, and can be finished or removed later.
"""

import contextlib
from dataclasses import replace
from typing import Any

from ...model.messages.fields import canonical_id
from .. import errors
from ..contract import IPAMSubnet
from ..labels import SubnetLabels
from ..subnet_requests import SpecificSubnetRequest, SubnetPool, SubnetRequest, place_in_pool
from . import stamps
from .address import strays
from .address.addresses import Addresses
from .admin import provisioning
from .api.client import Kind, Record
from .api.races import LostRace, until_settled
from .api.transport import Rejected
from .mapping import Mapping
from .marks import Cloud
from .placements import Place, Placements
from .prefix import claims, containers, prefix_labels, prefixes, quick_reads, ranges, vrfs
from .prefix.claims import Claim, ClaimedPrefix
from .prefix.prefixes import Prefixes
from .prefix.vrfs import Vrf
from .refusals import logging_a_refusal
from .subnet import NetBoxSubnet


class NetBoxStore:
    """Implements the subnet methods of IPAMDriver on NetBox."""

    def __init__(
        self, cloud: Cloud, mapping: Mapping, placements: Placements, pool: SubnetPool | None
    ) -> None:
        self._cloud = cloud
        self._mapping = mapping
        self._placements = placements
        self._pool = pool

    def allocate_subnet(self, request: SubnetRequest) -> IPAMSubnet:
        if claims.of_subnet(self._cloud, request.subnet_id):
            raise errors.SubnetExists(request.subnet_id)
        if self._pool:
            request = replace(request, subnetpool_id=self._pool.id)
        place_in_pool(request, self._pool, ())  # Refuse an impossible request before any write.
        vrf = Vrf(None)

        def take() -> ClaimedPrefix:
            nonlocal vrf  # Looked up on each try: a VRF is deleted with its last subnet.
            *preferred, last = self._mapping.vrfs_of(request)
            for choice in preferred:
                vrf = vrfs.ensure(self._cloud, choice)
                with contextlib.suppress(errors.SubnetClash):
                    return Prefixes(self._cloud, vrf, self._pool).take(request)
            vrf = vrfs.ensure(self._cloud, last)
            return Prefixes(self._cloud, vrf, self._pool).take(request)

        try:
            claimed = until_settled(take)
            if self._pool:
                with logging_a_refusal(f"The container of subnet pool {self._pool.id}"):
                    containers.ensure(self._cloud, vrf.id, self._pool)
            with contextlib.suppress(errors.IPAMError):  # Only the tenant is at stake.
                claimed = prefix_labels.apply(self._cloud, claimed, SubnetLabels())
            return self._subnet(self._laid_out(claimed, vrf))
        except errors.IPAMError as error:
            # In an outage, tidying up would only make the caller wait longer.
            if isinstance(error, LostRace) or not isinstance(error, errors.IPAMUnreachable):
                with contextlib.suppress(errors.IPAMError):
                    self._abandon(request, vrf.id)
            if isinstance(error, Rejected):
                provisioning.require_prepared(self._cloud)
            raise

    def get_subnet(self, subnet_id: str) -> IPAMSubnet:
        if (claimed := quick_reads.read(self._cloud, subnet_id)) is None:
            raise errors.SubnetNotFound(subnet_id)
        return self._subnet(self._fitted(claimed) if claimed.claim.layout is None else claimed)

    def update_subnet(self, request: SpecificSubnetRequest) -> IPAMSubnet:
        claimed = self.read(request.subnet_id)
        if request.server_allocates:
            claimed = stamps.on_claim(self._cloud, claimed)
        old = claimed.claim.details
        # Not every caller can tell a provider network.
        request = replace(request, provider=request.provider or old.provider)
        parts: dict[str, Any] = {"details": request}
        if request.network_id != old.network_id:  # First: the old prefix claim triggers a retry.
            until_settled(Addresses(self._cloud, claimed.vrf_id, request).fit_network)
        if request.cidr != old.cidr:
            left, vrf = claimed, Vrf(claimed.vrf_id)
            claimed = until_settled(lambda: Prefixes(self._cloud, vrf).take(request))
            prefixes.release(self._cloud, left)
            parts |= {"has_moved": True, "allocated_at": left.claim.allocated_at}
        if (request.cidr, request.pools, request.gateway_ip) == (
            old.cidr,
            old.pools,
            old.gateway_ip,
        ):
            return self._subnet(self._write(claimed, **parts))
        return self._subnet(self._fitted(self._write(claimed, **parts, layout=None)))

    def remove_subnet(self, subnet_id: str) -> None:
        held = claims.of_subnet(self._cloud, subnet_id)
        # Even without a prefix claim: deleting a prefix by hand leaves its ranges and addresses.
        strays.clear(self._cloud, subnet_id, held[0].prefix["id"] if held else None)
        if not held:
            raise errors.SubnetNotFound(subnet_id)
        for claimed in held:
            prefixes.release(self._cloud, claimed)
        self._tidy(held[0].claim.details, held[0].vrf_id)

    def list_subnets(self, network_id: str | None = None) -> list[NetBoxSubnet]:
        """Those of all networks may include another cloud's: see `NetBoxSubnet.is_listed`."""
        found = (
            claims.mentioning(self._cloud, network_id) if network_id else claims.every(self._cloud)
        )
        oldest = {claimed.claim.details.subnet_id: claimed for claimed in reversed(found)}
        return [
            self._subnet(claimed)
            for _, claimed in sorted(oldest.items())
            if network_id in (None, canonical_id(claimed.claim.details.network_id))
        ]

    def read(self, subnet_id: str) -> ClaimedPrefix:
        held = claims.of_subnet(self._cloud, subnet_id)
        if not held:
            raise errors.SubnetNotFound(subnet_id)
        return held[0]

    def refit(self, subnet_id: str) -> ClaimedPrefix:
        self.confirm(subnet_id)  # Otherwise we could recreate what a removal has just deleted.
        return self._fitted(self.read(subnet_id))

    def confirm(self, subnet_id: str) -> None:
        place = self._placements.of(subnet_id)
        if place is Place.LEAVING:
            raise errors.SubnetNotFound(subnet_id)
        if place is not Place.NETBOX:
            self.read(subnet_id)

    def _laid_out(self, claimed: ClaimedPrefix, vrf: Vrf) -> ClaimedPrefix:
        """Like `_fitted`, but for a new subnet, which needs fewer requests."""
        cloud, details, layout = self._cloud, claimed.claim.details, None
        if vrf.is_ours:
            with contextlib.suppress(Rejected):
                layout = ranges.lay_out(cloud, vrf.id, details)
        layout = layout or until_settled(lambda: ranges.fit(cloud, claimed.prefix, details))
        Addresses.of(cloud, claimed).add_gateway()
        return self._write(claimed, layout=layout, are_records_stamped=True)

    def _fitted(self, claimed: ClaimedPrefix) -> ClaimedPrefix:
        """Make the subnet's ranges and gateway record match its details, and save the layout."""
        cloud, details = self._cloud.stamping_as(claimed.claim.stamp), claimed.claim.details
        layout = until_settled(lambda: ranges.fit(cloud, claimed.prefix, details))
        until_settled(Addresses.of(cloud, claimed).fit_gateway)
        if layout == claimed.claim.layout:
            return claimed
        return self._write(claimed, layout=layout)

    def _write(self, claimed: ClaimedPrefix, **parts: Any) -> ClaimedPrefix:
        """Change only these parts of the claim, since others may be changing the rest."""
        subnet_id = claimed.claim.details.subnet_id

        def changes(record: Record) -> Record:
            if (present := Claim.on(self._cloud, record, subnet_id)) is None:
                raise errors.SubnetNotFound(subnet_id)
            return prefixes.changes_for(self._cloud, record, replace(present, **parts))

        prefix = claimed.prefix

        def step() -> None:
            nonlocal prefix
            try:
                self._cloud.client.amend(Kind.PREFIX, prefix["id"], changes)
            except Rejected:  # If two workers import one subnet, one prefix is dropped.
                prefix = self.read(subnet_id).prefix
                raise

        until_settled(step)
        return ClaimedPrefix(prefix, replace(claimed.claim, **parts))

    def _abandon(self, request: SubnetRequest, vrf_id: int | None) -> None:
        """Clean up after a failed `allocate_subnet`.

        A prefix claim with a layout stays: another worker made it while importing the same subnet.
        """
        held = claims.of_subnet(self._cloud, request.subnet_id)
        if held and all(claimed.claim.layout is None for claimed in held):
            with contextlib.suppress(errors.IPAMRefused):  # Perhaps the original failure again.
                prefix_id = held[0].prefix["id"]
                until_settled(lambda: ranges.remove(self._cloud, request.subnet_id, prefix_id))
                Addresses.of(self._cloud, held[0]).delete_vacant_gateway()
            for claimed in held:
                prefixes.release(self._cloud, claimed)
        self._tidy(request, vrf_id)

    def _tidy(self, subnet: SubnetRequest, vrf_id: int | None) -> None:
        if subnet.subnetpool_id:
            containers.delete_if_unused(self._cloud, canonical_id(subnet.subnetpool_id))
        vrfs.delete_if_unused(self._cloud, vrf_id)

    def _subnet(self, claimed: ClaimedPrefix) -> NetBoxSubnet:
        return NetBoxSubnet(self._cloud, self._mapping, self, claimed)
