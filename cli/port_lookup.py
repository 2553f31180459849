"""Finding the port that an operator means by an id, a name, an IP address or a MAC."""

import contextlib
from collections.abc import Iterator
from typing import Any

import netaddr

from ..model.messages.fields import canonical_id
from .neutron_api import ApiError, Rest

Json = dict[str, Any]

_FLOATING_IP = "network:floatingip"


class SeveralPorts(ApiError):
    def __init__(self, wanted: str, ports: list[Json]) -> None:
        super().__init__(f"{len(ports)} ports fit {wanted!r}; give the id of one:", 409)
        self.lines = sorted(map(_described, ports))


def find_port(api: Rest, wanted: str) -> Json:
    """A floating IP stands for the port that it leads to."""
    found = {
        port["id"]: port
        for query in _queries(wanted)
        for port in (_behind(api, each) for each in api.listing("ports", **query))
    }
    port_id = canonical_id(wanted.strip())
    if port_id in found:  # A tenant may name a port after another.
        found = {port_id: found[port_id]}
    if not found:
        raise ApiError(f"no port has the id, name, IP address or MAC {wanted!r}", 404)
    if len(found) > 1:
        raise SeveralPorts(wanted, list(found.values()))
    [port] = found.values()
    if port["device_owner"] == _FLOATING_IP:
        raise ApiError(f"{wanted!r} is a floating IP that leads to no port", 404)
    return port


def _queries(wanted: str) -> Iterator[dict[str, str]]:
    """Pasted text may have spaces around it. An empty filter would match every port."""
    if not (text := wanted.strip()):
        return
    yield from ({"id": canonical_id(text)}, {"name": wanted})
    with contextlib.suppress(netaddr.AddrFormatError, ValueError):
        yield {"fixed_ips": f"ip_address={netaddr.IPAddress(text)}"}
    if netaddr.valid_mac(text):
        yield {"mac_address": str(netaddr.EUI(text, dialect=netaddr.mac_unix_expanded))}


def _behind(api: Rest, port: Json) -> Json:
    if port["device_owner"] == _FLOATING_IP:
        for floating_ip in api.listing("floatingips", id=port["device_id"]):
            if floating_ip["port_id"]:
                return dict(api.get(f"/ports/{floating_ip['port_id']}")["port"])
    return port


def _described(port: Json) -> str:
    addresses = [fixed["ip_address"] for fixed in port["fixed_ips"]]
    parts = [port["id"], port["name"], port["mac_address"], *addresses]
    return f"{'  '.join(filter(None, parts))}  on network {port['network_id']}"
