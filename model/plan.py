"""The changes that take an LSN from what it holds to what is wanted."""

from collections.abc import Iterator
from dataclasses import dataclass

from .lsn import (
    DhcpConfig,
    LsnConfig,
    LsnPort,
    LsnState,
    MetadataHosts,
    MetadataProxy,
    PortSpec,
)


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


Change = DeletePort | CreatePort | SetDhcp | SetMetadataHosts | SwitchDhcp | SetProxy | Plug


def plan(state: LsnState, wanted: LsnConfig) -> list[Change]:
    """In the order to apply them: a port is plugged in last, when it can answer every guest."""
    return list(_changes(state, wanted))


def contradicts(state: LsnState, wanted: LsnConfig) -> bool:
    """Whether anything that could be read differs, apart from being plugged in."""
    pairs: list[tuple[object, object]] = [
        ([held.port.spec for held in state.ports], [wanted.port] if wanted.port else []),
        (state.dhcp_enabled, wanted.dhcp_enabled),
        (state.proxy, wanted.proxy),
    ]
    for held in state.ports:
        pairs += [(held.dhcp, wanted.dhcp), (held.metadata_hosts, wanted.metadata_hosts)]
    return any(present is not None and present != expected for present, expected in pairs)


def _changes(state: LsnState, wanted: LsnConfig) -> Iterator[Change]:
    kept = next((held for held in state.ports if held.port.spec == wanted.port), None)
    surplus = [held.port for held in state.ports if held is not kept]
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
    if wanted.port and (surplus or kept is None or not kept.plugged):
        yield Plug(wanted.dhcp_port_id)
