"""The core plugin's resources, as the same values that the agent works with."""

from dataclasses import replace
from typing import Any

from neutron.db import segments_db
from neutron_lib import exceptions
from neutron_lib.plugins import directory
from oslo_serialization import jsonutils

from ...model.messages.fields import Fields, canonical_id
from ...model.messages.parsing import parse_network, parse_ports, parse_snapshot, parse_subnet
from ...model.resources import Port, Subnet
from ...model.snapshot import Snapshot
from ..exceptions import LsnNetworkAmbiguous
from . import reads
from .settings import beside_ovn


def network_id(context: Any, id_or_name: str) -> str:
    for key in ("id", "name"):
        found = directory.get_plugin().get_networks(context, {key: [id_or_name]}, ["id"])
        ids = sorted(network["id"] for network in found)
        if len(ids) > 1:
            raise LsnNetworkAmbiguous(name=id_or_name, ids=", ".join(ids))
        if ids:
            return str(ids[0])
    raise exceptions.NetworkNotFound(net_id=id_or_name)


def subnet(body: Any) -> Subnet:
    return parse_subnet(_fields(body, "subnet"))


def port(body: Any) -> Port:
    """As an agent sees it: one that Neutron accepts and we cannot parse has a `defect`."""
    [parsed] = parse_ports(
        _fields({"ports": [body]}, "network"), canonical_id(body["network_id"])
    ).values()
    return parsed


def subnets(context: Any, network_id: str) -> list[Subnet]:
    return list(map(subnet, reads.subnets(context, network_id)))


def hidden_cidrs(context: Any, network_id: str) -> list[str]:
    """The subnets that Neutron omits from its RPC replies, as their network id is in upper case."""
    bodies = reads.subnets(context, network_id)
    return sorted(str(body["cidr"]) for body in bodies if body["network_id"] != network_id)


@reads.remembered
def snapshot(context: Any, network_id: str) -> Snapshot:
    core = directory.get_plugin()
    network = parse_network(_fields(reads.network(context, network_id), "network"))
    network = replace(network, placement=beside_ovn())
    info = {
        "subnets": reads.subnets(context, network_id),
        "ports": core.get_ports(context, {"network_id": [network_id]}),
    }
    if any(subnet.get("segment_id") for subnet in info["subnets"]):
        info["segments"] = segments_db.get_network_segments(context, network_id)
    return parse_snapshot(_fields(info, "network"), network)


def as_json(body: Any) -> Any:
    """Inside the server, addresses and times are objects that only the bus would turn into text."""
    return jsonutils.loads(jsonutils.dumps(body))


def _fields(body: Any, name: str) -> Fields:
    return Fields(as_json(body), name)
