"""The contents of the cache, and what each event does to them. `NetworkCache` holds the lock."""

from collections.abc import Collection, Iterable
from typing import assert_never

from ...backend.contract import Backend
from ...model import events
from ...model.resources import Network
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
                return {port.network_id} if cached.put_port(port, now) else set()
            case events.PortDeleted(port_id, network_id):
                holders = self.holders([port_id], within=network_id)
                return {key for key in holders if self.networks[key].drop_port(port_id, now)}
            case events.SubnetChanged(network_id):
                return self.mark_stale([network_id], now)
            case events.SubnetDeleted(subnet_id, network_id):
                self.deleted.add(subnet_id, now)
                return self.mark_stale(self.holders([subnet_id], within=network_id), now)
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


def _tells_nothing_new(heard: Network | None, known: Network | None) -> bool:
    return bool(heard and known and heard == known and heard.vlans in (None, known.vlans))
