"""The calls by which our plugin does cheaply what a stock server does at length."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..model.messages.fields import Fields, MalformedPayload, as_id, as_text
from ..model.messages.parsing import parse_port, parse_ports
from ..model.resources import Port
from ..model.snapshot import KnownPorts

_NETWORKS_A_CALL = 500


class Contents(NamedTuple):
    #: The network and its subnets, as in a reply to `get_network_info`.
    info: Fields
    #: None if they are in `info`.
    ports: KnownPorts | None


class BulkCalls:
    def __init__(self, call_plugin: Callable[..., Any], host: str) -> None:
        self._call, self._host = call_plugin, host

    def read(self, known: Mapping[str, KnownPorts | None]) -> Iterator[tuple[str, Contents | None]]:
        """Each of these networks, or None if it is gone.

        Only one page is in memory at a time. `network_pages` describes the replies.
        """
        due = dict(known)
        while due:
            page, network_ids = self._next_page(due)
            for network_id in network_ids:
                yield network_id, self._contents(page, network_id, due.pop(network_id))

    def network_ids(self) -> set[str]:
        reply = Fields({"reply": self._call("get_network_ids")}, "get_network_ids")
        return set(reply.each("reply", as_id))

    def lift_blocks(self, ports: Sequence[Port]) -> list[Port]:
        """Report these versions ready. Returns the ports that wait in another version."""
        reply = self._call("lift_blocks", versions={port.id: port.version for port in ports})
        return list(map(parse_port, Fields({"reply": reply}, "lift_blocks").children("reply")))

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
