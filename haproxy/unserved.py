"""Which guests get no metadata from the proxies, or would lose it by a migration. No I/O.

`refused` always has the ids of the subnets that get no DHCP. Those are reported for that alone.
"""

from collections.abc import Collection, Iterator, Sequence

from ..backend.contract import Desired
from ..model.capabilities import Capabilities
from ..model.guest.identities import why_unidentified
from ..model.lsn import Unserved
from ..model.metadata import (
    dhcp_agents_give_metadata,
    why_no_identities,
    why_no_metadata,
    why_secret_fails,
)
from ..model.resources import Subnet
from ..model.rules.losses import on_subnet, without_metadata
from ..model.rules.unserved import subnets_by_cidr, unusable_proxy
from ..model.serving import has_guests, has_router, is_all_ovns
from ..model.snapshot import Snapshot

_UNTIL_NEXT_LEASE = (
    "running guests would lack metadata until they get their next lease, if DHCP agents have "
    "routed it to themselves"
)


def of_network(
    desired: Desired, refused: Collection[str], capabilities: Capabilities
) -> Iterator[Unserved]:
    snapshot, with_identities = desired.snapshot, set()
    unsigned = why_secret_fails(desired.settings.proxy)
    for subnet in _ipv4_subnets(snapshot, refused):
        if not why_no_identities(snapshot, subnet, capabilities):
            with_identities.add(subnet.id)
        is_in_use = subnet.enable_dhcp or has_guests(snapshot, subnet.id)
        why = is_in_use and why_no_metadata(snapshot, subnet, capabilities)
        if why and not is_all_ovns(snapshot, subnet):
            is_expected = subnet.id in with_identities or desired.settings.isolated_metadata
            reason = f"guests get no metadata, since {why}"
            yield Unserved.of_subnet(subnet, reason, routine=not is_expected)
        elif unsigned and _relies_on_proxies(snapshot, subnet, capabilities):
            yield Unserved.of_subnet(subnet, unusable_proxy(unsigned))
    for _, port in sorted(snapshot.index.unidentified.items()):
        if any(fixed.subnet_id in with_identities for fixed in port.fixed_ips):
            yield from (Unserved.of_port(port.id, why) for why in why_unidentified(snapshot, port))


def losses(
    desired: Desired,
    refused: Collection[str],
    capabilities: Capabilities,
    failures: Sequence[Exception | str | None],
) -> Iterator[Unserved]:
    """`failures` says for each proxy why it cannot be used, or has None if it can."""
    snapshot, settings = desired.snapshot, desired.settings
    why = why_secret_fails(settings.proxy)
    if not why and failures and all(failures):
        why = f"no proxy can be used: {failures[0]}"
    for subnet in _ipv4_subnets(snapshot, refused):
        is_moved = dhcp_agents_give_metadata(snapshot, subnet, settings)
        if not (is_moved and _relies_on_proxies(snapshot, subnet, capabilities)):
            continue
        if why:
            yield on_subnet(snapshot, subnet, without_metadata(why))
        else:
            yield Unserved.of_subnet(subnet, _UNTIL_NEXT_LEASE, routine=True)


def _ipv4_subnets(snapshot: Snapshot, refused: Collection[str]) -> Iterator[Subnet]:
    return (each for each in subnets_by_cidr(snapshot) if each.is_ipv4 and each.id not in refused)


def _relies_on_proxies(snapshot: Snapshot, subnet: Subnet, capabilities: Capabilities) -> bool:
    """Whether the subnet's guests are sent to our proxies, and not to a router or to OVN."""
    return not (
        has_router(snapshot, subnet)
        or why_no_identities(snapshot, subnet, capabilities)
        or why_no_metadata(snapshot, subnet, capabilities)
    )
