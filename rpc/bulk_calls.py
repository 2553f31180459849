"""The calls by which our plugin does cheaply what a stock server does at length.

Released plugins lack them, and so may one of several servers during an upgrade. After a refusal,
Neutron's own calls are used until a resync finds that `read` works.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..model.fields import Fields, MalformedPayload, as_id, as_text
from ..model.parsing import parse_ports
from ..model.snapshot import KnownPorts
from .errors import NeutronRefused, NeutronUnreachable

_NETWORKS_A_CALL = 500


class Contents(NamedTuple):
    #: The network and its subnets, as in a reply to `get_network_info`.
    info: Fields
    #: None if they are in `info`.
    ports: KnownPorts | None


class BulkCalls:
    def __init__(self, call_plugin: Callable[..., Any], host: str) -> None:
        self._call, self._host = call_plugin, host
        self.are_known = True
        #: This takes a read that has worked: a report must not wait for a plugin that is gone.
        self.may_lift_blocks = False

    def read(self, known: Mapping[str, KnownPorts | None]) -> Iterator[tuple[str, Contents | None]]:
        """Each of these networks, or None if it is gone. It ends early if the plugin is too old.

        Only one page is in memory at a time. `network_pages` describes the replies.
        """
        due = dict(known)
        with self._noting_an_old_plugin():
            while due:
                page, network_ids = self._next_page(due)
                self.are_known = self.may_lift_blocks = True
                for network_id in network_ids:
                    yield network_id, self._contents(page, network_id, due.pop(network_id))

    def network_ids(self) -> set[str] | None:
        """Every network of the cloud. None if the plugin is too old."""
        with self._noting_an_old_plugin():
            reply = Fields({"reply": self._call("get_network_ids")}, "get_network_ids")
            return set(reply.each("reply", as_id))
        return None

    def lift_blocks(self, port_ids: Sequence[str]) -> None:
        """As `dhcp_ready_on_ports`, but without work for unblocked ports, and without sleeping."""
        try:
            with self._noting_an_old_plugin():
                self._call("lift_blocks", port_ids=list(port_ids))
                return
            raise NeutronUnreachable("a neutron-server with an older plugin took the report")
        except NeutronUnreachable:  # The plugin may be gone, and have left its queue behind.
            self.may_lift_blocks = False
            raise

    @contextlib.contextmanager
    def _noting_an_old_plugin(self) -> Iterator[None]:
        try:
            yield
        except NeutronRefused as error:
            if not error.is_unknown_method:
                raise
            self.are_known = self.may_lift_blocks = False

    def _next_page(self, due: Mapping[str, KnownPorts | None]) -> tuple[Fields, list[str]]:
        asked = itertools.islice(due.items(), _NETWORKS_A_CALL)
        digests = {key: ports and ports.digest for key, ports in asked}
        page = Fields(
            self._call("read_networks", host=self._host, digests=digests), "read_networks"
        )
        if not (answered := [key for key in page.unchecked() if key in digests]):
            raise MalformedPayload("read_networks", "names none of the networks")
        return page, answered

    def _contents(self, page: Fields, network_id: str, known: KnownPorts | None) -> Contents | None:
        if not page.has(network_id):
            return None
        part = info = page.child(network_id)
        if known and not info.has("ports"):
            return Contents(info, known)
        ports = parse_ports(part, network_id)
        while marker := part.optional("marker", as_text):
            place = {"marker": marker, "digest": part.required("digest", as_text)}
            part = Fields(self._call("read_more_ports", network_id=network_id, **place), "page")
            ports |= parse_ports(part, network_id)
        return Contents(info, KnownPorts(part.required("digest", as_text), ports))
