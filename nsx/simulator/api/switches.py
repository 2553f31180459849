"""Logical switches and their ports."""

from .. import checks
from ..behaviour import Behaviour
from ..checks import Json
from ..state import Resource, State, Switch
from .routing import Request, Router, look_up, page, retag, store

_TRANSPORT = checks.one_of("stt", "gre", "vxlan", "bridge", "ipsec_gre", "ipsec_stt")
_ZONE = checks.shape({"zone_uuid": checks.uuid, "transport_type": _TRANSPORT})
_SWITCH = checks.shape(
    {"display_name": checks.label, "transport_zones": checks.list_of(_ZONE), "tags": checks.tags}
)
_PORT = checks.shape(
    {"display_name": checks.label, "admin_status_enabled": checks.boolean, "tags": checks.tags}
)


class SwitchApi:
    def __init__(self, router: Router, state: State, behaviour: Behaviour) -> None:
        self._state = state
        self._behaviour = behaviour
        router.add("lswitch", GET=self._list, POST=self._create)
        router.add("lswitch/*", GET=self._show, PUT=self._retag, DELETE=self._delete)
        router.add("lswitch/*/lport", GET=self._list_ports, POST=self._create_port)
        router.add(
            "lswitch/*/lport/*", GET=self._show_port, PUT=self._retag_port, DELETE=self._delete_port
        )

    def _list(self, request: Request) -> Json:
        return page(self._state.switches, request, self._behaviour.page_length)

    def _create(self, request: Request) -> Json:
        return store(self._state.switches, Switch(_SWITCH(request.body)))

    def _show(self, request: Request, switch_id: str) -> Json:
        return look_up(self._state.switches, switch_id).body

    def _retag(self, request: Request, switch_id: str) -> Json:
        return retag(look_up(self._state.switches, switch_id), request)

    def _delete(self, request: Request, switch_id: str) -> None:
        for port_id in list(self._ports(switch_id)):
            self._delete_port(request, switch_id, port_id)
        del self._state.switches[switch_id]

    def _list_ports(self, request: Request, switch_id: str) -> Json:
        return page(self._ports(switch_id), request, self._behaviour.page_length)

    def _create_port(self, request: Request, switch_id: str) -> Json:
        return store(self._ports(switch_id), Resource(_PORT(request.body)))

    def _show_port(self, request: Request, switch_id: str, port_id: str) -> Json:
        return look_up(self._ports(switch_id), port_id).body

    def _retag_port(self, request: Request, switch_id: str, port_id: str) -> Json:
        return retag(look_up(self._ports(switch_id), port_id), request)

    def _delete_port(self, request: Request, switch_id: str, port_id: str) -> None:
        ports = self._ports(switch_id)
        del ports[look_up(ports, port_id).id]
        for patched in self._state.lsn_ports():
            if patched.peer_id == port_id:
                patched.switch_id = patched.peer_id = None

    def _ports(self, switch_id: str) -> dict[str, Resource]:
        return look_up(self._state.switches, switch_id).ports
