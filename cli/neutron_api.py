"""A client of Neutron's REST API, configured by the OS_* variables or clouds.yaml."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import keystoneauth1.exceptions
import openstack

from ..conf.lsn_options import LONGEST_ROLLBACK_TIMEOUT
from ..model.fields import Fields
from ..model.parsing import parse_floating_ip
from ..model.resources import FloatingIp

_UNREACHABLE = "cannot reach Neutron; check OS_* or --os-cloud: "
_TIMEOUT_SECONDS = 300
#: A failing migration or rollback first waits for an agent, and then has to be undone.
_MOVE_TIMEOUT_SECONDS = _TIMEOUT_SECONDS + LONGEST_ROLLBACK_TIMEOUT


class ApiError(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class NetworkRef:
    id: str
    name: str
    external: bool


@contextlib.contextmanager
def _as_api_error(lead: str = "") -> Iterator[None]:
    try:
        yield
    except (openstack.exceptions.SDKException, keystoneauth1.exceptions.ClientException) as error:
        raise ApiError(f"{lead}{error}") from None


def list_floating_ips(cloud: str | None, network_id: str) -> list[FloatingIp]:
    """Those that the account may see. Unlike `NeutronApi`, this needs no plugin in the server."""
    with _as_api_error(_UNREACHABLE):
        api = openstack.connect(cloud=cloud, api_timeout=_TIMEOUT_SECONDS).network
        found = api.ips(floating_network_id=network_id)
        return [parse_floating_ip(Fields(each.to_dict(), "floatingip")) for each in found]


class NeutronApi:
    def __init__(self, cloud: str | None) -> None:
        with _as_api_error(_UNREACHABLE):
            self._network = openstack.connect(cloud=cloud).network
        if "lsn" not in {e["alias"] for e in self._send("GET", "/extensions")["extensions"]}:
            raise ApiError("neutron-server lacks the lsn extension: add lsn to its service_plugins")

    def networks(self, **filters: str) -> list[NetworkRef]:
        found = self._network.networks(**filters)
        refs = (NetworkRef(net.id, net.name or "", bool(net.is_router_external)) for net in found)
        return sorted(refs, key=lambda ref: (ref.name, ref.id))

    def find(self, id_or_name: str) -> NetworkRef:
        # An empty filter would match every network.
        found = id_or_name and (self.networks(id=id_or_name) or self.networks(name=id_or_name))
        if not found:
            raise ApiError(f"no network has the id or name {id_or_name!r}", 404)
        if len(found) > 1:
            ids = ", ".join(ref.id for ref in found)
            raise ApiError(f"several networks are named {id_or_name!r}: {ids}", 409)
        return found[0]

    def report(self, network: NetworkRef) -> dict[str, Any]:
        return dict(self._send("GET", f"/lsns/{network.id}")["lsn"]["report"])

    def migrate(self, network: NetworkRef, force: bool) -> dict[str, Any]:
        body = {"lsn": {"network": network.id, "force": force}}
        return dict(self._send("POST", "/lsns", body)["lsn"]["report"])

    def roll_back(self, network: NetworkRef) -> dict[str, Any]:
        self._send("DELETE", f"/lsns/{network.id}")
        return self.report(network)

    def _send(self, method: str, path: str, body: object = None) -> Any:
        timeout = _TIMEOUT_SECONDS if method == "GET" else _MOVE_TIMEOUT_SECONDS
        with _as_api_error():
            reply = self._network.request(
                path, method, json=body, timeout=timeout, connect_retries=0
            )
        if reply.ok:
            return reply.json() if reply.content else None
        try:
            message = reply.json()["NeutronError"]["message"]
        except (ValueError, KeyError, TypeError):
            message = f"Neutron answers {method} {path} with status {reply.status_code}"
        raise ApiError(message, reply.status_code)
