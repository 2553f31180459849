"""What the servers hold of one network, for an operator. No prefix is claimed, and nothing kept."""

import functools
from collections.abc import Iterator, Mapping

from ...backend.contract import Desired, Drift
from ...backend.kit.identities import Coverage
from ...model.findings import Finding, Link, State
from ...model.lsn import Unserved
from ...model.resources import Port, Subnet
from ..addresses import held_back
from ..api.trial import why_refused_anywhere
from ..desired import auxiliary, unserved
from ..desired import losses as rules
from ..desired.subnets import version_of
from ..encoding.records import PortOption
from ..replicas.attempt import Attempt
from . import port_report, readiness
from .state import NOTHING, KeaNetwork, Target


def drift(network: KeaNetwork, desired: Desired | None) -> Iterator[Drift]:
    network.invalidate()
    attempt, target = Attempt.begin(network.replicas, fresh_listing=True), NOTHING
    if failure := attempt.failure_for([4]):
        raise failure
    if desired:
        subnets, refusals, target = _preview(network, desired, attempt)
        network.shared.formers.load()
        contested = held_back.contested(network.held_back_ports(desired, target.plan))
        network.coverage = Coverage(list(subnets.values()), refusals, contested)
    for replica in attempt.replicas:
        for change in target.changes(replica):
            yield Drift("kea", f"{replica.server.url}: {change}")
    network.invalidate()


def findings(network: KeaNetwork, desired: Desired, port: Port) -> Iterator[Finding]:
    attempt = Attempt.begin(network.replicas, fresh_listing=True)
    subnets, refusals, (_, wanted, plan, relays) = _preview(network, desired, attempt)
    planned = plan.ports.get(port.id)
    yield from port_report.findings(desired.snapshot, port, planned, wanted, refusals, attempt)
    yield from port_report.of_relays(port, relays, attempt)
    own = (subnets[fixed.subnet_id] for fixed in port.fixed_ips if fixed.subnet_id in subnets)
    for _, why in readiness.unheard(own, attempt, network.deaf(attempt)):
        yield Finding(Link.DHCP, State.BROKEN, why, "See Kea's log, and its interfaces-config.")
    network.shared.formers.load()
    if hold := network.held_back_ports(desired, plan).get(port.id):
        yield hold.as_finding()


def losses(network: KeaNetwork, desired: Desired) -> Iterator[Unserved]:
    attempt = Attempt.begin(network.replicas, fresh_listing=False)
    attempt.reuses_listings = True
    subnets, refusals, (_, wanted, plan, relays) = _preview(network, desired, attempt)
    yield from rules.of_subnets(desired, refusals, network.shared.settings.capabilities)
    if failure := attempt.failure_for(set(map(version_of, subnets.values())) or [4]):
        raise failure

    @functools.cache
    def why_rejected(version: int, option: PortOption) -> list[str | None]:
        return [why_refused_anywhere(r.server, option) for r in attempt.of_version(version)]

    for replica in attempt.of_version(4)[:1]:
        replica.classes.named_in(wanted, plan.tables)
    yield from unserved.of_ports(plan, attempt.rejections, attempt.crowded_out)
    yield from rules.of_ports(plan, subnets, why_rejected)
    yield from unserved.of_relays(relays)


def guests(network: KeaNetwork) -> set[str] | None:
    attempt = Attempt.begin(network.replicas, fresh_listing=False)
    tables = [table for replica in attempt.replicas for table in replica.tables.values()]
    found = {a for table in tables for each in table.values() for a in each.addresses}
    return None if attempt.failures and not found else found  # Another server may have some.


def _preview(
    network: KeaNetwork, desired: Desired, attempt: Attempt
) -> tuple[Mapping[str, Subnet], Mapping[str, str], Target]:
    """The subnets that a pass would serve, why it would not serve others, and its target."""
    subnets, refusals = network.prefixes.servable(desired, attempt)
    network.coverage = Coverage(list(subnets.values()), refusals)
    plan = network.reservations(desired, subnets, attempt)
    posts = auxiliary.signposts(desired.snapshot, subnets)
    relays = network.shared.relays.judge(network.network_id, posts, attempt)
    wanted = auxiliary.added_to(network.kea_subnets(desired, subnets), relays, plan.tables)
    return subnets, refusals, Target(desired, wanted, plan, relays)
