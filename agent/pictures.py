"""The pictures of all networks, behind one lock. No I/O happens under it."""

import itertools
import threading
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import assert_never

from ..model import events
from ..model.port_index import PortIndex
from ..model.resources import Snapshot, Subnet
from ..model.sides import Side
from .picture import Picture, Tombstones


@dataclass(frozen=True)
class View:
    """A picture at one moment, for a worker."""

    snapshot: Snapshot
    hosted: bool
    listed: bool
    audit_due: bool
    stirred: bool


class Pictures:
    """Methods that return network ids return those that now need work."""

    def __init__(self, tombstone_capacity: int = 50_000) -> None:
        self._lock = threading.Lock()
        self._ticks = itertools.count(1)
        self._pictures: dict[str, Picture] = {}
        #: When each of the other LSN agents' networks was left to them. These have no picture.
        self._ceded: dict[str, int] = {}
        self._all_doubted_at = 0
        self._tombstones = Tombstones(tombstone_capacity)
        #: Ports that a read lacked. Reads overtake each other too, so that is weaker evidence.
        self._vanished = Tombstones(tombstone_capacity)

    def network_ids(self) -> set[str]:
        with self._lock:
            return set(self._pictures)

    def hosted_count(self) -> int:
        with self._lock:
            return sum(picture.hosted for picture in self._pictures.values())

    def port_count(self) -> int:
        with self._lock:
            return sum(len(picture.ports) for picture in self._pictures.values())

    def subnets(self) -> list[tuple[Subnet, PortIndex]]:
        """Each with the ports of its network, as of the last pass."""
        with self._lock:
            return [(s, p.index) for p in self._pictures.values() for s in p.subnets.values()]

    def has_lsn_agent(self, network_id: str) -> bool:
        with self._lock:
            picture = self._pictures.get(network_id)
            return picture.hosted if picture else network_id in self._ceded

    def seems_on_lsn(self, network_id: str) -> bool:
        with self._lock:
            picture = self._pictures.get(network_id)
            known = picture and not picture.needs_read and picture.network
            return known.side is Side.LSN if known else network_id in self._ceded

    def knows(self, network_id: str) -> bool:
        with self._lock:
            return network_id in self._pictures

    def needs_read(self, network_id: str) -> bool:
        with self._lock:
            return network_id in self._pictures and self._pictures[network_id].needs_read

    def in_doubt(self, network_id: str) -> bool:
        with self._lock:
            return network_id in self._pictures and self._pictures[network_id].in_doubt

    def is_condemned(self, network_id: str) -> bool:
        """Whether its deletion was announced, or has passed the sweep."""
        with self._lock:
            return network_id in self._tombstones

    def apply(self, event: events.Event, hosted: bool | None = None) -> set[str]:
        with self._lock:
            named, now = event.network_id or "", next(self._ticks)
            if named in self._ceded:
                if hosted is None and not isinstance(event, events.NetworkRemoved):
                    return set()
                self._doubt([named], now)
            changed = self._apply(event, now)
            if picture := self._pictures.get(named):
                if hosted is not None and picture.hosted != hosted:
                    changed.add(named)
                if hosted is not None:
                    picture.set_hosted(hosted, now)
                if picture.doubted_at == now:
                    changed.add(named)
            for network_id in changed:
                self._pictures[network_id].stirred = True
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
            networks = (self._pictures.keys() | self._ceded.keys()) & set(resource_ids)
            return self._doubt(self._holders(resource_ids) | networks, next(self._ticks))

    def doubt_everything(self) -> None:
        """For when any network may have gone to another agent, and come back, unheard."""
        with self._lock:
            self._all_doubted_at = next(self._ticks)
            self._doubt(self._pictures, self._all_doubted_at)
            for picture in self._pictures.values():
                picture.listed, picture.audit_due = False, True

    def condemn(self, network_id: str) -> None:
        """If its next read does not find the network, all that we hold for it is deleted."""
        with self._lock:
            now = next(self._ticks)
            self._tombstones.add(network_id, now)
            self._doubt([network_id], now)

    def order_audit(self, network_id: str) -> None:
        with self._lock:
            if picture := self._pictures.get(network_id):
                picture.audit_due = True

    def begin_read(self) -> int:
        """Call this before asking the server, and hand the result in with its answer."""
        with self._lock:
            return next(self._ticks)

    def merge(self, read: Snapshot, began: int) -> bool:
        """Returns whether the read showed anything new."""
        with self._lock:
            if self._ceded.get(read.network.id, 0) > began:
                return False
            picture = self._picture(read.network.id)
            before = picture.network, picture.hosted, picture.subnets, picture.ports
            for port_id in picture.merge(read, began, next(self._ticks), self._tombstones):
                self._vanished.add(port_id, began)
            return before != (picture.network, picture.hosted, picture.subnets, picture.ports)

    def merge_absence(self, network_id: str, began: int) -> None:
        """A read has not found the network, but nothing announced that."""
        with self._lock:
            doubted_at = self._picture(network_id).doubted_at
            self._pictures[network_id] = Picture(read_began=began, doubted_at=doubted_at)

    def set_hosted(self, hosted_ids: Collection[str], began: int) -> set[str]:
        """Take in a listing of all the networks that are scheduled to us."""
        with self._lock:
            for network_id in hosted_ids:
                self._picture(network_id)
            moved = set()
            for network_id, picture in self._pictures.items():
                before = picture.hosted, picture.listed
                picture.set_hosted(network_id in hosted_ids, began)
                if network_id in hosted_ids and began > self._all_doubted_at:
                    picture.listed = picture.hosted
                if before != (picture.hosted, picture.listed):
                    moved.add(network_id)
            return moved

    def view(self, network_id: str) -> View | None:
        """None if the network has not been read. A due audit is handed over just once."""
        with self._lock:
            picture = self._pictures.get(network_id)
            if picture is None or picture.network is None:
                return None
            snapshot = Snapshot(
                picture.network, picture.subnets, picture.ports.copy(), picture.index
            )
            view = View(
                snapshot, picture.hosted, picture.listed, picture.audit_due, picture.stirred
            )
            picture.audit_due = picture.stirred = False
        picture.index = snapshot.index  # Only the network's worker writes this.
        return view

    def cede(self, network_id: str) -> bool:
        """Leave the network to another LSN agent, unless there is news since the last view."""
        with self._lock:
            picture = self._pictures[network_id]
            if picture.hosted or picture.in_doubt:
                return False
            del self._pictures[network_id]
            self._ceded[network_id] = next(self._ticks)
            return True

    def keep_ceded(self, existing_ids: Collection[str], began: int) -> None:
        with self._lock:
            ceded = self._ceded.items()
            self._ceded = {key: at for key, at in ceded if key in existing_ids or at > began}

    def is_ceded(self, network_id: str) -> bool:
        with self._lock:
            return network_id in self._ceded

    def forget(self, network_id: str) -> None:
        with self._lock:
            self._pictures.pop(network_id, None)
            self._tombstones.add(network_id, next(self._ticks))

    def _picture(self, network_id: str) -> Picture:
        if network_id not in self._pictures:
            self._ceded.pop(network_id, None)
            self._pictures[network_id] = Picture(doubted_at=self._all_doubted_at)
        return self._pictures[network_id]

    def _apply(self, event: events.Event, now: int) -> set[str]:
        named = event.network_id
        if named and named in self._tombstones and named not in self._pictures:
            return set()
        match event:
            case events.PortChanged(port):
                if port.id in self._tombstones:
                    return set()
                picture = self._picture(port.network_id)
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
            self._picture(network_id).doubted_at = now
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
