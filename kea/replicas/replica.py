"""One network on one server: what the server holds, and what it has refused."""

import itertools
from dataclasses import dataclass

from ...backend.errors import BackendRefused
from ..api.catalogue import Catalogue, Entry
from ..api.transport import Json
from ..desired.reservations import Tables
from ..desired.unserved import Rejections
from ..encoding.records import mark_of, stamp_of
from .classes import NetworkClasses
from .hosts import Hosts


class ForeignNetwork(BackendRefused):
    """The server has the network under another cloud's stamp, so nothing of it is touched."""


@dataclass
class HeldSubnet:
    entry: Entry
    body: Json
    hosts: Hosts


class Replica:
    def __init__(self, catalogue: Catalogue, network_id: str) -> None:
        self.catalogue = catalogue
        self.server = catalogue.server
        self.network_id = network_id
        self._epoch: int | None = None
        #: By Neutron's subnet id.
        self.subnets: dict[str, HeldSubnet] = {}
        #: The names of its shared networks.
        self.links: set[str] = set()
        self.classes = NetworkClasses(catalogue.classes, network_id)
        #: Whether this pass has read the server, so that a refusal is not due to old knowledge.
        self.is_fresh = False
        #: By subnet id, what stands in the way of a subnet on this server: another, or a refusal.
        self.obstacles: dict[str, Entry | str] = {}

    @property
    def tables(self) -> Tables:
        return {subnet_id: held.hosts.ours for subnet_id, held in self.subnets.items()}

    def hosts(self, subnet_id: str) -> Hosts | None:
        return held.hosts if (held := self.subnets.get(subnet_id)) else None

    @property
    def rejections(self) -> Rejections:
        return Rejections(
            self.server.url,
            {key: why if isinstance(why, str) else None for key, why in self.obstacles.items()},
            {key: held.hosts.refused for key, held in self.subnets.items()},
            {key: held.hosts.refused_options for key, held in self.subnets.items()},
        )

    def forget(self) -> None:
        self._epoch = None

    @property
    def needs_reading(self) -> bool:
        return self._epoch != self.server.epoch

    def begin_pass(self, *, fresh_listing: bool) -> None:
        self.server.require_up()
        self.is_fresh = self.needs_reading
        if not self.is_fresh:
            return
        epoch, listing = self.server.epoch, self.catalogue.listing(fresh=fresh_listing)
        self.subnets, self.obstacles = {}, {}
        self.classes.forget(listing)
        self.links = set(listing.links.get(self.network_id, ()))
        entries = listing.subnets.get(self.network_id, ())
        # The operator may have put a subnet of their own on our link.
        marked = {e: body for e in entries if mark_of(body := self.catalogue.details(e))}
        stamps = set(map(stamp_of, marked.values())) or self.catalogue.stamps_of_links(self.links)
        for stamp in itertools.filterfalse(self.catalogue.cloud_id().may_adopt, stamps):
            owner = f"the cloud {stamp}" if stamp else "the cloud that this one is a copy of"
            raise ForeignNetwork(f"{self.server.url} serves it for {owner}")
        for entry, body in marked.items():
            if subnet_id := mark_of(body).get("subnet"):
                self.subnets[subnet_id] = HeldSubnet(entry, body, Hosts(self.server, entry.id))
                self.subnets[subnet_id].hosts.read()
        self._epoch = epoch

    def end_pass(self) -> None:
        for held in self.subnets.values():
            held.hosts.leases = None

    def cidr_of(self, subnet_id: str) -> str:
        return self.subnets[subnet_id].entry.cidr
