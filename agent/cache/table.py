"""The contents of the cache, and what each event does to them. `NetworkCache` holds the lock."""

from collections.abc import Collection, Iterable
from typing import assert_never

from ...backend.contract import Backend
from ...model.messages import events
from ...model.resources import Network, Port
from .network import CachedNetwork
from .state import NetworkState
from .tombstones import Tombstones

_TOMBSTONES = 50_000


class NetworkTable:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.networks: dict[str, CachedNetwork] = {}
        #: When each of the peers' networks was released to its peer. These are not cached.
        self.released: dict[str, int] = {}
        self.all_invalidated_at = 0
        self.deleted = Tombstones(_TOMBSTONES)
        #: Ports that a read lacked. Reads overtake each other too, so that is weaker evidence.
        self.vanished = Tombstones(_TOMBSTONES)
        #: The addresses that events have freed, for a back end that holds no port ids.
        self._freed = Tombstones(_TOMBSTONES)

    def apply(self, event: events.Event, now: int) -> set[str]:
        """Returns the networks that have changed."""
        named = event.network_id
        if named and named in self.deleted and named not in self.networks:
            return set()
        match event:
            case events.PortChanged(port):
                if port.id in self.deleted:
                    return set()
                cached = self.ensure(port.network_id)
                if port.id in self.vanished and port.id not in cached.ports:
                    return self.mark_stale([port.network_id], now)
                before = _addresses_of(cached.ports.get(port.id))
                if not cached.put_port(port, now):
                    return set()
                self.free(port.network_id, before, now)
                for address in _addresses_of(port):
                    self._freed.discard(f"{port.network_id}/{address}")
                return {port.network_id}
            case events.PortDeleted():
                return self._drop_port(event, now)
            case events.SubnetChanged(network_id):
                return self.mark_stale([network_id], now)
            case events.SubnetDeleted(subnet_id, network_id):
                self.deleted.add(subnet_id, now)
                holders = self.holders([subnet_id], within=network_id)
                for key in holders:
                    self.networks[key].release_guests_of(subnet_id)
                return self.mark_stale(holders, now)
            case events.NetworkChanged(network_id, network):
                known = self.networks.get(network_id)
                if known and not known.needs_read and _tells_nothing_new(network, known.network):
                    return set()
                return self.mark_stale([network_id], now)
            case events.NetworkRemoved(network_id):
                self.deleted.add(network_id, now)
                return self.mark_stale(self.networks.keys() & {network_id}, now)
            case events.DeviceChanged():
                return self.mark_stale(self._networks_of_device(event), now)
            case events.FloatingIpChanged():
                return set()
            case _:
                assert_never(event)

    def free(self, network_id: str, addresses: Iterable[str], now: int) -> None:
        for address in addresses:
            self._freed.add(f"{network_id}/{address}", now)

    def was_announced(self, network_id: str, address: str, port_id: str) -> bool:
        return port_id in self.deleted if port_id else f"{network_id}/{address}" in self._freed

    def ensure(self, network_id: str) -> CachedNetwork:
        if network_id not in self.networks:
            self.networks[network_id] = CachedNetwork(
                self.new_state(network_id), invalidated_at=self.all_invalidated_at
            )
            self.released.pop(network_id, None)
        return self.networks[network_id]

    def new_state(self, network_id: str) -> NetworkState:
        return NetworkState(network_id, self._backend.lsn(network_id))

    def mark_stale(self, network_ids: Iterable[str], now: int) -> set[str]:
        for network_id in (stale := set(network_ids)):
            self.ensure(network_id).invalidated_at = now
        return stale

    def holders(self, resource_ids: Collection[str], within: str | None = None) -> set[str]:
        candidates = self.networks.keys() & {within} if within else self.networks.keys()
        return {key for key in candidates if any(map(self.networks[key].holds, resource_ids))}

    def _drop_port(self, event: events.PortDeleted, now: int) -> set[str]:
        named, port_id = event.network_id or "", event.port_id
        changed = self.holders([port_id], within=named)
        for key in changed:
            self.free(key, _addresses_of(self.networks[key].ports[port_id]), now)
            self.networks[key].drop_port(port_id, now)
        cached = self.networks.get(named)  # A read may have been faster than this event.
        if cached and cached.state.unannounced.includes(port_id, event.addresses):
            cached.audit_due = True
            changed.add(named)
        return changed

    def _networks_of_device(self, event: events.DeviceChanged) -> set[str]:
        named = {event.network_id} if event.network_id else set()
        if event.subnet_id:  # A router's interface, which is on one network.
            return named or self.holders([event.subnet_id])
        # The event does not name the network that a gateway or a floating IP has left.
        return named | {
            network_id
            for network_id, cached in self.networks.items()
            for port in cached.ports.values()
            if port.device_id == event.device_id and not port.is_router_interface
        }


def _addresses_of(port: Port | None) -> list[str]:
    return [fixed.ip_address for fixed in port.fixed_ips] if port else []


def _tells_nothing_new(heard: Network | None, known: Network | None) -> bool:
    return bool(heard and known and heard == known and heard.vlans in (None, known.vlans))
