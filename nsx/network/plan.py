"""The changes that take an LSN from what it holds to what is wanted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import assert_never

from ...model.lsn import LsnPort, MetadataHosts, MetadataProxy, PortSpec
from ...model.sharded_map import differing
from ...model.text import first_few
from ..state import DhcpConfig, LsnConfig, LsnState, PortState

STILL_SERVING = "it is administratively down, and its LSN serves"

_NAMED_KEYS = 5


@dataclass(frozen=True, slots=True)
class DeleteDouble:
    lsn_id: str


@dataclass(frozen=True, slots=True)
class DeletePort:
    port: LsnPort


@dataclass(frozen=True, slots=True)
class CreatePort:
    spec: PortSpec


@dataclass(frozen=True, slots=True)
class SetDhcp:
    wanted: DhcpConfig
    #: None when it is not known.
    present: DhcpConfig | None


@dataclass(frozen=True, slots=True)
class SetMetadataHosts:
    wanted: MetadataHosts
    present: MetadataHosts | None


@dataclass(frozen=True, slots=True)
class SwitchDhcp:
    enabled: bool


@dataclass(frozen=True, slots=True)
class SetProxy:
    proxy: MetadataProxy


@dataclass(frozen=True, slots=True)
class Plug:
    dhcp_port_id: str | None


Change = (
    DeleteDouble
    | DeletePort
    | CreatePort
    | SetDhcp
    | SetMetadataHosts
    | SwitchDhcp
    | SetProxy
    | Plug
)


def plan(state: LsnState, wanted: LsnConfig) -> Iterator[Change]:
    """The changes, in order. A port is plugged in last, when it can answer every guest."""
    kept = next((held for held in state.ports if held.port.spec == wanted.port), None)
    surplus = [held.port for held in state.ports if held is not kept]
    yield from map(DeleteDouble, state.doubles)
    yield from map(DeletePort, surplus)
    if wanted.port:
        if kept is None:
            yield CreatePort(wanted.port)
        dhcp = kept.dhcp if kept else DhcpConfig()
        if dhcp != wanted.dhcp:
            yield SetDhcp(wanted.dhcp, dhcp)
        metadata_hosts = kept.metadata_hosts if kept else {}
        if metadata_hosts != wanted.metadata_hosts:
            yield SetMetadataHosts(wanted.metadata_hosts, metadata_hosts)
    if state.dhcp_enabled != wanted.dhcp_enabled:
        yield SwitchDhcp(wanted.dhcp_enabled)
    if state.proxy != wanted.proxy:
        yield SetProxy(wanted.proxy)
    # Deleting any port clears our switch ports, so the kept one is plugged in again.
    if wanted.port and (surplus or state.doubles or kept is None or not kept.plugged):
        yield Plug(wanted.dhcp_port_id)


def fault_behind(change: Change) -> str:
    """What is wrong with an LSN that needs this change."""
    match change:
        case DeleteDouble(lsn_id):
            return f"LSN {lsn_id} is a second one"
        case DeletePort(port):
            return f"LSN port {port.id} ({port.spec.cidr}) is not wanted"
        case CreatePort(spec):
            return f"there is no LSN port for {spec.cidr}"
        case SetDhcp(wanted, present):
            if present and present.options != wanted.options:
                return f"DHCP options differ: {_some_keys(present.options, wanted.options)}"
            return (
                f"DHCP hosts differ: {_some_keys(present.hosts if present else {}, wanted.hosts)}"
            )
        case SetMetadataHosts(identities, held):
            return f"metadata hosts differ: {_some_keys(held, identities)}"
        case SwitchDhcp(enabled):
            return f"DHCP is {'off' if enabled else 'on'}"
        case SetProxy():
            return "the metadata proxy's settings differ"
        case Plug():
            return "the LSN port is not plugged in"
        case _:
            assert_never(change)


def known_faults(state: LsnState, wanted: LsnConfig) -> list[Change]:
    """The plan, without the writes that are due only because NSX does not show a value."""
    ports = tuple(
        PortState(
            held.port,
            held.plugged is not False,
            wanted.dhcp if held.dhcp is None else held.dhcp,
            wanted.metadata_hosts if held.metadata_hosts is None else held.metadata_hosts,
        )
        for held in state.ports
    )
    enabled = wanted.dhcp_enabled if state.dhcp_enabled is None else state.dhcp_enabled
    proxy = state.proxy or wanted.proxy
    return list(plan(replace(state, dhcp_enabled=enabled, proxy=proxy, ports=ports), wanted))


def _some_keys(present: Mapping[str, object] | None, wanted: Mapping[str, object]) -> str:
    return first_few(sorted(differing(present or {}, wanted)), _NAMED_KEYS)
