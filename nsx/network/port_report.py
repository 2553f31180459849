"""What an LSN in NSX holds for one port. No I/O."""

from collections.abc import Iterator

from ...model.findings import Finding, Link, State, identity_finding
from ...model.resources import Port
from ...model.rules.unserved import unusable_proxy
from ...model.snapshot import Snapshot
from ..state import LsnConfig, LsnState, PortState
from .desired import MTU_OPTION, without_mtu
from .unserved import why_proxy_fails

_UNREADABLE = "this controller does not let us read {} back"
_ASK_NSX = "Look at the LSN with NSX's own tools."


def findings(
    snapshot: Snapshot, port: Port, state: LsnState, wanted: LsnConfig
) -> Iterator[Finding]:
    for fixed in port.fixed_ips:
        subnet = snapshot.subnets.get(fixed.subnet_id)
        if subnet and subnet.needs_dhcp and not subnet.is_ipv4:
            remedy = "Use SLAAC on that subnet, or roll the network back."
            yield Finding(Link.DHCP, State.BROKEN, f"NSX gives no DHCPv6 on {subnet.cidr}", remedy)
    if not (wanted.port and port.addresses_on(wanted.port.subnet_id)):
        served = f"only {wanted.port.cidr}" if wanted.port else "no subnet of the network"
        remedy = "Move the port to the subnet that is served, or roll the network back."
        yield Finding(Link.DHCP, State.BROKEN, f"the LSN can serve {served}", remedy)
        return
    on_subnet = (each for each in state.ports if each.port.spec.subnet_id == wanted.port.subnet_id)
    if (held := next(on_subnet, None)) is None:
        yield Finding(Link.DHCP, State.BROKEN, f"the LSN has no port on {wanted.port.cidr}")
        return
    yield _entry(port, state, held)
    yield from _options(port, held, wanted)
    for address in port.addresses_on(wanted.port.subnet_id):
        yield _identity(port, address, state, held, wanted)


def _entry(port: Port, state: LsnState, held: PortState) -> Finding:
    lsn, mac = f"LSN {state.lsn_id}", port.mac_address
    if held.plugged is False:
        return Finding(Link.DHCP, State.BROKEN, f"the port of {lsn} is not plugged in")
    if state.dhcp_enabled is False:
        return Finding(Link.DHCP, State.BROKEN, f"{lsn} has DHCP off")
    if held.dhcp is None:
        return Finding(Link.DHCP, State.UNKNOWN, _UNREADABLE.format("DHCP hosts"), _ASK_NSX)
    if (address := held.dhcp.hosts.get(mac)) is None:
        return Finding(Link.DHCP, State.BROKEN, f"{lsn} has no entry for {mac}")
    gives = f"{lsn} gives {address} to {mac}"
    if address not in port.addresses_on(held.port.spec.subnet_id):
        return Finding(Link.DHCP, State.BROKEN, f"{gives}, which is not what Neutron says")
    return Finding(Link.DHCP, State.OK, gives)


def _options(port: Port, held: PortState, wanted: LsnConfig) -> Iterator[Finding]:
    if held.dhcp is None:
        yield Finding(Link.OPTIONS, State.UNKNOWN, _UNREADABLE.format("options"), _ASK_NSX)
    else:
        options = held.dhcp.options
        # Only a write would show whether NSX knows the MTU option.
        expected = wanted if MTU_OPTION in options else without_mtu(wanted)
        gives = f"the LSN gives {', '.join(map(' '.join, options.items())) or 'none'}"
        if options == expected.dhcp.options:
            yield Finding(Link.OPTIONS, State.OK, gives)
        else:
            yield Finding(Link.OPTIONS, State.BROKEN, f"{gives}, which is not what Neutron says")
    if names := ", ".join(map(repr, port.extra_dhcp_options)):
        remedy = "Remove them from the port, or roll the network back."
        yield Finding(Link.OPTIONS, State.BROKEN, f"NSX has no per-port options ({names})", remedy)


def _identity(
    port: Port, address: str, state: LsnState, held: PortState, wanted: LsnConfig
) -> Finding:
    if not wanted.proxy.enabled:
        detail = "the subnet has no router, and enable_isolated_metadata is off"
        return Finding(Link.METADATA, State.SKIPPED, detail)
    if why := why_proxy_fails(wanted.proxy):
        remedy = "Give that option the value that fits Nova, and restart the agent."
        return Finding(Link.METADATA, State.BROKEN, unusable_proxy(why), remedy)
    if state.proxy not in (None, wanted.proxy):
        return Finding(Link.METADATA, State.BROKEN, "the LSN's proxy is off, or set up otherwise")
    if held.metadata_hosts is None:
        return Finding(Link.METADATA, State.UNKNOWN, _UNREADABLE.format("identities"), _ASK_NSX)
    identities = wanted.metadata_hosts.get(address), held.metadata_hosts.get(address)
    return identity_finding("the LSN", port, address, *identities)
