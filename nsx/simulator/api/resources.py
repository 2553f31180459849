"""Logical switches, Logical Services Nodes, and the ports of both."""

from collections.abc import Container

from .. import checks
from ..behaviour import Behaviour
from ..checks import Json, Refusal
from ..state import Lsn, LsnPort, Resource, State, Switch
from .collection import Collection
from .options import Dialect
from .routing import Request, Router, look_up

_TRANSPORT = checks.one_of("stt", "gre", "vxlan", "bridge", "ipsec_gre", "ipsec_stt")
_ZONE = checks.shape({"zone_uuid": checks.uuid, "transport_type": _TRANSPORT})
_SWITCH = checks.shape(
    {"display_name": checks.label, "transport_zones": checks.list_of(_ZONE), "tags": checks.tags}
)
_SWITCH_PORT = checks.shape(
    {"display_name": checks.label, "admin_status_enabled": checks.boolean, "tags": checks.tags}
)
_LSN_PORT = checks.shape(
    {
        "type": checks.one_of("LogicalServicesNodePortConfig"),
        "mac_address": checks.mac,
        "ip_address": checks.cidr,
        "tags": checks.tags,
    }
)


def add_switches(router: Router, state: State, behaviour: Behaviour) -> None:
    def unplug_from(switch_port_ids: Container[str]) -> None:
        for port in state.lsn_ports():
            if port.peer_id in switch_port_ids:
                port.switch_id = port.peer_id = None

    Collection(
        behaviour,
        members=lambda: state.switches,
        make=lambda body: Switch(_SWITCH(body)),
        on_delete=lambda switch: unplug_from(switch.ports),
    ).add_to(router, "lswitch")
    Collection(
        behaviour,
        members=lambda switch_id: look_up(state.switches, switch_id).ports,
        make=lambda body: Resource(_SWITCH_PORT(body)),
        on_delete=lambda port: unplug_from({port.id}),
    ).add_to(router, "lswitch/*/lport")


def add_lsns(
    router: Router, state: State, behaviour: Behaviour, dialect: Dialect, cluster_id: str
) -> None:
    def show_cluster(request: Request, wanted_id: str) -> Json:
        if wanted_id != cluster_id:
            raise Refusal(404, f"no cluster {wanted_id}")
        return {"uuid": cluster_id}

    router.add(f"{dialect.cluster_path}/*", GET=show_cluster)
    new_lsn = checks.shape({dialect.cluster_field: checks.one_of(cluster_id), "tags": checks.tags})
    Collection(
        behaviour,
        members=lambda: state.lsns,
        make=lambda body: Lsn(new_lsn(body)),
    ).add_to(router, "lservices-node")
    Collection(
        behaviour,
        members=lambda lsn_id: look_up(state.lsns, lsn_id).ports,
        make=lambda body: LsnPort(_LSN_PORT(body)),
    ).add_to(router, "lservices-node/*/lport")
