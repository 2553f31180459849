"""The subnets and shared networks of one server, ours and the operator's, without their details."""

import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ...backend.errors import BackendRefused
from ...model.cloud_id import CloudId
from ...model.rules.prefixes import overlap
from ..desired.auxiliary import is_auxiliary
from ..desired.subnets import network_of
from ..encoding.records import MARK, KeaSubnet, mark_of, stamp_of
from ..settings import KeaSettings
from .classes import Classes
from .server import Server
from .transport import Json

#: A resync reads each network, and need not list the whole server for each.
_REUSE_SECONDS = 1
#: The id and the prefix of a subnet that serves nobody, and only keeps Kea from sending NAKs.
_CATCH_ALL = 2**32 - 2, "0.0.0.0/0"


class Entry(NamedTuple):
    id: int
    cidr: str
    link: str
    #: None if the subnet is not ours.
    network_id: str | None

    @property
    def is_auxiliary(self) -> bool:
        return bool(self.network_id) and is_auxiliary(self.cidr)


@dataclass(frozen=True)
class Listing:
    entries: list[Entry]
    #: These two have what carries our deployment id, by network id. A stamp may show another cloud.
    subnets: dict[str, list[Entry]]
    links: dict[str, set[str]]
    has_catch_all: bool

    def overlapping(self, cidr: str, *, auxiliary: bool = False) -> list[Entry]:
        """An auxiliary subnet gives way, so it counts only on request."""
        found = (entry for entry in self.entries if overlap(cidr, entry.cidr))
        return [entry for entry in found if auxiliary or not entry.is_auxiliary]


class Overlap(Exception):
    def __init__(self, entry: Entry) -> None:
        self.entry = entry


class Catalogue:
    def __init__(
        self, server: Server, settings: KeaSettings, cloud_id: Callable[[], CloudId]
    ) -> None:
        self.cloud_id = cloud_id
        self.server = server
        self.classes = Classes(server, settings.deployment_id)
        self._settings = settings
        #: Held from a listing to the write that relies on it.
        self._lock = threading.Lock()
        self._kept: tuple[Listing, int, float] | None = None
        #: The networks that it held when we last knew, for while it is down.
        self.network_ids: set[str] = set()
        #: The networks that have changed while it was down.
        self.missed: set[str] = set()
        #: The networks that it held without our stamp or another cloud's, when we last knew.
        self.unstamped: set[str] = set()
        #: The stamps that have been read, which Kea's listings do not show.
        self._stamps: dict[Entry, str] = {}

    def listing(self, *, fresh: bool) -> Listing:
        with self._lock:
            if self._kept and not fresh:
                listing, epoch, read_at = self._kept
                if epoch == self.server.epoch and time.monotonic() - read_at < _REUSE_SECONDS:
                    return listing
            return self._list()

    def details(self, entry: Entry) -> Json:
        """Empty if the subnet is gone."""
        found = self.server.read("subnet{}-get", {"id": entry.id})
        body: Json = found.get(f"subnet{self.server.version}", [{}])[0]
        self._stamps[entry] = stamp_of(body)
        return body

    def stamps_of_links(self, links: Iterable[str]) -> set[str]:
        """For a network without subnets. Kea cannot stamp an older link, so its subnets count."""
        found = (self.server.read("network{}-get", {"name": link}) for link in sorted(links))
        return {stamp_of(body) for each in found for body in each.get("shared-networks", ())}

    def survey(self) -> set[str]:
        """The networks that are ours, or may be."""
        listing, cloud_id = self.listing(fresh=True), self.cloud_id()
        # Only our own stamp is sure to stay as it was read.
        ours = (e for e in listing.entries if cloud_id.value and cloud_id.owns(self._stamps.get(e)))
        known = self._stamps = dict.fromkeys(ours, cloud_id.value)
        found, unstamped = set(), set()
        for network_id in {*listing.subnets, *listing.links}:
            entries = listing.subnets.get(network_id, ())
            stamps = {cloud_id.value for entry in entries if entry in known}
            unread = [entry for entry in entries if entry not in known]
            stamps |= {stamp_of(body) for body in map(self.details, unread) if mark_of(body)}
            stamps = stamps or self.stamps_of_links(listing.links.get(network_id, ()))
            if all(map(cloud_id.may_adopt, stamps)):
                found.add(network_id)
                unstamped |= set() if all(map(cloud_id.owns, stamps)) else {network_id}
        self.unstamped = unstamped
        return found

    def add(self, network_id: str, subnet_id: str, subnet: KeaSubnet) -> int:
        """Returns Kea's id. Raises Overlap, since Kea itself accepts a nested prefix."""
        with self._lock:
            listing, self._kept = self._list(), None
            for entry in listing.overlapping(subnet.cidr):
                if not (entry.network_id == network_id and is_auxiliary(subnet.cidr)):
                    raise Overlap(entry)
            number = self._free_id(subnet_id, {entry.id for entry in listing.entries})
            body = subnet.as_json(self.server.version, number)
            self.network_ids.add(network_id)
            if subnet.link in listing.links.get(network_id, ()):
                self.server.write("subnet{}-add", body)
                self.server.write("network{}-subnet-add", {"name": subnet.link, "id": number})
            else:
                self._add_link(subnet.link, body)
            return number

    def move(self, network_id: str, entry: Entry, link: str) -> None:
        with self._lock:
            listing, self._kept = self._list(), None
            if link not in listing.links.get(network_id, ()):
                self._add_link(link, {})
            if entry.link:
                self.server.write("network{}-subnet-del", {"name": entry.link, "id": entry.id})
            self.server.write("network{}-subnet-add", {"name": link, "id": entry.id})

    def delete(self, command: str, arguments: Json) -> None:
        with self._lock:
            self._kept = None
            self.server.write(command, arguments)

    def _add_link(self, name: str, subnets: Json) -> None:
        mark = {"deployment": self._settings.deployment_id, "cloud": self.cloud_id().value}
        link = {"name": name, "user-context": {MARK: mark}, **subnets}
        self.server.write("network{}-add", {"shared-networks": [link]})

    def _list(self) -> Listing:
        epoch, began, deployment = self.server.epoch, time.monotonic(), self._settings.deployment_id
        links = self.server.read("network{}-list").get("shared-networks", ())
        everything = self.server.read("subnet{}-list").get("subnets", ())
        subnets = [body for body in everything if (body["id"], body["subnet"]) != _CATCH_ALL]
        listing = Listing([], defaultdict(list), defaultdict(set), len(subnets) < len(everything))
        for link in links:
            if network_id := network_of(deployment, link["name"]):
                listing.links[network_id].add(link["name"])
        for body in subnets:
            link = body.get("shared-network-name") or ""
            entry = Entry(body["id"], body["subnet"], link, network_of(deployment, link))
            # A link's second subnet joins it in a second step, which a crash may have cut off.
            if not link and entry.id in self._settings.subnet_ids:
                mark = mark_of(self.details(entry))
                if mark.get("deployment") == deployment:
                    entry = entry._replace(network_id=mark.get("network"))
            listing.entries.append(entry)
            if entry.network_id:
                listing.subnets[entry.network_id].append(entry)
        self._kept, self.network_ids = (listing, epoch, began), {*listing.subnets, *listing.links}
        return listing

    def _free_id(self, subnet_id: str, used: set[int]) -> int:
        """Leases outlive a restart and name their subnet by id, so it should get the same again."""
        ids, start = self._settings.subnet_ids, zlib.crc32(subnet_id.encode())
        for step in range(min(len(ids), len(used) + 1)):
            if (number := ids[(start + step) % len(ids)]) not in used:
                return number
        raise BackendRefused(f"{self.server.url} has no free id; raise [kea] last_subnet_id")
