"""The address records of one subnet.

The record of an allocated address has a request key. The gateway has a record even while no port
holds it, without a key, so that NetBox's users see the address and do not take it.
"""

import contextlib
import datetime
import uuid
from collections.abc import Sequence

import netaddr

from ...model.fields import canonical_id
from ..address_requests import Allocation, Owner
from ..subnet_requests import SpecificSubnetRequest
from . import marks
from .client import Kind, Record
from .marks import Cloud
from .transport import Rejected

_FIELDS = "address,vrf,created,last_updated"
_OWNER_FIELDS = {
    "port_id": marks.PORT,
    "project_id": marks.PROJECT,
    "device_id": marks.DEVICE,
    "device_owner": marks.KIND,
}
#: Descriptions by `device_owner` prefix. The first match wins.
_DESCRIPTIONS = {
    "compute:": "Instance",
    "baremetal:": "Bare-metal node",
    "network:floatingip_agent": "Router",
    "network:floatingip": "Floating IP",
    "network:dhcp": "DHCP",
    "network:distributed": "Metadata",
    "network:router": "Router",
    "network:ha_router": "Router",
    "Octavia": "Load balancer",
    "": "Port",
}


def address_of(record: Record) -> str:
    return str(netaddr.IPNetwork(record["address"]).ip)


def key_of(record: Record) -> str | None:
    return marks.value_of(record, marks.REQUEST) or None


def allocation_of(record: Record) -> Allocation:
    parts = {part: marks.value_of(record, field) or "" for part, field in _OWNER_FIELDS.items()}
    owner = Owner(**parts | {"port_id": canonical_id(parts["port_id"])})
    # The gateway's record exists before a port takes it, so its creation time is too early.
    since = record["last_updated" if marks.value_of(record, marks.GATEWAY) else "created"]
    return Allocation(address_of(record), owner, datetime.datetime.fromisoformat(since).timestamp())


class Addresses:
    def __init__(self, cloud: Cloud, vrf_id: int | None, details: SpecificSubnetRequest) -> None:
        self._cloud = cloud
        self._vrf_id = vrf_id
        self._details = details

    def find(self, **filters: object) -> list[Record]:
        subnet_id = self._details.subnet_id
        return list(self._cloud.find_own(Kind.ADDRESS, marks.SUBNET, subnet_id, _FIELDS, **filters))

    def at(self, address: str) -> list[Record]:
        return [record for record in self.find(address=address) if address_of(record) == address]

    def made_by(self, bodies: Sequence[Record]) -> list[Record]:
        """The records that an earlier attempt of a request created, in the order of `bodies`."""
        keys = [key_of(body) for body in bodies]
        found = {key_of(record): record for record in self.find(**{f"cf_{marks.REQUEST}": keys})}
        return [found[key] for key in keys if key in found]

    def recorded_by_anyone(self, **filters: object) -> set[str]:
        """The matching addresses in our VRF, whoever recorded them. It may return extra ones."""
        found = self._cloud.client.find(Kind.ADDRESS, "address,vrf", vrf_id=self._vrf_id, **filters)
        return {address_of(record) for record in found if marks.vrf_id_of(record) == self._vrf_id}

    def new(self, owner: Owner, address: str | None = None) -> Record:
        """The body of a record that `owner` holds. Without an address, NetBox fills one in."""
        return self._body(self.held_by(owner, address, uuid.uuid4().hex), address)

    def held_by(self, owner: Owner, address: str | None, key: str | None) -> Record:
        """The changes that give a record to `owner`."""
        is_gateway = address is not None and address == self._details.gateway_ip
        kind = next(t for start, t in _DESCRIPTIONS.items() if owner.device_owner.startswith(start))
        fields = {f: marks.storable(getattr(owner, part)) for part, f in _OWNER_FIELDS.items()}
        return {
            "status": "active",
            "description": f"{kind}, the gateway" if is_gateway else kind,
            "custom_fields": fields | {marks.REQUEST: key, marks.GATEWAY: is_gateway or None},
        }

    def free(self, records: Sequence[Record]) -> None:
        for record in records:
            if address_of(record) == self.marked_gateway:
                self._cloud.client.change(Kind.ADDRESS, record["id"], self._vacant_gateway())
        others = [record for record in records if address_of(record) != self.marked_gateway]
        self._cloud.client.delete(Kind.ADDRESS, others)

    @property
    def marked_gateway(self) -> str | None:
        """The gateway address that gets a record, if any.

        None if the gateway is outside the subnet, or is the only address that a port could get.
        """
        details, gateway = self._details, self._details.gateway_ip
        is_inside = gateway and netaddr.IPAddress(gateway) in details.network
        return gateway if gateway and is_inside and not details.in_pools(gateway) else None

    def add_gateway(self) -> None:
        if gateway := self.marked_gateway:
            with contextlib.suppress(Rejected):  # An existing record of the gateway is enough.
                self._cloud.client.create(
                    Kind.ADDRESS, [self._body(self._vacant_gateway(), gateway)]
                )

    def fit_gateway(self) -> None:
        """Ensure that the current gateway, and no other address, is marked as the gateway."""
        gateway = self.marked_gateway
        marked = [r for r in self.find(**{f"cf_{marks.GATEWAY}": True}) if _is_marked(r)]
        for record in marked:
            if address_of(record) != gateway:
                self._refresh(record)
        if gateway and gateway not in map(address_of, marked):
            if held := self.at(gateway):
                self._refresh(held[0])
            else:
                self.add_gateway()

    def fit_network(self) -> None:
        """Set the network id on every address record to that of the subnet."""
        network_id = self._details.network_id
        for record in self.find():
            if marks.value_of(record, marks.NETWORK) != network_id:
                changes = {"custom_fields": {marks.NETWORK: network_id}}
                self._cloud.client.change(Kind.ADDRESS, record["id"], changes)

    def delete_vacant_gateway(self) -> None:
        self._cloud.client.delete(Kind.ADDRESS, [r for r in self.find() if not key_of(r)])

    def _refresh(self, record: Record) -> None:
        if key := key_of(record):
            changes = self.held_by(allocation_of(record).owner, address_of(record), key)
            self._cloud.client.change(Kind.ADDRESS, record["id"], changes)
        else:
            self._cloud.client.delete(Kind.ADDRESS, [record])

    def _vacant_gateway(self) -> Record:
        owner = Owner(project_id=self._details.project_id)
        vacant = self.held_by(owner, self._details.gateway_ip, key=None)
        return vacant | {"status": "reserved", "description": "Gateway"}

    def _body(self, changes: Record, address: str | None) -> Record:
        details = self._details
        place = {marks.NETWORK: details.network_id, marks.SUBNET: details.subnet_id}
        body = changes | self._cloud.marked(changes["custom_fields"] | place)
        if address is None:
            return body
        return body | {"address": f"{address}/{details.network.prefixlen}", "vrf": self._vrf_id}


def _is_marked(record: Record) -> bool:
    return bool(marks.value_of(record, marks.GATEWAY))
