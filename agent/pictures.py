"""The pictures of all networks, behind one lock. No I/O happens under it."""

import itertools
import threading
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import assert_never

from ..model import events
from ..model.resources import Snapshot
from ..model.sides import Side
from .picture import Picture, Tombstones


@dataclass(frozen=True)
class View:
    """A picture at one moment, for a worker."""

    snapshot: Snapshot
    hosted: bool
    audit_due: bool


class Pictures:
    """Methods that return network ids return those that now need work."""

    def __init__(self, tombstone_capacity: int = 50_000) -> None:
        self._lock = threading.Lock()
        self._ticks = itertools.count(1)
        self._pictures: dict[str, Picture] = {}
        self._tombstones = Tombstones(tombstone_capacity)
        #: Ports that a read lacked. Reads overtake each other too, so that is weaker evidence.
        self._vanished = Tombstones(tombstone_capacity)

    def network_ids(self) -> set[str]:
        with self._lock:
            return set(self._pictures)

    def port_count(self) -> int:
        with self._lock:
            return sum(len(picture.ports) for picture in self._pictures.values())

    def is_hosted(self, network_id: str) -> bool:
        with self._lock:
            return network_id in self._pictures and self._pictures[network_id].hosted

    def side_of(self, network_id: str) -> Side | None:
        """None while it is in doubt."""
        with self._lock:
            picture = self._pictures.get(network_id)
            known = picture and not picture.needs_read and picture.network
            return known.side if known else None

    def knows(self, network_id: str) -> bool:
        with self._lock:
            return network_id in self._pictures

    def needs_read(self, network_id: str) -> bool:
        with self._lock:
            return network_id in self._pictures and self._pictures[network_id].needs_read

    def apply(self, event: events.Event, hosted: bool | None = None) -> set[str]:
        with self._lock:
            now = next(self._ticks)
            changed = self._apply(event, now)
            picture = self._pictures.get(event.network_id or "")
            if picture and event.network_id and hosted is not None:
                if picture.hosted != hosted:
                    changed.add(event.network_id)
                picture.set_hosted(hosted, now)
            return changed

    def doubt(self, network_id: str, hosted: bool | None = None) -> None:
        """Have the network read before its next pass, whether we knew of it or not."""
        with self._lock:
            now = next(self._ticks)
            self._doubt([network_id], now)
            if hosted is not None:
                self._pictures[network_id].set_hosted(hosted, now)

    def doubt_holders(self, resource_ids: Collection[str]) -> set[str]:
        with self._lock:
            known = self._holders(resource_ids) | (self._pictures.keys() & resource_ids)
            return self._doubt(known, next(self._ticks))

    def begin_read(self) -> int:
        """Call this before asking the server, and hand the result in with its answer."""
        with self._lock:
            return next(self._ticks)

    def merge(self, read: Snapshot, began: int, *, audit: bool = False) -> None:
        with self._lock:
            picture = self._pictures.setdefault(read.network.id, Picture())
            for port_id in picture.merge(read, began, next(self._ticks), self._tombstones):
                self._vanished.add(port_id, began)
            picture.audit_due |= audit

    def set_hosted(self, hosted_ids: Collection[str], began: int) -> set[str]:
        """Take in a listing of all the networks that are scheduled to us."""
        with self._lock:
            for network_id in hosted_ids:
                self._pictures.setdefault(network_id, Picture())
            before = {key for key, picture in self._pictures.items() if picture.hosted}
            for network_id, picture in self._pictures.items():
                picture.set_hosted(network_id in hosted_ids, began)
            return before ^ {key for key, picture in self._pictures.items() if picture.hosted}

    def view(self, network_id: str) -> View | None:
        """None if the network has never been read. A due audit is handed over just once."""
        with self._lock:
            picture = self._pictures.get(network_id)
            if picture is None or picture.network is None:
                return None
            snapshot = Snapshot(picture.network, picture.subnets, dict(picture.ports))
            audit_due, picture.audit_due = picture.audit_due, False
            return View(snapshot, picture.hosted, audit_due)

    def forget(self, network_id: str) -> None:
        with self._lock:
            self._pictures.pop(network_id, None)
            self._tombstones.add(network_id, next(self._ticks))

    def _apply(self, event: events.Event, now: int) -> set[str]:
        named = event.network_id
        if named and named in self._tombstones and named not in self._pictures:
            return set()
        match event:
            case events.PortChanged(port):
                if port.id in self._tombstones:
                    return set()
                picture = self._pictures.setdefault(port.network_id, Picture())
                if port.id in self._vanished and port.id not in picture.ports:
                    return self._doubt([port.network_id], now)
                return {port.network_id} if picture.put_port(port, now) else set()
            case events.PortDeleted(port_id, network_id):
                self._tombstones.add(port_id, now)
                holders = self._holders([port_id], within=network_id)
                return {key for key in holders if self._pictures[key].drop_port(port_id, now)}
            case events.SubnetChanged(network_id):
                return self._doubt([network_id], now)
            case events.SubnetDeleted(subnet_id, network_id):
                self._tombstones.add(subnet_id, now)
                return self._doubt(self._holders([subnet_id], within=network_id), now)
            case events.NetworkChanged(network_id, network):
                known = self._pictures.get(network_id)
                if network and known and not known.needs_read and known.network == network:
                    return set()
                return self._doubt([network_id], now)
            case events.NetworkRemoved(network_id):
                self._tombstones.add(network_id, now)
                return self._doubt(self._pictures.keys() & {network_id}, now)
            case events.DeviceChanged():
                return self._doubt(self._networks_of_device(event), now)
            case _:
                assert_never(event)

    def _doubt(self, network_ids: Iterable[str], now: int) -> set[str]:
        doubted = set(network_ids)
        for network_id in doubted:
            self._pictures.setdefault(network_id, Picture()).doubted_at = now
        return doubted

    def _holders(self, resource_ids: Collection[str], within: str | None = None) -> set[str]:
        candidates = self._pictures.keys() & {within} if within else self._pictures.keys()
        return {key for key in candidates if any(map(self._pictures[key].holds, resource_ids))}

    def _networks_of_device(self, event: events.DeviceChanged) -> set[str]:
        named = {event.network_id} if event.network_id else set()
        if event.subnet_id:  # A router's interface, which is on one network.
            return named or self._holders([event.subnet_id])
        # The event does not name the network that a gateway or a floating IP has left.
        return named | {
            network_id
            for network_id, picture in self._pictures.items()
            for port in picture.ports.values()
            if port.device_id == event.device_id and not port.is_router_interface
        }
