"""Reading networks through our plugin. `network_pages` describes its replies."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ..model.fields import Fields, MalformedPayload, as_text
from ..model.parsing import parse_ports
from ..model.snapshot import KnownPorts

_NETWORKS_A_CALL = 500


class Contents(NamedTuple):
    #: The network and its subnets, as in a reply to `get_network_info`.
    info: Fields
    #: None if they are in `info`.
    ports: KnownPorts | None


def read_contents(
    call: Callable[..., Any], host: str, known: Mapping[str, KnownPorts | None]
) -> Iterator[tuple[str, Contents | None]]:
    """Each of these networks, or None if it is gone. Only one page is in memory at a time."""
    due = dict(known)
    while due:
        asked = dict(itertools.islice(due.items(), _NETWORKS_A_CALL))
        digests = {key: ports and ports.digest for key, ports in asked.items()}
        page = Fields(call("read_networks", host=host, digests=digests), "read_networks")
        if not (answered := [key for key in page.unchecked() if key in asked]):
            raise MalformedPayload("read_networks", "names none of the networks")
        for network_id in answered:
            ports = due.pop(network_id)
            if not page.has(network_id):
                yield network_id, None
                continue
            info = page.child(network_id)
            if ports is None or info.has("ports"):
                ports = _all_ports(call, network_id, info)
            yield network_id, Contents(info, ports)


def _all_ports(call: Callable[..., Any], network_id: str, part: Fields) -> KnownPorts:
    ports = parse_ports(part, network_id)
    while marker := part.optional("marker", as_text):
        place = {"marker": marker, "digest": part.required("digest", as_text)}
        part = Fields(call("read_more_ports", network_id=network_id, **place), "read_more_ports")
        ports |= parse_ports(part, network_id)
    return KnownPorts(part.required("digest", as_text), ports)
