"""Which of one network's subnets Kea may serve, given that no two prefixes may overlap."""

from collections.abc import Collection

from ...backend.contract import Desired, Mode
from ...model.resources import Subnet
from ...model.rules.eligibility import OUTSIDE_ALLOWED_PREFIXES, OVERLAPS
from ...model.rules.prefixes import UNDELEGATED, is_allowed
from ..desired import auxiliary
from ..desired.subnets import version_of
from ..replicas.attempt import Attempt
from .shared import Shared


class Prefixes:
    def __init__(self, network_id: str, shared: Shared) -> None:
        self._network_id = network_id
        self._shared = shared
        self._claims = shared.claims
        self._settings = shared.settings
        #: Prefixes that we failed to claim. They are tried again after `invalidate`.
        self._taken: set[str] = set()

    def invalidate(self) -> None:
        self._taken.clear()

    def candidates(
        self, desired: Desired, attempt: Attempt
    ) -> tuple[dict[str, Subnet], dict[str, str]]:
        """The subnets to serve if their prefixes are free, and why others are not served."""
        candidates, refusals = {}, {}
        for key, subnet in sorted(desired.snapshot.subnets.items()):
            if not subnet.needs_dhcp:
                continue
            is_served = attempt.has_subnet(key) or self._claims.has(self._network_id, subnet.cidr)
            if not self._settings.urls.get(version_of(subnet)):
                refusals[key] = "DHCPv6 needs [kea] dhcp6_urls"
            elif subnet.cidr == UNDELEGATED:
                refusals[key] = "no prefix has been delegated to it yet"
            # Narrowing the allowed prefixes must not cut off running guests.
            elif not (is_served or is_allowed(subnet.cidr, self._settings.allowed_prefixes)):
                refusals[key] = OUTSIDE_ALLOWED_PREFIXES
            # A network that is down keeps its prefixes, and gets no new ones.
            elif desired.mode is not Mode.DISABLED or is_served:
                candidates[key] = subnet
        return candidates, refusals

    def servable(
        self, desired: Desired, attempt: Attempt
    ) -> tuple[dict[str, Subnet], dict[str, str]]:
        """As `candidates`, without those whose prefix is another's. No prefix is claimed."""
        self._claims.load()
        subnets, refusals = self.candidates(desired, attempt)
        for key, subnet in list(subnets.items()):
            overlapping = attempt.overlapping(key, subnet.cidr)
            if self._claims.rival(self._network_id, subnet.cidr, overlapping) is not None:
                refusals[key] = OVERLAPS
                del subnets[key]
        return subnets, refusals

    def claim(self, attempt: Attempt, subnet: Subnet) -> bool:
        if self._claims.has(self._network_id, subnet.cidr):
            return True
        if subnet.cidr in self._taken:
            return False
        overlapping = attempt.overlapping(subnet.id, subnet.cidr)
        if not attempt.of_version(version_of(subnet)):
            return True  # No server could be asked, and none is written to.
        if self._claims.claim(self._network_id, subnet.cidr, overlapping):
            self._shared.relays.reconsider(subnet.cidr, self._network_id)
        else:
            self._taken.add(subnet.cidr)
        return subnet.cidr not in self._taken

    def keep_only(self, cidrs: Collection[str], *, has_deleted: bool) -> None:
        given_up = self._claims.keep_only(self._network_id, cidrs, has_deleted=has_deleted)
        self._shared.sweep(given_up)
        for cidr in given_up:
            self._shared.relays.reconsider(cidr, self._network_id)

    def may_put_back(self, cidr: str) -> bool:
        return self._claims.has(self._network_id, None if auxiliary.is_auxiliary(cidr) else cidr)
