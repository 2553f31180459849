"""neutron-server's networks, subnets and ports, many at a time, for `rpc.network_pages`."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from neutron.objects import network as network_objects
from neutron_lib.plugins import directory

from ...db.member_subnet_records import MemberSubnetRecords
from ...db.neutron.tables import NeutronTables
from ...model.messages.fields import canonical_id
from ...rpc.network_pages import Json
from ..server import snapshots
from ..server.database import ReadingDatabase

_SEGMENT_FIELDS = ("id", "network_type", "physical_network", "segmentation_id")


class NetworkSource:
    def __init__(self, context: Any, host: str = "") -> None:
        """On a routed network, the subnets of the segments that `host` reaches are local."""
        self._context, self._host, self._core = context, host, directory.get_plugin()
        self._ports = snapshots.port_reader(context)

    def port_counts(self, network_ids: Collection[str]) -> Mapping[str, int]:
        return self._ports.counts(network_ids)

    def ports(self, network_ids: Collection[str]) -> Mapping[str, list[Json]]:
        return self._ports.on_networks(network_ids)

    def ports_by_id(self, port_ids: Collection[str]) -> list[Json]:
        return self._ports.by_id(port_ids)

    def ports_after(self, network_id: str, marker: str, limit: int) -> list[Json]:
        return self._ports.after(network_id, marker, limit)

    def networks(self, network_ids: Collection[str]) -> Mapping[str, Json]:
        networks = NeutronTables(ReadingDatabase(self._context)).network_fields(network_ids)
        subnets = defaultdict(list)
        of_members = MemberSubnetRecords(ReadingDatabase(self._context)).on_networks(network_ids)
        # As in Neutron's own replies, a subnet whose network id is in upper case is left out.
        for subnet in self._core.get_subnets(self._context, {"network_id": list(network_ids)}):
            if subnet["id"] in of_members:
                subnet["is_members"] = True
            subnets[subnet["network_id"]].append(subnet)
        routed = [key for key in networks if any(s.get("segment_id") for s in subnets[key])]
        segments = self._segments(routed)
        for key, network in networks.items():
            ordered = sorted(subnets[key], key=lambda subnet: subnet["id"])
            network["subnets"] = ordered
            if key in segments:
                network |= self._by_segment(ordered, segments[key])
        return networks

    def _segments(self, network_ids: list[str]) -> Mapping[str, list[Any]]:
        by_network = defaultdict(list)
        find = network_objects.NetworkSegment.get_objects
        for segment in find(self._context, network_id=network_ids) if network_ids else ():
            by_network[canonical_id(segment.network_id)].append(segment)
        return by_network

    def _by_segment(self, subnets: list[Json], segments: list[Any]) -> Json:
        reached = {segment.id for segment in segments if self._host in segment.hosts}
        on_segments = [subnet for subnet in subnets if subnet.get("segment_id")]
        return {
            "subnets": [s for s in on_segments if s["segment_id"] in reached],
            "non_local_subnets": [s for s in on_segments if s["segment_id"] not in reached],
            "segments": [{name: s[name] for name in _SEGMENT_FIELDS} for s in segments],
        }
