"""What a network asks for that Kea and HAProxy do not give, each with the reason."""

from collections.abc import Iterator, Mapping, Sequence

from ...backend.contract import Desired
from ...model.capabilities import Capabilities
from ...model.lsn import Unserved, fits_a_header
from ...model.metadata import why_no_identities, why_no_metadata, why_secret_fails
from ...model.resources import Subnet
from ...model.rules.eligibility import OVERLAPS
from ...model.rules.unserved import NO_LEASE, unusable_proxy
from ...model.serving import has_guests, has_router, is_all_ovns, lacks_resolver
from ..encoding.infiniband import twin_of
from ..replicas import aliases
from ..replicas.replica import Replica
from .auxiliary import Signpost, Verdicts
from .planner import Plan
from .reservations import PortPlan
from .subnets import fitting_routes, is_name_server_for


def of_subnets(
    desired: Desired,
    refusals: Mapping[str, str],
    replicas: Sequence[Replica],
    capabilities: Capabilities,
) -> Iterator[Unserved]:
    """`refusals` says, by subnet id, why no server gets the subnet."""
    for subnet in sorted(desired.snapshot.subnets.values(), key=lambda subnet: subnet.cidr):
        if subnet.id in refusals:
            yield Unserved.of_subnet(subnet, f"no DHCP, since {refusals[subnet.id]}")
        elif subnet.needs_dhcp:
            reasons = _reasons(desired, subnet, replicas, capabilities)
            yield from (Unserved.of_subnet(subnet, reason) for reason in reasons)


def of_metadata(
    desired: Desired, refusals: Mapping[str, str], capabilities: Capabilities
) -> Iterator[Unserved]:
    snapshot, with_identities = desired.snapshot, set()
    unsigned = why_secret_fails(desired.settings.proxy)
    for subnet in sorted(snapshot.subnets.values(), key=lambda subnet: subnet.cidr):
        if not subnet.is_ipv4 or subnet.id in refusals:
            continue
        if not why_no_identities(snapshot, subnet, capabilities):
            with_identities.add(subnet.id)
        is_in_use = subnet.enable_dhcp or has_guests(snapshot, subnet.id)
        why = is_in_use and why_no_metadata(snapshot, subnet, capabilities)
        if why and not is_all_ovns(snapshot, subnet):
            is_meant = subnet.id in with_identities or desired.settings.isolated_metadata
            reason = f"guests get no metadata, since {why}"
            yield Unserved.of_subnet(subnet, reason, routine=not is_meant)
        elif unsigned and relies_on_proxies(desired, subnet, capabilities):
            yield Unserved.of_subnet(subnet, unusable_proxy(unsigned))
    for _, port in sorted(snapshot.index.unidentified.items()):
        if any(fixed.subnet_id in with_identities for fixed in port.fixed_ips):
            project_id = port.project_id or snapshot.network.project_id
            for name, text in (("device_id", port.device_id), ("project_id", project_id)):
                if not fits_a_header(text):
                    reason = f"no metadata, since {name} {text!r} cannot stand in an HTTP header"
                    yield Unserved.of_port(port.id, reason)


def relies_on_proxies(desired: Desired, subnet: Subnet, capabilities: Capabilities) -> bool:
    """Whether its guests are sent to our proxies for metadata."""
    snapshot = desired.snapshot
    if not subnet.is_ipv4 or has_router(snapshot, subnet):
        return False
    whys = (why_no_identities, why_no_metadata)
    return not any(why(snapshot, subnet, capabilities) for why in whys)


def left_out_of_subnet(
    desired: Desired, subnet: Subnet, capabilities: Capabilities
) -> Iterator[str]:
    """The subnet's name servers and routes that its options cannot carry."""
    for server in subnet.dns_nameservers:
        if not is_name_server_for(subnet, server):
            yield f"name server {server!r} is not an address of the subnet's IP version"
    if subnet.is_ipv4 and (count := fitting_routes(desired.snapshot, subnet, capabilities)[1]):
        yield f"the option has no room for {count} of its routes; on-link ones are dropped first"


def option_left_out(port_id: str, name: str, reason: str) -> Unserved:
    return Unserved.of_port(port_id, f"its option {name!r} is left out: {reason}")


def of_ports(plan: Plan, replicas: Sequence[Replica]) -> Iterator[Unserved]:
    with_refused_options = {
        wanted.port_id or ""
        for subnet_id, table in plan.tables.items()
        for hosts in filter(None, (replica.hosts(subnet_id) for replica in replicas))
        for wanted in filter(None, map(table.get, hosts.refused_options))
    }
    for port_id in sorted(plan.lacking | with_refused_options):
        planned = plan.ports.get(port_id)
        if planned and planned.lacks_lease:
            yield Unserved.of_port(port_id, NO_LEASE)
        elif planned:
            for name, reason in dict.fromkeys(_left_out(planned, replicas)):
                yield option_left_out(port_id, name, reason)
            if planned.needs_its_id:
                yield Unserved.of_port(port_id, aliases.LACKING)
    for replica in replicas:
        for hosts in filter(None, map(replica.hosts, plan.tables)):
            for reservation, reason in hosts.refused.values():
                text = f"{replica.server.url} does not take its reservation: {reason}"
                yield Unserved.of_port(reservation.port_id or "", text, fault="kea")
    for replica in replicas[:1]:
        for port_id, reason in replica.crowded_out(plan.tables).items():
            yield Unserved.of_port(port_id, reason)


def of_relays(verdicts: Verdicts) -> Iterator[Unserved]:
    for post, why in verdicts.items():
        if why:
            yield Unserved.of_network(without_relay(post, why), routine=not post.is_needed)


def without_relay(post: Signpost, why: str) -> str:
    where = f"at {post.gateway}" if post.is_needed else f"in {post.cidr}"
    return f"a DHCP relay {where} gets no answer, since {why}"


def _reasons(
    desired: Desired, subnet: Subnet, replicas: Sequence[Replica], capabilities: Capabilities
) -> Iterator[str]:
    for replica in replicas:
        if obstacle := replica.obstacles.get(subnet.id):
            reason = f"Kea says: {obstacle}" if isinstance(obstacle, str) else OVERLAPS
            yield f"no DHCP from {replica.server.url}, since {reason}"
        elif obstacle := replica.obstacles.get(twin_of(subnet.id)):
            yield f"no DHCP for InfiniBand from {replica.server.url}: {obstacle}"
    yield from left_out_of_subnet(desired, subnet, capabilities)
    has_extra_servers = subnet.is_ipv4 and desired.settings.dhcp.extra_name_servers
    has_none = lacks_resolver(desired.snapshot, subnet) and not has_extra_servers
    if has_none and not is_all_ovns(desired.snapshot, subnet):
        yield "guests get no resolver: the subnet names none, and Kea is not one"


def _left_out(planned: PortPlan, replicas: Sequence[Replica]) -> Iterator[tuple[str, str]]:
    yield from planned.left_out
    for subnet_id, reservation in planned.reservations.items():
        for hosts in filter(None, (replica.hosts(subnet_id) for replica in replicas)):
            if refusals := hosts.refused_options.get(reservation.identifier):
                refused = (each for each in reservation.options if each.digest in refusals)
                yield from ((each.name, refusals[each.digest]) for each in refused)
