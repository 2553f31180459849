"""The core plugin's resources, as the same values that the agent works with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from neutron.db import segments_db
from neutron_lib import exceptions
from neutron_lib.api import extensions
from neutron_lib.api.definitions import multiprovidernet, provider_net
from neutron_lib.plugins import directory
from oslo_config import cfg
from oslo_serialization import jsonutils

from ...db.neutron.ports import NeutronPorts
from ...model.capabilities import Segment
from ...model.messages.fields import Fields, canonical_id
from ...model.messages.parsing import parse_network, parse_ports, parse_snapshot, parse_subnet
from ...model.resources import Port, Subnet
from ...model.snapshot import KnownPorts, Snapshot
from ..exceptions import LsnNetworkAmbiguous
from .database import ReadingDatabase, RequestDatabase
from .settings import beside_ovn

#: A resource, or a request for one, as Neutron's API spells it.
Body = Mapping[str, Any]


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


def port_reader(context: Any) -> NeutronPorts:
    has_dns = extensions.is_extension_supported(directory.get_plugin(), "dns-integration")
    return NeutronPorts(ReadingDatabase(context), cfg.CONF.dns_domain or "" if has_dns else None)


def snapshot(context: Any, body: Body, subnets: Sequence[Body]) -> Snapshot:
    """Read the ports of a network whose other parts the caller has."""
    network = replace(parse_network(_fields(body, "network")), placement=beside_ovn())
    ports = RequestDatabase(context).run(lambda db: port_reader(context).parsed(db, network.id))
    info = {"subnets": subnets}
    if any(subnet.get("segment_id") for subnet in subnets):
        info["segments"] = segments_db.get_network_segments(context, network.id)
    return parse_snapshot(_fields(info, "network"), network, KnownPorts("", ports))


def segments_of(network: Body) -> list[Segment]:
    listed = network.get(multiprovidernet.SEGMENTS)
    return [
        (segment.get(provider_net.NETWORK_TYPE), segment.get(provider_net.PHYSICAL_NETWORK))
        for segment in (listed if isinstance(listed, list) and listed else [network])
    ]


def physical_networks_of(network: Body) -> tuple[str, ...]:
    return tuple(name for _, name in segments_of(network) if name)


def as_json(body: Any) -> Any:
    """Inside the server, addresses and times are objects that only the bus would turn into text."""
    return jsonutils.loads(jsonutils.dumps(body))


def _fields(body: Any, name: str) -> Fields:
    return Fields(as_json(body), name)
