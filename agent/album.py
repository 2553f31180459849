"""All the agent's pictures, and what each event does to them. The caller holds the lock."""

from collections.abc import Collection, Iterable
from typing import assert_never

from ..model import events
from .picture import Picture, Tombstones


class Album:
    def __init__(self, tombstone_capacity: int) -> None:
        self.pictures: dict[str, Picture] = {}
        #: When each of the other LSN agents' networks was left to them. These have no picture.
        self.ceded: dict[str, int] = {}
        self.all_doubted_at = 0
        self.tombstones = Tombstones(tombstone_capacity)
        #: Ports that a read lacked. Reads overtake each other too, so that is weaker evidence.
        self.vanished = Tombstones(tombstone_capacity)

    def picture(self, network_id: str) -> Picture:
        if network_id not in self.pictures:
            self.ceded.pop(network_id, None)
            self.pictures[network_id] = Picture(doubted_at=self.all_doubted_at)
        return self.pictures[network_id]

    def apply(self, event: events.Event, now: int) -> set[str]:
        named = event.network_id
        if named and named in self.tombstones and named not in self.pictures:
            return set()
        match event:
            case events.PortChanged(port):
                if port.id in self.tombstones:
                    return set()
                picture = self.picture(port.network_id)
                if port.id in self.vanished and port.id not in picture.ports:
                    return self.doubt([port.network_id], now)
                return {port.network_id} if picture.put_port(port, now) else set()
            case events.PortDeleted(port_id, network_id):
                self.tombstones.add(port_id, now)
                holders = self.holders([port_id], within=network_id)
                return {key for key in holders if self.pictures[key].drop_port(port_id, now)}
            case events.SubnetChanged(network_id):
                return self.doubt([network_id], now)
            case events.SubnetDeleted(subnet_id, network_id):
                self.tombstones.add(subnet_id, now)
                return self.doubt(self.holders([subnet_id], within=network_id), now)
            case events.NetworkChanged(network_id, network):
                known = self.pictures.get(network_id)
                if network and known and not known.needs_read and known.network == network:
                    return set()
                return self.doubt([network_id], now)
            case events.NetworkRemoved(network_id):
                self.tombstones.add(network_id, now)
                return self.doubt(self.pictures.keys() & {network_id}, now)
            case events.DeviceChanged():
                return self.doubt(self._networks_of_device(event), now)
            case _:
                assert_never(event)

    def doubt(self, network_ids: Iterable[str], now: int) -> set[str]:
        doubted = set(network_ids)
        for network_id in doubted:
            self.picture(network_id).doubted_at = now
        return doubted

    def holders(self, resource_ids: Collection[str], within: str | None = None) -> set[str]:
        candidates = self.pictures.keys() & {within} if within else self.pictures.keys()
        return {key for key in candidates if any(map(self.pictures[key].holds, resource_ids))}

    def _networks_of_device(self, event: events.DeviceChanged) -> set[str]:
        named = {event.network_id} if event.network_id else set()
        if event.subnet_id:  # A router's interface, which is on one network.
            return named or self.holders([event.subnet_id])
        # The event does not name the network that a gateway or a floating IP has left.
        return named | {
            network_id
            for network_id, picture in self.pictures.items()
            for port in picture.ports.values()
            if port.device_id == event.device_id and not port.is_router_interface
        }
