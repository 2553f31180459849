"""The plugin's replies to `read_networks` and `read_more_ports`. `bulk_calls` asks for them.

A reply holds as many networks as fit one page of ports, and the agent asks again for the rest.
Each network comes with a digest of its ports. If the agent has named that digest, the ports are
left out. The digest is of the very bodies that are sent, so it misses nothing that they would show.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

Json = dict[str, Any]

#: About 2 MB in a message.
PAGE_SIZE = 5000


class Source(Protocol):
    """Neutron's database. Ports are in the order of their ids, and have the fields of the API."""

    def port_counts(self, network_ids: Collection[str]) -> Mapping[str, int]:
        """Networks without ports may be left out."""

    def networks(self, network_ids: Collection[str]) -> Mapping[str, Json]:
        """Those that exist, as `get_network_info` gives them, but without their ports."""

    def ports(self, network_ids: Collection[str]) -> Mapping[str, list[Json]]: ...

    def ports_after(self, network_id: str, marker: str, limit: int) -> list[Json]: ...


@dataclass(frozen=True)
class Pager:
    source: Source
    page_size: int = PAGE_SIZE

    def read_networks(self, digests: Mapping[str, str | None]) -> dict[str, Json | None]:
        """At least the first of these networks. One that is gone is None."""
        counts, room = self.source.port_counts(digests), self.page_size
        page: list[str] = []
        for network_id in digests:
            room -= counts.get(network_id, 0)
            if room < 0 and page:
                break
            page.append(network_id)
        small = {key for key in page if counts.get(key, 0) <= self.page_size}
        ports = self.source.ports(small) if small else {}
        networks = self.source.networks(page)
        reply: dict[str, Json | None] = dict.fromkeys(page)
        for key in networks:
            if key in small:
                part = {"ports": (found := ports.get(key, [])), "digest": _digest("", found)}
            else:
                part = self._first_or_known(key, digests[key])
            if part["digest"] == digests[key] and "marker" not in part:
                del part["ports"]
            reply[key] = networks[key] | part
        return reply

    def read_more_ports(self, network_id: str, marker: str, digest: str) -> Json:
        """The reply has a `marker` if there may be more. Its digest covers all ports so far."""
        ports = self.source.ports_after(network_id, marker, self.page_size)
        more = {"marker": ports[-1]["id"]} if len(ports) >= self.page_size else {}
        return {"ports": ports, "digest": _digest(digest, ports), **more}

    def _first_or_known(self, network_id: str, known: str | None) -> Json:
        """A large network's last page, if that ends in the known digest, and else its first."""
        first = last = self.read_more_ports(network_id, "", "")
        while known and "marker" in last:
            last = self.read_more_ports(network_id, last["marker"], last["digest"])
        return last if last["digest"] == known else first


def _digest(digest: str, ports: Iterable[Json]) -> str:
    """It is chained, so that a later call can go on from it."""
    for port in ports:
        digest = hashlib.sha256(f"{digest}{json.dumps(port)}".encode()).hexdigest()
    return digest or "empty"
