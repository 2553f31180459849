"""Logical switches, and the switch ports that LSN ports are patched to."""

import logging

from ...model.resources import Network
from ..client import Json, NsxClient, path
from ..errors import MalformedReply, NsxNotFound, SwitchMissing
from ..settings import Placement
from ..wire import replies, tags
from .creation import Creator
from .stamps import Stamps

LOG = logging.getLogger(__name__)

#: Stands in for the Neutron port of an LSN port that serves only metadata.
_METADATA_PORT_ID = "metadata:id"


class Switches:
    def __init__(
        self, client: NsxClient, creator: Creator, placement: Placement, stamps: Stamps
    ) -> None:
        self._stamps = stamps
        self._client = client
        self._creator = creator
        self._placement = placement
        self._warned_of: set[str] = set()

    def stamp(self, network_id: str) -> None:
        if switch := self._find_switch(network_id):
            self._stamps.stamp_with_ports("lswitch", switch)

    def ensure_port(self, network: Network, neutron_port_id: str | None) -> str:
        """Find or create the switch port of a Neutron port, preferring the L2 plugin's."""
        neutron_port_id = neutron_port_id or _METADATA_PORT_ID
        ports = path("lswitch", self._ensure_switch(network), "lport")
        values = {tags.NEUTRON_PORT: neutron_port_id, tags.PROJECT: network.project_id}
        body = {
            "display_name": "lsn",
            "admin_status_enabled": True,
            "tags": self._stamps.tags_for(values | {tags.DEVICE: "lsn"}),
        }

        def find() -> Json | None:
            tagged = self._client.find_tagged(ports, tags.NEUTRON_PORT, neutron_port_id)
            return next(iter(tagged), None)

        return str(self._creator.find_or_create(find, ports, body)["uuid"])

    def delete_our_ports(self, network_id: str) -> None:
        if switch := self._find_switch(network_id):
            self._delete_our_ports(switch["uuid"])

    def delete_all_ours(self, network_id: str) -> None:
        """Delete our switch ports, and the switch if we made it and no other ports remain."""
        if switch := self._find_switch(network_id):
            others = self._delete_our_ports(switch["uuid"])
            if self._stamps.is_ours(switch) and not others:
                self._client.delete(path("lswitch", switch["uuid"]))
                self._warned_of.discard(switch["uuid"])
            elif self._stamps.is_ours(switch) and switch["uuid"] not in self._warned_of:
                LOG.warning("Leaving switch %s in NSX: others have ports on it", switch["uuid"])
                self._warned_of.add(switch["uuid"])

    def _delete_our_ports(self, switch_id: str) -> list[Json]:
        """Delete our ports on the switch, and return the ports that remain."""
        ports = self._client.find(path("lswitch", switch_id, "lport"))
        for port in filter(self._stamps.is_ours, ports):
            self._client.delete(path("lswitch", switch_id, "lport", port["uuid"]))
        return [port for port in ports if not self._stamps.is_ours(port)]

    def _ensure_switch(self, network: Network) -> str:
        zone = self._placement.transport_zone_id
        if zone is None:
            switch = self._find_switch(network.id)
            if switch is None:
                raise SwitchMissing(
                    "NSX has no logical switch for it, and default_tz_uuid is unset"
                )
            return str(switch["uuid"])
        values = {tags.SWITCH_NETWORK: network.id, tags.PROJECT: network.project_id}
        body = {
            "display_name": network.id,
            "transport_zones": [
                {"zone_uuid": zone, "transport_type": self._placement.transport_type}
            ],
            "tags": self._stamps.tags_for(values),
        }
        switch = self._creator.find_or_create(
            lambda: self._find_switch(network.id), path("lswitch"), body
        )
        # If another agent has made one at the same moment, both use the first.
        return str((self._find_switch(network.id) or switch)["uuid"])

    def _find_switch(self, network_id: str) -> Json | None:
        if tagged := self._client.find_tagged(path("lswitch"), tags.SWITCH_NETWORK, network_id):
            return tagged[0]
        try:  # Old plugins gave the network the id of its switch, and no tag.
            switch = self._client.get(path("lswitch", network_id))
        except NsxNotFound:
            return None
        if not replies.is_resource(switch):
            raise MalformedReply(f"NSX shows switch {network_id} without an id or readable tags")
        return switch
