"""One network on one server: what it holds, and the changes that would make it match."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ...backend.errors import BackendRefused
from ..api.catalogue import Catalogue, Entry, Overlap
from ..api.classes import NetworkClasses
from ..api.server import CommandRefused
from ..api.transport import Json
from ..desired.port_classes import Census
from ..desired.reservations import Tables
from ..desired.unserved import Rejections
from ..encoding.records import KeaSubnet, mark_of, options_of, stamp_of
from .hosts import Change, Hosts


class ForeignNetwork(BackendRefused):
    """The server has the network under another cloud's stamp, so nothing of it is touched."""


@dataclass
class _Held:
    entry: Entry
    body: Json
    hosts: Hosts


class Replica:
    def __init__(self, catalogue: Catalogue, network_id: str) -> None:
        self.catalogue = catalogue
        self.server = catalogue.server
        self._network_id = network_id
        self._epoch: int | None = None
        #: By Neutron's subnet id.
        self._held: dict[str, _Held] = {}
        self._links: set[str] = set()
        self._classes = NetworkClasses(catalogue.classes, network_id)
        self._census_of_plans = Census()
        #: Whether this pass has read the server, so that a refusal is not due to old knowledge.
        self.is_fresh = False
        #: By subnet id, what stands in the way of a subnet on this server: another, or a refusal.
        self.obstacles: dict[str, Entry | str] = {}

    @property
    def tables(self) -> Tables:
        return {subnet_id: held.hosts.ours for subnet_id, held in self._held.items()}

    def hosts(self, subnet_id: str) -> Hosts | None:
        return held.hosts if (held := self._held.get(subnet_id)) else None

    def subnet_body(self, subnet_id: str) -> Json:
        return self._held[subnet_id].body

    def is_on_link(self, subnet_id: str, link: str) -> bool:
        return self._held[subnet_id].entry.link == link

    @property
    def rejections(self) -> Rejections:
        return Rejections(
            self.server.url,
            {key: why if isinstance(why, str) else None for key, why in self.obstacles.items()},
            {key: held.hosts.refused for key, held in self._held.items()},
            {key: held.hosts.refused_options for key, held in self._held.items()},
        )

    def crowded_out(self, tables: Tables) -> dict[str, str]:
        """By port id, what ports lack for want of client classes."""
        held = self._held if self.server.version == 4 else {}
        options = {key: options_of(each.body) for key, each in held.items()}
        self._census_of_plans.update(tables, options)
        return self._census_of_plans.crowded_out()

    def forget(self) -> None:
        self._epoch = None

    def begin_pass(self, *, fresh_listing: bool) -> None:
        self.server.require_up()
        self.is_fresh = self._epoch != self.server.epoch
        if not self.is_fresh:
            return
        epoch, listing = self.server.epoch, self.catalogue.listing(fresh=fresh_listing)
        self._held, self.obstacles = {}, {}
        self._classes.forget(listing)
        self._links = set(listing.links.get(self._network_id, ()))
        entries = listing.subnets.get(self._network_id, ())
        # The operator may have put a subnet of their own on our link.
        marked = {e: body for e in entries if mark_of(body := self.catalogue.details(e))}
        stamps = set(map(stamp_of, marked.values())) or self.catalogue.stamps_of_links(self._links)
        for stamp in itertools.filterfalse(self.catalogue.cloud_id().may_adopt, stamps):
            owner = f"the cloud {stamp}" if stamp else "the cloud that this one is a copy of"
            raise ForeignNetwork(f"{self.server.url} serves it for {owner}")
        for entry, body in marked.items():
            if subnet_id := mark_of(body).get("subnet"):
                self._held[subnet_id] = _Held(entry, body, Hosts(self.server, entry.id))
                self._held[subnet_id].hosts.read()
        self._epoch = epoch

    def end_pass(self) -> None:
        for held in self._held.values():
            held.hosts.leases = None

    def cidr_of(self, subnet_id: str) -> str:
        return self._held[subnet_id].entry.cidr

    def subnet_removals(self, wanted: Mapping[str, KeaSubnet], tables: Tables) -> Iterator[Change]:
        """A subnet that is not wanted stays as it is if it has a table."""
        for subnet_id, held in list(self._held.items()):
            is_wanted = subnet_id in wanted and wanted[subnet_id].cidr == held.entry.cidr
            if not (is_wanted or (subnet_id in tables and subnet_id not in wanted)):
                make = functools.partial(self._delete_subnet, subnet_id)
                yield Change(f"subnet {held.entry.cidr} is left over", make)

    def changes(self, subnets: Mapping[str, KeaSubnet], tables: Tables) -> Iterator[Change]:
        """Stale entries go first. A caller that makes each change sees the next depend on it."""
        subnets = {key: s for key, s in subnets.items() if s.version == self.server.version}
        yield from self.subnet_removals(subnets, tables)
        for subnet_id, held in list(self._held.items()):
            if subnet_id in subnets or subnet_id in tables:
                yield from held.hosts.removals(tables.get(subnet_id, {}))
        subnets = self._classes.named_in(subnets, tables)
        yield from self._classes.additions(subnets)
        self.obstacles = {key: why for key, why in self.obstacles.items() if key in subnets}
        for subnet_id, subnet in subnets.items():
            is_new = subnet_id not in self._held
            yield from self._subnet_changes(subnet_id, subnet)
            if hosts := self.hosts(subnet_id):
                if is_new:  # Its leases have outlived it, and a MAC with two gets no offer.
                    yield from hosts.removals(tables.get(subnet_id, {}))
                yield from hosts.additions(tables.get(subnet_id, {}))
        staying = (held.body for key, held in self._held.items() if key not in subnets)
        yield from self._classes.removals(staying)
        in_use = {subnet.link for subnet in subnets.values()}
        in_use |= {self._held[key].entry.link for key in (self._held.keys() & tables) - {*subnets}}
        for link in sorted(self._links - in_use):
            make = functools.partial(self._delete_link, link)
            yield Change(f"shared network {link} is left over", make)

    def _subnet_changes(self, subnet_id: str, subnet: KeaSubnet) -> Iterator[Change]:
        if (held := self._held.get(subnet_id)) is None:
            if subnet_id not in self.obstacles:
                add = functools.partial(self._add_subnet, subnet_id, subnet)
                yield Change(f"subnet {subnet.cidr} is missing", add)
            return
        if not subnet.is_held_as(held.body):
            make = functools.partial(self._update_subnet, held, subnet)
            yield Change(f"subnet {subnet.cidr} differs", make)
        if held.entry.link != subnet.link:
            make = functools.partial(self._move_subnet, held, subnet.link)
            yield Change(f"subnet {subnet.cidr} is in the wrong shared network", make)

    def _add_subnet(self, subnet_id: str, subnet: KeaSubnet) -> bool:
        try:
            number = self.catalogue.add(self._network_id, subnet_id, subnet)
        except Overlap as overlap:
            if overlap.entry.network_id == self._network_id:  # Our listing was too old to show it.
                raise CommandRefused(self.server.url, "a subnet", "it has it already") from None
            self.obstacles[subnet_id] = overlap.entry
            return False
        except CommandRefused as error:
            if not self.is_fresh:
                raise
            self.obstacles[subnet_id] = error.reason
            return False
        self._links.add(subnet.link)
        entry = Entry(number, subnet.cidr, subnet.link, self._network_id)
        self._held[subnet_id] = _Held(entry, self._body(subnet, number), Hosts(self.server, number))
        self._held[subnet_id].hosts.read_leases()
        return True

    def _update_subnet(self, held: _Held, subnet: KeaSubnet) -> None:
        self.server.write("subnet{}-update", subnet.as_json(self.server.version, held.entry.id))
        held.body = self._body(subnet, held.entry.id)

    def _move_subnet(self, held: _Held, link: str) -> None:
        """As when a network becomes a routed one. The reservations stay."""
        self._links.add(link)
        self.catalogue.move(self._network_id, held.entry, link)
        held.entry = held.entry._replace(link=link)

    def _delete_subnet(self, subnet_id: str) -> None:
        """Kea would keep its leases, which would block the addresses in a later subnet."""
        hosts = self._held[subnet_id].hosts
        hosts.read_leases()
        for address in list(hosts.leases or ()):
            hosts.delete_lease(address)
        self.catalogue.delete("subnet{}-del", {"id": hosts.subnet_id})
        del self._held[subnet_id]

    def _delete_link(self, link: str) -> None:
        self.catalogue.delete("network{}-del", {"name": link, "subnets-action": "keep"})
        self._links.discard(link)

    def _body(self, subnet: KeaSubnet, number: int) -> Json:
        [[body]] = subnet.as_json(self.server.version, number).values()
        return body  # type: ignore[no-any-return]
