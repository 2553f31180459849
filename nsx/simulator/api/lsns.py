"""Logical Services Nodes and their ports."""

from .. import checks
from ..behaviour import Behaviour
from ..checks import Json, Refusal
from ..state import Lsn, LsnPort, State
from .options import Dialect
from .routing import Request, Router, look_up, page, retag, store

_PORT = checks.shape(
    {
        "type": checks.one_of("LogicalServicesNodePortConfig"),
        "mac_address": checks.mac,
        "ip_address": checks.cidr,
        "tags": checks.tags,
    }
)


class LsnApi:
    def __init__(
        self, router: Router, state: State, behaviour: Behaviour, dialect: Dialect, cluster_id: str
    ) -> None:
        self._state = state
        self._behaviour = behaviour
        self._dialect = dialect
        self._cluster_id = cluster_id
        router.add(f"{dialect.cluster_path}/*", GET=self._show_cluster)
        router.add("lservices-node", GET=self._list, POST=self._create)
        router.add("lservices-node/*", GET=self._show, PUT=self._retag, DELETE=self._delete)
        router.add("lservices-node/*/lport", GET=self._list_ports, POST=self._create_port)
        router.add(
            "lservices-node/*/lport/*",
            GET=self._show_port,
            PUT=self._retag_port,
            DELETE=self._delete_port,
        )

    def _show_cluster(self, request: Request, cluster_id: str) -> Json:
        if cluster_id != self._cluster_id:
            raise Refusal(404, f"no cluster {cluster_id}")
        return {"uuid": cluster_id}

    def _list(self, request: Request) -> Json:
        return page(self._state.lsns, request, self._behaviour.page_length)

    def _create(self, request: Request) -> Json:
        fields = {self._dialect.cluster_field: checks.one_of(self._cluster_id), "tags": checks.tags}
        return store(self._state.lsns, Lsn(checks.shape(fields)(request.body)))

    def _show(self, request: Request, lsn_id: str) -> Json:
        return look_up(self._state.lsns, lsn_id).body

    def _retag(self, request: Request, lsn_id: str) -> Json:
        return retag(look_up(self._state.lsns, lsn_id), request)

    def _delete(self, request: Request, lsn_id: str) -> None:
        del self._state.lsns[look_up(self._state.lsns, lsn_id).id]

    def _list_ports(self, request: Request, lsn_id: str) -> Json:
        return page(self._ports(lsn_id), request, self._behaviour.page_length)

    def _create_port(self, request: Request, lsn_id: str) -> Json:
        return store(self._ports(lsn_id), LsnPort(_PORT(request.body)))

    def _show_port(self, request: Request, lsn_id: str, port_id: str) -> Json:
        return look_up(self._ports(lsn_id), port_id).body

    def _retag_port(self, request: Request, lsn_id: str, port_id: str) -> Json:
        return retag(look_up(self._ports(lsn_id), port_id), request)

    def _delete_port(self, request: Request, lsn_id: str, port_id: str) -> None:
        ports = self._ports(lsn_id)
        del ports[look_up(ports, port_id).id]

    def _ports(self, lsn_id: str) -> dict[str, LsnPort]:
        return look_up(self._state.lsns, lsn_id).ports
