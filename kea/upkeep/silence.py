"""Keeping the class DROP right on one server, so that it takes no running guest's address."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Iterable

from ...model.guest.option_codes import REFRESH_TIME_6
from ..api.catalogue import Catalogue, Entry, Listing
from ..api.server import CommandRefused
from ..api.transport import Json
from ..encoding.records import MARK, KeaSubnet, mark_of, options_of
from . import drop_tests
from .saving import Saver

_NAME = "DROP"
#: In the class's mark: the test that the operator's file has, if we have replaced it.
_IN_FILE = "in-file"
#: How long a subnet counts before the server lists it.
_EXPECTED_SECONDS = 120


class Silence:
    def __init__(self, catalogue: Catalogue, saver: Saver) -> None:
        self._catalogue = catalogue
        self._server = catalogue.server
        self._saver = saver
        self._lock = threading.Lock()
        self._mended_in: int | None = None
        #: The subnets that are not known to be ours, as read in that epoch of the server.
        self._bodies: tuple[int | None, dict[Entry, Json]] = None, {}
        self._is_stateless: dict[Entry, bool] = {}
        #: The links that the test covers; and a deadline, link and prefix for each coming subnet.
        self._covered: dict[str, set[str]] = {}
        self._expected: list[tuple[float, str, str]] = []
        #: What the operator has to do, as of the last look.
        self.problem: str | None = None

    def ensure(self) -> None:
        """Before a write that would expose guests, such as adding or deleting their subnet."""
        if self._mended_in != self._server.epoch:
            self.mend()

    def expect(self, subnets: Iterable[KeaSubnet], *, may_have_restarted: bool) -> None:
        """Before these are written: a link's second IPv6 subnet changes the test."""
        if self._server.version != 6:
            return
        links = _shared_links((each.link, each.cidr) for each in subnets if each.version == 6)
        covered = {} if may_have_restarted else self._covered
        if any(not cidrs <= covered.get(link, set()) for link, cidrs in links.items()):
            until = time.monotonic() + _EXPECTED_SECONDS
            with self._lock:
                self._expected += [(until, link, cidr) for link in links for cidr in links[link]]
            self.mend()

    def mend(self) -> None:
        with self._lock:
            epoch = self._server.epoch
            (held, test), links = self.look(), dict[str, set[str]]()
            if self._server.version == 6:
                listing = self._catalogue.listing(fresh=False)
                links = self._links(listing)
                test = drop_tests.with_confirms(test, (links[link] for link in sorted(links)))
                test = drop_tests.sparing_the_nameless(test, self._stateless(listing))
            # A class without our mark is the operator's.
            if held.get("test") != test and (not held or MARK in held.get("user-context", {})):
                body = _body(test, {_IN_FILE: _test_in_file(held)})
                try:
                    self._server.write("class-update" if held else "class-add", body)
                except CommandRefused as error:  # Guests are better served without it than not.
                    self.problem = f"{error}. {self.problem or ''}".strip()
            self._mended_in, self._covered = epoch, links

    def look(self) -> tuple[Json, str]:
        """Sets `problem`. Returns the class, empty if there is none, and its right test."""
        server, listing = self._server, self._catalogue.listing(fresh=False)
        [held] = server.read("class-get", {"name": _NAME}).get("client-classes", [{}])
        test = only_ours = drop_tests.ONLY_OURS[server.version]
        if theirs := self._operators_subnets(listing.entries):
            is_plain = not any(map(_names_a_relay, theirs.values()))
            cidrs = (entry.cidr for entry in theirs)
            test = drop_tests.beside(cidrs, server.version, are_chosen_by_prefix=is_plain)
        if held and MARK not in held.get("user-context", {}):
            is_enough = any(each in held.get("test", "") for each in (test, only_ours))
            remedy = f"add this to the test of your class {_NAME}: or ({test})"
        else:
            in_file = _test_in_file(held)
            is_enough = in_file == test or (listing.has_catch_all and not in_file)
            is_enough |= self._saver.writes_own_file and test in held.get("test", "")
            lines = json.dumps(_body(test, {}))[1:-1]
            place = "in place of the old one " if in_file else ""
            remedy = f"put this class {place}into its file: {lines}"
        harm = "can take running guests' addresses away"
        self.problem = None if is_enough else f"{server.url} {harm}; {remedy}"
        return held, test

    def _links(self, listing: Listing) -> dict[str, set[str]]:
        """Those of other clouds count too."""
        self._expected = [each for each in self._expected if each[0] > time.monotonic()]
        held = ((e.link, e.cidr) for e in listing.entries if e.link.startswith(f"{MARK}:"))
        return _shared_links([*held, *((link, cidr) for _, link, cidr in self._expected)])

    def _stateless(self, listing: Listing) -> list[str]:
        """The prefixes of our stateless subnets, and other clouds'. Each is read only once."""
        known, details = self._is_stateless, self._catalogue.details
        self._is_stateless = {
            entry: known[entry]
            if entry in known
            else any(option.code == REFRESH_TIME_6 for option in options_of(details(entry)))
            for entry in listing.entries
            if entry.link.startswith(f"{MARK}:")
        }
        return [entry.cidr for entry, is_stateless in self._is_stateless.items() if is_stateless]

    def _operators_subnets(self, entries: list[Entry]) -> dict[Entry, Json]:
        """Those of another cloud on the same server count as ours, so both want the same test."""
        epoch, known = self._server.epoch, self._bodies[1]
        known = known if self._bodies[0] == epoch else {}
        bodies = {
            entry: known.get(entry) or self._catalogue.details(entry)
            for entry in entries
            if not (entry.network_id or entry.link.startswith(f"{MARK}:"))
        }
        self._bodies = epoch, bodies
        return {entry: body for entry, body in bodies.items() if body and not mark_of(body)}


def _shared_links(subnets: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    """From pairs of a link and a prefix to the prefixes of each link that has several."""
    by_link = defaultdict(set)
    for link, cidr in subnets:
        by_link[link].add(cidr)
    return {link: cidrs for link, cidrs in by_link.items() if len(cidrs) > 1}


def _body(test: str, mark: Json) -> Json:
    return {"client-classes": [{"name": _NAME, "test": test, "user-context": {MARK: mark}}]}


def _test_in_file(held: Json) -> str:
    return str(mark_of(held).get(_IN_FILE, held.get("test", "")))


def _names_a_relay(subnet: Json) -> bool:
    return bool(subnet.get("relay", {}).get("ip-addresses") or subnet.get("interface-id"))
