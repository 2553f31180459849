"""Which subnets go to NetBox, into which VRF, and with which labels. Nothing here does I/O."""

import re
import uuid
from dataclasses import dataclass, field, replace

from ..subnet_requests import SpecificSubnetRequest, SubnetRequest

#: The CIDR that Neutron gives a subnet while it waits for a delegated prefix.
_PLACEHOLDER = "::/64"
#: What Neutron gives such a subnet in place of a subnet pool's id.
DELEGATION_POOL = "prefix_delegation"


@dataclass(frozen=True)
class ExistingVrf:
    """A VRF that the operator manages. The driver neither creates nor deletes it."""

    name: str

    @property
    def is_global_table(self) -> bool:
        return self.name.lower() == "global"


@dataclass(frozen=True)
class OwnVrf:
    """A VRF that the driver creates for one Neutron resource."""

    kind: str
    id: str


@dataclass(frozen=True)
class Mapping:
    #: Ids of networks, subnet pools and address scopes. `vrfs` has the same kinds of keys.
    only_ids: frozenset[str] = frozenset()
    only_external: bool = False
    default_vrf: str = "global"
    vrfs: dict[str, str] = field(default_factory=dict)

    @property
    def sends_everything(self) -> bool:
        return not (self.only_ids or self.only_external)

    def sends(self, request: SubnetRequest) -> bool:
        is_wanted = self._names(request) or (self.only_external and request.external)
        return (self.sends_everything or is_wanted) and not is_placeholder(request)

    def vrf_of(self, request: SubnetRequest) -> ExistingVrf | OwnVrf:
        """Choose the subnet's VRF.

        Tenants pick their CIDRs freely, so only an administrator sends one to an existing VRF.
        """
        for key in _ids(request):
            if key in self.vrfs:
                return ExistingVrf(self.vrfs[key])
        is_outside = request.external or request.provider
        if self._names(request) or (is_outside and not request.address_scope_id):
            return ExistingVrf(self.default_vrf)
        if request.address_scope_id:
            return OwnVrf("address scope", request.address_scope_id)
        if request.subnetpool_id and request.subnetpool_id != DELEGATION_POOL:
            return OwnVrf("subnet pool", request.subnetpool_id)
        if request.network_id:
            return OwnVrf("network", request.network_id)
        return OwnVrf("subnet", request.subnet_id)

    def vrfs_of(self, request: SubnetRequest) -> list[ExistingVrf | OwnVrf]:
        """As `vrf_of`, and then where to go if another subnet is in the way.

        Two VLANs may use one CIDR. Once Neutron has them both, a refusal would only cut off guests.
        """
        others = [] if request.server_allocates else [replace(request, provider=False)]
        return list(dict.fromkeys(map(self.vrf_of, [request, *others])))

    def existing_vrfs(self) -> list[ExistingVrf]:
        return [ExistingVrf(name) for name in sorted({self.default_vrf, *self.vrfs.values()})]

    def _names(self, request: SubnetRequest) -> bool:
        return not self.only_ids.isdisjoint(_ids(request))


@dataclass(frozen=True)
class Labelling:
    #: Slugs or names, by `project_key`.
    tenants: dict[str, str] = field(default_factory=dict)
    #: In lower case, without a final dot.
    dns_domains: tuple[str, ...] = ()
    #: Slugs or names, by physical network.
    vlan_groups: dict[str, str] = field(default_factory=dict)


def project_key(project_id: str) -> str:
    """One spelling of a project's id, which people also type in capitals or with hyphens."""
    try:
        return uuid.UUID(project_id).hex
    except ValueError:
        return project_id


def projects_in(text: object) -> set[str]:
    """The `project_key`s in a list that a person has typed into a custom field."""
    return set(map(project_key, re.findall(r"[\w.-]+", text))) if isinstance(text, str) else set()


def is_placeholder(request: SubnetRequest) -> bool:
    return isinstance(request, SpecificSubnetRequest) and request.cidr == _PLACEHOLDER


def _ids(request: SubnetRequest) -> list[str]:
    """The subnet's network, subnet pool and address scope ids, most specific first."""
    ids = request.network_id, request.subnetpool_id, request.address_scope_id
    return [key for key in ids if key]
