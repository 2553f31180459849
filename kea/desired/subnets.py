"""From a Neutron subnet to Kea's. No I/O."""

from typing import Any

from ...model import metadata
from ...model.capabilities import Capabilities
from ...model.guest import subnet_options
from ...model.guest.subnet_options import UNASKED, SubnetOptions
from ...model.resources import Subnet
from ...model.serving import ServiceSettings
from ...model.snapshot import Snapshot
from ..encoding.records import LONGEST_OPTION, MARK, KeaSubnet, Option


def link_name(deployment_id: str, network_id: str, segment_id: str | None = None) -> str:
    """Kea lists subnets without their marks, so the shared network's name is the index."""
    return ":".join(filter(None, (MARK, deployment_id, network_id, segment_id)))


def network_of(deployment_id: str, link: str) -> str | None:
    """None if the shared network is the operator's, or another cloud's."""
    parts = link.split(":")
    return parts[2] if len(parts) > 2 and parts[:2] == [MARK, deployment_id] else None


def version_of(subnet: Subnet) -> int:
    return 4 if subnet.is_ipv4 else 6


def options_for(
    snapshot: Snapshot, subnet: Subnet, settings: ServiceSettings, capabilities: Capabilities
) -> SubnetOptions:
    """What its guests are told. Kea serves no metadata, so they get a route to whoever does."""
    hop = metadata.next_hop(snapshot, subnet, capabilities) if subnet.is_ipv4 else None
    return subnet_options.of(snapshot, subnet, settings.dhcp, metadata_via=hop)


def kea_subnet(
    snapshot: Snapshot,
    subnet: Subnet,
    settings: ServiceSettings,
    capabilities: Capabilities,
    deployment_id: str,
    stamp: str,
) -> KeaSubnet:
    """It has no pool, so only reserved guests get an address. `stamp` is the cloud's id."""
    network_id, told = snapshot.network.id, options_for(snapshot, subnet, settings, capabilities)
    mark = {"deployment": deployment_id, "network": network_id, "subnet": subnet.id}
    mark |= {"cloud": stamp} if stamp else {}
    # Whatever is not set here is inherited from the operator's global settings.
    parameters: dict[str, Any] = {
        "user-context": {MARK: mark},
        "pools": [],
        "reservations-in-subnet": True,
        "reservations-global": False,
        "ddns-send-updates": False,
        "ddns-qualifying-suffix": "",
        "ddns-replace-client-name": "never",
        # Or a guest's request would be answered from the lease that we have seeded.
        "cache-threshold": 0.0,
        "calculate-tee-times": False,
        **_lifetimes("valid", told.lease_time),
    }
    if timers := told.timers:
        parameters["renew-timer"], parameters["rebind-timer"] = timers
    if subnet.is_ipv4:
        # A machine's firmware and its system send different client identifiers.
        parameters |= {"match-client-id": False, "authoritative": False}
    else:
        parameters |= {"rapid-commit": True, **_lifetimes("preferred", told.lease_time)}
        parameters |= {"relay": {"ip-addresses": []}}
    options = frozenset(
        Option(code, data, always_send=code in UNASKED[version_of(subnet)])
        for code, data in told.packed(LONGEST_OPTION).items()
    )
    link = link_name(deployment_id, network_id, subnet.segment_id)
    return KeaSubnet(subnet.cidr, link, options, parameters)


def _lifetimes(kind: str, seconds: int) -> dict[str, int]:
    return {f"{bound}{kind}-lifetime": seconds for bound in ("", "min-", "max-")}
