"""What guests would lack on NSX, judged by the configuration that would serve them."""

from collections.abc import Iterator

from ...backend.contract import Desired
from ...model.guest import hosts
from ...model.lsn import Unserved
from ...model.resources import Port
from ...model.rules.losses import on_subnet, without_metadata
from ...model.rules.unserved import NO_LEASE
from ...model.serving import served_subnet
from ..state import LsnState
from .desired import MTU_OPTION, lsn_config, without_mtu
from .unserved import is_served, left_out_of_subnet, why_proxy_fails


def of(desired: Desired, built: LsnState | None) -> Iterator[Unserved]:
    """`built` is the LSN of a move that is under way. Only that shows whether NSX takes the MTU."""
    snapshot, settings = desired.snapshot, desired.settings
    subnet = served_subnet(snapshot, settings)
    dhcp_port = Port("", snapshot.network.id, "") if subnet and subnet.enable_dhcp else None
    config = lsn_config(snapshot, subnet, dhcp_port, settings, {})
    held = [port.dhcp.options for port in built.ports if port.dhcp] if built else []
    if any(options and MTU_OPTION not in options for options in held):
        config = without_mtu(config)
    if subnet and config.dhcp_enabled:
        for reason in left_out_of_subnet(snapshot, subnet, config):
            yield on_subnet(snapshot, subnet, reason)
    if subnet and config.proxy.enabled and (why := why_proxy_fails(settings.proxy)):
        yield on_subnet(snapshot, subnet, without_metadata(why))
    for port_id, port in sorted(snapshot.ports.items()):
        if port_id in snapshot.index.suspects:
            continue
        if not is_served(snapshot, port, config):
            yield Unserved.of_port(port_id, NO_LEASE)
        elif subnet and (ours := config.dhcp.hosts.get(port.mac_address)):
            theirs = hosts.one_of(port.addresses_on(subnet.id))  # What dnsmasq gives it now.
            if ours != theirs:
                reason = f"its guest would get {ours} in place of {theirs}"
                yield Unserved.of_port(port_id, reason)
