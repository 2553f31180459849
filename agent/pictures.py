"""How threads share the pictures: behind one lock, under which no I/O happens."""

import itertools
import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from ..model import events
from ..model.port_index import PortIndex
from ..model.resources import Port, Snapshot, Subnet
from ..model.sides import Side
from .album import Album
from .picture import Picture


@dataclass(frozen=True)
class View:
    """A picture at one moment, for a worker."""

    snapshot: Snapshot
    hosted: bool
    listed: bool
    audit_due: bool
    stirred: bool
    in_doubt: bool


class Pictures:
    """Methods that return network ids return those that now need work."""

    def __init__(
        self,
        tombstone_capacity: int = 50_000,
        on_news: Callable[[str], None] = lambda network_id: None,
    ) -> None:
        """`on_news` is told of each network that an event has changed, or that was read."""
        self._on_news = on_news
        self._lock = threading.Lock()
        self._ticks = itertools.count(1)
        self._album = Album(tombstone_capacity)

    def network_ids(self) -> set[str]:
        with self._lock:
            return set(self._album.pictures)

    def hosted_count(self) -> int:
        with self._lock:
            return sum(picture.hosted for picture in self._album.pictures.values())

    def port_count(self) -> int:
        with self._lock:
            return sum(len(picture.ports) for picture in self._album.pictures.values())

    def subnets(self) -> list[tuple[Subnet, PortIndex]]:
        """Each with the ports of its network, as of the last pass."""
        with self._lock:
            return [(s, p.index) for p in self._album.pictures.values() for s in p.subnets.values()]

    def has_lsn_agent(self, network_id: str) -> bool:
        with self._lock:
            picture = self._album.pictures.get(network_id)
            return picture.hosted if picture else network_id in self._album.ceded

    def last_known_side(self, network_id: str) -> Side | None:
        with self._lock:
            picture = self._album.pictures.get(network_id)
            if picture and picture.network:
                return picture.network.side
            return Side.LSN if network_id in self._album.ceded else None

    def is_current(self, port: Port, subnets: Mapping[str, Subnet]) -> bool:
        """Whether these are the last known versions of the port and of its network's subnets."""
        with self._lock:
            picture = self._album.pictures.get(port.network_id)
            if picture is None or picture.ports.get(port.id) != port:
                return False
            return picture.subnets is subnets or picture.subnets == subnets

    def knows(self, network_id: str) -> bool:
        with self._lock:
            return network_id in self._album.pictures

    def needs_read(self, network_id: str) -> bool:
        with self._lock:
            return (
                network_id in self._album.pictures and self._album.pictures[network_id].needs_read
            )

    def in_doubt(self, network_id: str) -> bool:
        with self._lock:
            return network_id in self._album.pictures and self._album.pictures[network_id].in_doubt

    def is_condemned(self, network_id: str) -> bool:
        """Whether its deletion was announced, or has passed the sweep."""
        with self._lock:
            return network_id in self._album.tombstones

    def apply(self, event: events.Event, hosted: bool | None = None) -> set[str]:
        with self._lock:
            named, now = event.network_id or "", next(self._ticks)
            if named in self._album.ceded:
                if hosted is None and not isinstance(event, events.NetworkRemoved):
                    return set()
                self._album.doubt([named], now)
            changed = self._album.apply(event, now)
            if picture := self._album.pictures.get(named):
                if hosted is not None and picture.hosted != hosted:
                    changed.add(named)
                if hosted is not None:
                    picture.set_hosted(hosted, now)
                if picture.doubted_at == now:
                    changed.add(named)
            for network_id in changed:
                self._album.pictures[network_id].stirred = True
        for network_id in changed:
            self._on_news(network_id)
        return changed

    def doubt(self, network_id: str, hosted: bool | None = None) -> None:
        """Have the network read before its next pass, whether we knew of it or not."""
        with self._lock:
            now = next(self._ticks)
            self._album.doubt([network_id], now)
            if hosted is not None:
                self._album.pictures[network_id].set_hosted(hosted, now)

    def doubt_holders(self, resource_ids: Collection[str]) -> set[str]:
        with self._lock:
            networks = (self._album.pictures.keys() | self._album.ceded.keys()) & set(resource_ids)
            return self._album.doubt(
                self._album.holders(resource_ids) | networks, next(self._ticks)
            )

    def doubt_everything(self) -> None:
        """For when any network may have gone to another agent, and come back, unheard."""
        with self._lock:
            self._album.all_doubted_at = next(self._ticks)
            self._album.doubt(self._album.pictures, self._album.all_doubted_at)
            for picture in self._album.pictures.values():
                picture.listed, picture.audit_due = False, True

    def condemn(self, network_id: str) -> None:
        """If its next read does not find the network, all that we hold for it is deleted."""
        with self._lock:
            now = next(self._ticks)
            self._album.tombstones.add(network_id, now)
            self._album.doubt([network_id], now)

    def order_audit(self, network_id: str) -> None:
        with self._lock:
            if picture := self._album.pictures.get(network_id):
                picture.audit_due = True

    def note_complete(self, network_id: str) -> None:
        """Neither IPAM nor NSX knows of a port that the picture lacks."""
        with self._lock:
            if picture := self._album.pictures.get(network_id):
                picture.may_lack_ports = False

    def begin_read(self) -> int:
        """Call this before asking the server, and hand the result in with its answer."""
        with self._lock:
            return next(self._ticks)

    def merge(self, read: Snapshot, began: int) -> bool:
        """Returns whether the read showed anything new."""
        with self._lock:
            if self._album.ceded.get(read.network.id, 0) > began:
                return False
            picture = self._album.picture(read.network.id)
            before = picture.network, picture.hosted, picture.subnets, picture.ports
            for port_id in picture.merge(read, began, next(self._ticks), self._album.tombstones):
                self._album.vanished.add(port_id, began)
            is_new = before != (picture.network, picture.hosted, picture.subnets, picture.ports)
        self._on_news(read.network.id)
        return is_new

    def merge_absence(self, network_id: str, began: int) -> None:
        """A read has not found the network, but nothing announced that."""
        with self._lock:
            doubted_at = self._album.picture(network_id).doubted_at
            self._album.pictures[network_id] = Picture(read_began=began, doubted_at=doubted_at)

    def set_hosted(self, hosted_ids: Collection[str], began: int) -> set[str]:
        """Take in a listing of all the networks that are scheduled to us."""
        with self._lock:
            for network_id in hosted_ids:
                if self._album.ceded.get(network_id, 0) < began:
                    self._album.picture(network_id)
            moved = set()
            for network_id, picture in self._album.pictures.items():
                before = picture.hosted, picture.listed
                picture.set_hosted(network_id in hosted_ids, began)
                if network_id in hosted_ids and began > self._album.all_doubted_at:
                    picture.listed = picture.hosted
                if before != (picture.hosted, picture.listed):
                    moved.add(network_id)
            return moved

    def view(self, network_id: str, *, for_a_pass: bool = True) -> View | None:
        """None if the network has not been read. A due audit is handed to just one pass."""
        with self._lock:
            picture = self._album.pictures.get(network_id)
            if picture is None or (snapshot := picture.snapshot()) is None:
                return None
            view = View(
                snapshot,
                picture.hosted,
                picture.listed,
                picture.audit_due,
                picture.stirred,
                picture.in_doubt,
            )
            if for_a_pass:
                picture.audit_due = picture.stirred = False
        # Outside the lock, since it may take long. An older index only costs the next reader time.
        picture.index = snapshot.index
        return view

    def cede(self, network_id: str) -> bool:
        """Leave the network to another LSN agent, unless there is news since the last view."""
        with self._lock:
            picture = self._album.pictures[network_id]
            if picture.hosted or picture.in_doubt:
                return False
            del self._album.pictures[network_id]
            self._album.ceded[network_id] = next(self._ticks)
            return True

    def keep_ceded(self, existing_ids: Collection[str], began: int) -> None:
        with self._lock:
            ceded = self._album.ceded.items()
            self._album.ceded = {key: at for key, at in ceded if key in existing_ids or at > began}

    def is_ceded(self, network_id: str) -> bool:
        with self._lock:
            return network_id in self._album.ceded

    def forget(self, network_id: str) -> None:
        with self._lock:
            self._album.pictures.pop(network_id, None)
            self._album.tombstones.add(network_id, next(self._ticks))
