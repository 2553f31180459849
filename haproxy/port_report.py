"""What each proxy holds for one port's addresses."""

import time
from collections.abc import Collection, Iterator

from ..backend.contract import Desired
from ..backend.errors import BackendError
from ..model.findings import Finding, Link, State, identity_finding
from ..model.metadata import why_no_identities, why_no_metadata, why_secret_fails
from ..model.resources import Port, Subnet
from ..model.rules.unserved import unusable_proxy
from ..model.serving import has_router
from .api.entries import Entry
from .desired import Wanted, wanted_entries
from .fleet import Fleet
from .proxy import Proxy


def on_proxies(
    fleet: Fleet, desired: Desired, port: Port, served: Collection[Subnet]
) -> Iterator[Finding]:
    snapshot, capabilities = desired.snapshot, fleet.backend.capabilities
    wanted = wanted_entries(desired, served, capabilities, Wanted())
    for fixed in port.fixed_ips:
        subnet = snapshot.subnets.get(fixed.subnet_id)
        if subnet is None or not subnet.is_ipv4:
            continue
        has_identities = not why_no_identities(snapshot, subnet, capabilities)
        if why := why_no_metadata(snapshot, subnet, capabilities):
            is_meant = has_identities or desired.settings.isolated_metadata
            detail = f"guests of {subnet.cidr} get none, since {why}"
            if is_meant:
                remedy = "Set up a proxy behind the subnet's gateway, or give it a Neutron router."
                yield Finding(Link.METADATA, State.BROKEN, detail, remedy)
            else:
                yield Finding(Link.METADATA, State.SKIPPED, detail)
        elif not has_identities:
            detail = f"a Neutron router or OVN serves it on {subnet.cidr}"
            yield Finding(Link.METADATA, State.SKIPPED, detail)
        elif (why := why_secret_fails(desired.settings.proxy)) and not has_router(snapshot, subnet):
            remedy = "Set it to Nova's metadata_proxy_shared_secret, and restart the agent."
            yield Finding(Link.METADATA, State.BROKEN, unusable_proxy(why), remedy)
        else:
            entry = wanted.entries.get(fixed.ip_address)
            yield from (_on_proxy(proxy, port, fixed.ip_address, entry) for proxy in fleet.proxies)


def _on_proxy(proxy: Proxy, port: Port, address: str, wanted: Entry | None) -> Finding:
    try:
        held, deadline = proxy.look_up(address)
        nova_failure = proxy.why_nova_fails()
    except BackendError as error:
        return Finding(Link.METADATA, State.UNKNOWN, str(error))
    found = identity_finding(
        proxy.name, port, address, wanted and wanted.identity, held and held.identity
    )
    if found.state is not State.OK:
        return found
    if held != wanted:
        detail = f"{found.detail}, but with another secret or for another network"
        return Finding(Link.METADATA, State.BROKEN, detail)
    if deadline < time.time():
        detail = f"{found.detail}, but no longer serves it, since no agent has vouched for it"
        remedy = "Restart the agent, and compare its clock with the proxy's."
        return Finding(Link.METADATA, State.BROKEN, detail, remedy)
    if nova_failure:
        remedy = "Mend Nova's metadata server, or the proxy's way to it. The port needs no change."
        return Finding(Link.METADATA, State.BROKEN, nova_failure, remedy)
    return found
