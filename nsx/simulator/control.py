"""The paths under /simulator, which no real controller has."""

import dataclasses
import json

from .checks import Json
from .cluster import Cluster, Reply
from .data_plane import bridge_name
from .state import Lsn

PREFIX = "/simulator/"


def handle(cluster: Cluster, method: str, target: str, body: str) -> Reply:
    with cluster.lock:
        match method, target.removeprefix(PREFIX):
            case "GET", "state":
                lsns = [_describe(lsn) for lsn in cluster.state.lsns.values()]
                counts = {"requests": dict(cluster.requests), "writes": cluster.generation}
                return Reply(200, {"lsns": lsns, **counts})
            case "GET", "behaviour":
                return Reply(200, dataclasses.asdict(cluster.behaviour))
            case "PUT", "behaviour":
                try:
                    cluster.behaviour.update(dict(json.loads(body)))
                except (TypeError, ValueError) as error:
                    return Reply(400, str(error))
                return Reply(200, dataclasses.asdict(cluster.behaviour))
            case "POST", "expire-sessions":
                cluster.expire_sessions()
                return Reply(204)
    return Reply(404, "no such path")


def _describe(lsn: Lsn) -> Json:
    return {
        "uuid": lsn.id,
        "network_id": lsn.tag("n_network_id"),
        "dhcp_enabled": lsn.dhcp_enabled,
        "metadata_enabled": lsn.proxy.enabled,
        "ports": [
            {
                "uuid": port.id,
                "cidr": port.body["ip_address"],
                "mac_address": port.body["mac_address"],
                "bridge": port.switch_id and bridge_name(port.switch_id),
                "dhcp_options": dict(port.dhcp_options),
                "dhcp_hosts": list(port.dhcp_hosts.values()),
                "metadata_hosts": list(port.metadata_hosts.values()),
            }
            for port in lsn.ports.values()
        ],
    }
