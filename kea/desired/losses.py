"""What guests would lack on Kea and HAProxy, judged by the plan that would serve them."""

import functools
from collections.abc import Iterator, Mapping

from ...backend.contract import Desired
from ...backend.errors import BackendRefused
from ...haproxy.identities import Fleet
from ...model.lsn import Unserved
from ...model.metadata import dhcp_agents_give_metadata, why_secret_fails
from ...model.resources import Subnet
from ...model.rules.eligibility import OUTSIDE_ALLOWED_PREFIXES, OVERLAPS
from ...model.rules.losses import on_subnet, without_metadata
from ..api.trial import why_refused_anywhere
from ..replicas.attempt import Attempt
from . import unserved
from .planner import Plan
from .reservations import PortPlan
from .subnets import version_of

_IGNORED_CLIENTS = (
    "Kea ignores a DHCPv4 client with an empty parameter list or a client id under two bytes, "
    "and BOOTP without the magic cookie"
)
_BY_MAC_ALONE = (
    "with the supplied file and a relay that sends option 79, its DHCPv6 client-id gets no answer "
    "from another MAC, such as a bond's"
)


def of(
    desired: Desired, refusals: Mapping[str, str], plan: Plan, attempt: Attempt, fleet: Fleet
) -> Iterator[Unserved]:
    """`refusals` says, by subnet id, why no server would get the subnet."""
    snapshot, capabilities = desired.snapshot, fleet.capabilities
    served = []
    for subnet in sorted(snapshot.subnets.values(), key=lambda subnet: subnet.cidr):
        why = refusals.get(subnet.id)
        if why in (OVERLAPS, OUTSIDE_ALLOWED_PREFIXES):
            raise BackendRefused(f"subnet {subnet.cidr} would have no DHCP: {why}")
        if why and (subnet.is_ipv4 or capabilities.dhcpv6):  # Else the capabilities say it.
            yield on_subnet(snapshot, subnet, f"no DHCP, since {why}")
        elif subnet.needs_dhcp and not why:
            served.append(subnet)
            for reason in unserved.left_out_of_subnet(desired, subnet, capabilities):
                yield on_subnet(snapshot, subnet, reason)
            yield from _of_metadata(desired, subnet, fleet)
    if failure := attempt.failure_for(set(map(version_of, served)) or [4]):
        raise failure
    yield from unserved.of_ports(plan, attempt.replicas)
    yield from _of_options(desired, plan, attempt)
    for port_id, planned in sorted(plan.ports.items()):
        # Whichever address a Rebind names, Kea answers with the first that is free.
        if sum(":" in a for each in planned.reservations.values() for a in each.addresses) > 1:
            reason = "a running guest may be given another of the port's IPv6 addresses"
            yield Unserved.of_port(port_id, reason, routine=not planned.port.is_active)
        if any(each.identifier.kind == "duid" for each in planned.reservations.values()):
            yield Unserved.of_port(port_id, _BY_MAC_ALONE, routine=True)
    if any(subnet.is_ipv4 for subnet in served) and any(map(_may_be_a_device, plan.ports.values())):
        yield Unserved.of_network(_IGNORED_CLIENTS, routine=True)


def _may_be_a_device(planned: PortPlan) -> bool:
    """The clients that Kea ignores are those of embedded systems, and not of virtual machines."""
    return planned.port.is_baremetal or not planned.port.device_owner.startswith("compute:")


def _of_metadata(desired: Desired, subnet: Subnet, fleet: Fleet) -> Iterator[Unserved]:
    snapshot, settings = desired.snapshot, desired.settings
    if not unserved.relies_on_proxies(desired, subnet, fleet.capabilities):
        return
    if not dhcp_agents_give_metadata(snapshot, subnet, settings):
        return
    if why := why_secret_fails(settings.proxy):
        yield on_subnet(snapshot, subnet, without_metadata(why))
    elif all(failures := [proxy.failure or proxy.nova_failure for proxy in fleet.proxies]):
        why = f"no proxy can be used: {failures[0]}"
        yield on_subnet(snapshot, subnet, without_metadata(why))
    else:
        reason = (
            "running guests would lack metadata until they get their next lease, if DHCP agents "
            "have routed it to themselves"
        )
        yield Unserved.of_subnet(subnet, reason, routine=True)


def _of_options(desired: Desired, plan: Plan, attempt: Attempt) -> Iterator[Unserved]:
    """Those that we can translate, and a server refuses. A pass would try them in the same way."""
    why_refused = functools.cache(why_refused_anywhere)
    for port_id, planned in sorted(plan.ports.items()):
        for subnet_id, reservation in planned.reservations.items():
            version = version_of(desired.snapshot.subnets[subnet_id])
            for option in reservation.options:
                for replica in attempt.of_version(version):
                    if reason := why_refused(replica.server, option):
                        yield unserved.option_left_out(port_id, option.name, reason)
