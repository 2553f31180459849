"""A client of Neutron's REST API, configured by the OS_* variables or clouds.yaml."""

import contextlib
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import keystoneauth1.exceptions
import openstack

from ..conf.lsn_options import LONGEST_ROLLBACK_TIMEOUT
from ..model.messages.fields import Fields, canonical_id
from ..model.messages.parsing import parse_floating_ip
from ..model.resources import FloatingIp

#: A page must be made before a proxy in front of the API gives up, which is often after 60 s.
_REPORTS_PER_PAGE = 200
_UNREACHABLE = "cannot reach Neutron; check OS_* or --os-cloud: "
_TIMEOUT_SECONDS = 300
#: A failing migration or rollback first waits for an agent, and then has to be undone.
_MOVE_TIMEOUT_SECONDS = _TIMEOUT_SECONDS + LONGEST_ROLLBACK_TIMEOUT


class ApiError(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_an_outage(self) -> bool:
        """Whether Neutron gave no answer, or failed. Otherwise the request was at fault."""
        return self.status is None or self.status >= 500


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


class Rest:
    """Plain requests to Neutron. They raise ApiError."""

    def __init__(self, cloud: str | None, timeout: float = _TIMEOUT_SECONDS) -> None:
        self._timeout = timeout
        with _as_api_error(_UNREACHABLE):
            self._connection = openstack.connect(cloud=cloud, api_timeout=timeout)
            self._network = self._connection.network
        self.extensions = {each["alias"] for each in self.get("/extensions")["extensions"]}

    def get(self, path: str, **query: object) -> Any:
        return self._send("GET", path, query=query)

    def listing(self, collection: str, **query: object) -> Iterator[dict[str, Any]]:
        """Pages by marker, since a page's link may name an address behind a proxy."""
        while True:
            reply = self.get(f"/{collection}", **query)
            yield from reply[collection]
            has_more = any(link["rel"] == "next" for link in reply.get(f"{collection}_links", ()))
            if not (has_more and reply[collection]):
                return
            query["marker"] = reply[collection][-1]["id"]

    def require_access(self) -> None:
        """Raises for credentials that may not read reports. Neutron would only hide things."""
        nothing = uuid.uuid4()
        path = (
            f"/lsns/{nothing}" if "lsn" in self.extensions else f"/networks/{nothing}/dhcp-agents"
        )
        try:
            self.get(path)
        except ApiError as error:
            if error.status != 404:
                raise

    def project_id(self, name: str) -> str | None:
        """None if Keystone has no such project."""
        lead = f"no network has the project id {name!r}, and no name can be looked up: "
        with _as_api_error(lead):
            identity: Any = self._connection.identity
            if not hasattr(identity, "find_project"):
                raise ApiError(f"{lead}these credentials do not lead to Keystone v3", 404)
            project = identity.find_project(name)
        return str(project.id) if project else None

    def _send(self, method: str, path: str, body: object = None, query: object = None) -> Any:
        timeout = self._timeout if method == "GET" else _MOVE_TIMEOUT_SECONDS
        with _as_api_error():
            reply = self._network.request(
                path, method, json=body, params=query, timeout=timeout, connect_retries=0
            )
        if reply.ok:
            return reply.json() if reply.content else None
        try:
            message = reply.json()["NeutronError"]["message"]
        except (ValueError, KeyError, TypeError):
            message = f"Neutron answers {method} {path} with status {reply.status_code}"
        if reply.status_code == 403:
            message = f"{message.rstrip('.')}. By default, that policy admits only administrators."
        raise ApiError(message, reply.status_code)


class NeutronApi(Rest):
    """The networks, and the plugin's routes for them."""

    def __init__(self, cloud: str | None) -> None:
        super().__init__(cloud)
        if "lsn" not in self.extensions:
            raise ApiError("neutron-server lacks the lsn extension: add lsn to its service_plugins")

    def networks(self, **filters: Any) -> list[NetworkRef]:
        with _as_api_error():
            found = list(self._network.networks(**filters))
        refs = (NetworkRef(net.id, net.name or "", bool(net.is_router_external)) for net in found)
        return sorted(refs, key=lambda ref: (ref.name, ref.id))

    def find(self, id_or_name: str) -> NetworkRef:
        """Ids match case-insensitively. Names match as typed, even if they look like ids."""
        folded = canonical_id(id_or_name)
        if folded != id_or_name and (by_id := self.networks(id=folded)):
            return by_id[0]
        # An empty filter would match every network.
        found = id_or_name and (self.networks(id=id_or_name) or self.networks(name=id_or_name))
        if not found:
            self.require_access()
            raise ApiError(f"no network has the id or name {id_or_name!r}", 404)
        if len(found) > 1:
            ids = ", ".join(ref.id for ref in found)
            raise ApiError(f"several networks are named {id_or_name!r}: {ids}", 409)
        return found[0]

    def report(self, network: NetworkRef) -> dict[str, Any]:
        return dict(self._send("GET", f"/lsns/{network.id}")["lsn"]["report"])

    def reports(self, **filters: object) -> Iterator[tuple[NetworkRef, dict[str, Any]]]:
        """Those of all matching networks, a page at a time."""
        external, listed = {ref.id for ref in self.networks(is_router_external=True)}, set()
        try:
            for lsn in self.listing("lsns", limit=_REPORTS_PER_PAGE, **filters):
                listed.add(lsn["id"])
                yield NetworkRef(lsn["id"], lsn["name"] or "", lsn["id"] in external), lsn["report"]
        except ApiError as error:
            if error.status != 404:  # 404: the page's marker has just been deleted.
                raise
            rest = (ref for ref in self.networks(**filters) if ref.id not in listed)
            yield from self._reports_one_by_one(rest)

    def migrate(self, network: NetworkRef, force: bool) -> dict[str, Any]:
        body = {"lsn": {"network": network.id, "force": force}}
        return dict(self._send("POST", "/lsns", body)["lsn"]["report"])

    def roll_back(self, network: NetworkRef) -> dict[str, Any]:
        self._send("DELETE", f"/lsns/{network.id}")
        return self.report(network)

    def _reports_one_by_one(
        self, networks: Iterable[NetworkRef]
    ) -> Iterator[tuple[NetworkRef, dict[str, Any]]]:
        self.require_access()
        for network in networks:
            try:
                yield network, self.report(network)
            except ApiError as error:
                if error.status != 404:  # 404: deleted since it was listed.
                    raise
