"""What guests would lack on Kea, judged by the plan that would serve them. No I/O."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from ...backend.contract import Desired
from ...backend.errors import BackendRefused
from ...model.capabilities import Capabilities
from ...model.lsn import Unserved
from ...model.resources import Port, Subnet
from ...model.rules.eligibility import OUTSIDE_ALLOWED_PREFIXES, OVERLAPS
from ...model.rules.losses import on_subnet
from ...model.rules.unserved import subnets_by_cidr
from ..encoding.records import PortOption
from . import unserved
from .planner import Plan
from .subnets import version_of

_IGNORED_CLIENTS = (
    "Kea ignores a DHCPv4 client with an empty parameter list or a client id under two bytes, "
    "and BOOTP without the magic cookie"
)
_BY_MAC_ALONE = (
    "with the supplied file and a relay that sends option 79, its DHCPv6 client-id gets no answer "
    "from another MAC, such as a bond's"
)


def of_subnets(
    desired: Desired, refusals: Mapping[str, str], capabilities: Capabilities
) -> Iterator[Unserved]:
    """`refusals` says, by subnet id, why no server would get the subnet."""
    snapshot = desired.snapshot
    for subnet in subnets_by_cidr(snapshot):
        why = refusals.get(subnet.id)
        if why in (OVERLAPS, OUTSIDE_ALLOWED_PREFIXES):
            raise BackendRefused(f"subnet {subnet.cidr} would have no DHCP: {why}")
        if why and (subnet.is_ipv4 or capabilities.dhcpv6):  # Else `by_capabilities` names it.
            yield on_subnet(snapshot, subnet, f"no DHCP, since {why}")
        elif subnet.needs_dhcp and not why:
            for reason in unserved.left_out_of_subnet(desired, subnet, capabilities):
                yield on_subnet(snapshot, subnet, reason)


def of_ports(
    plan: Plan,
    subnets: Mapping[str, Subnet],
    why_rejected: Callable[[int, PortOption], Iterable[str | None]],
) -> Iterator[Unserved]:
    """What a migration must name besides `unserved.of_ports`. `subnets` are those to serve.

    `why_rejected` gives each server's objection, if any, to an option of an IP version.
    """
    ports = sorted(plan.ports.items())
    for port_id, planned in ports:
        for subnet_id, reservation in planned.reservations.items():
            for option in reservation.options:
                for why in filter(None, why_rejected(version_of(subnets[subnet_id]), option)):
                    yield unserved.option_left_out(port_id, option.name, why)
    for port_id, planned in ports:
        # Whichever address a Rebind names, Kea answers with the first that is free.
        if sum(":" in a for each in planned.reservations.values() for a in each.addresses) > 1:
            reason = "a running guest may be given another of the port's IPv6 addresses"
            yield Unserved.of_port(port_id, reason, routine=not planned.port.is_active)
        if any(each.identifier.kind == "duid" for each in planned.reservations.values()):
            yield Unserved.of_port(port_id, _BY_MAC_ALONE, routine=True)
    has_ipv4 = any(subnet.is_ipv4 for subnet in subnets.values())
    if has_ipv4 and any(_may_be_a_device(planned.port) for _, planned in ports):
        yield Unserved.of_network(_IGNORED_CLIENTS, routine=True)


def _may_be_a_device(port: Port) -> bool:
    """The clients that Kea ignores are those of embedded systems, and not of virtual machines."""
    return port.is_baremetal or not port.device_owner.startswith("compute:")
