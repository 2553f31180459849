"""The life cycle of LSNs and LSN ports. Every method can be called twice."""

import contextlib
from dataclasses import dataclass, replace

from ..model.lsn import LsnPort, PortSpec
from ..model.resources import Network
from .api.creation import Creator
from .api.dialects import Dialect, dialect_for, other_than
from .api.services import LsnServices, lsn_path, port_path
from .api.stamps import Stamps
from .api.switches import Switches
from .client import Json, NsxClient, path
from .errors import ClusterNotFound, NsxNotFound, NsxRefused
from .settings import Placement
from .state import LsnState
from .wire import replies, tags

_LSNS = path("lservices-node")


@dataclass(frozen=True)
class Inventory:
    """The ids of the networks for which NSX holds something of ours, as spelled there."""

    with_lsn: set[str]
    with_switch: set[str]


class LsnManager(LsnServices):
    """Finds everything by asking NSX."""

    def __init__(
        self, client: NsxClient, placement: Placement, stamps: Stamps | None = None
    ) -> None:
        super().__init__(client)
        self.stamps = stamps or Stamps(client, placement.deployment_id)
        #: By collection, the networks that its last listing showed without our stamp.
        self._unsure: dict[str, set[str]] = {}
        self._placement = placement
        self._creator = Creator(client)
        self._switches = Switches(client, self._creator, placement, self.stamps)
        #: By version, so that an upgrade of NSX needs no restart.
        self._dialects: dict[tuple[int, int], Dialect] = {}

    @property
    def dialect(self) -> Dialect:
        return self._dialects.get(self.client.version) or self._find_dialect()

    @property
    def cluster_id(self) -> str:
        return self._placement.service_cluster_id

    def check(self) -> None:
        """Raises UnsupportedVersion or ClusterNotFound unless LSNs can be made."""
        self._find_dialect()

    def inventory(self) -> Inventory:
        """The networks with objects that carry our deployment's mark."""
        return Inventory(self.networks_with_lsn(), self.networks_with_switch())

    def networks_with_lsn(self) -> set[str]:
        return self._marked(_LSNS, tags.NETWORK)

    def networks_with_switch(self) -> set[str]:
        return self._marked(path("lswitch"), tags.SWITCH_NETWORK)

    def unstamped_networks(self) -> set[str]:
        """Of those last listed, the ones that may be another cloud's."""
        return set().union(*self._unsure.values())

    def without_tables(self) -> "LsnManager":
        """A manager that neither waits for the database nor writes to it."""
        return LsnManager(self.client, self._placement, self.stamps)

    def stamp(self, network_id: str) -> None:
        """Put the cloud's id on all that we hold for a network which Neutron confirms."""
        self._switches.stamp(network_id)
        for lsn in filter(self.stamps.is_due, self._tagged_lsns(network_id)):
            self.stamps.stamp_with_ports("lservices-node", lsn)

    def lsn_ids(self, network_id: str) -> list[str]:
        """The network's LSNs in NSX. Two agents, or a late request, can have made several."""
        return [lsn["uuid"] for lsn in self._tagged_lsns(network_id) if self.stamps.may_use(lsn)]

    def delete_double(self, lsn_id: str) -> None:
        self.client.delete(lsn_path(lsn_id))

    def find_lsn(self, network_id: str) -> str | None:
        found = self._find_lsn(network_id)
        return found["uuid"] if found else None

    def create_lsn(self, network_id: str) -> str:
        """An LSN that is already tagged with the network is adopted instead."""
        body = {
            self.dialect.cluster_field: self.cluster_id,
            "tags": self.stamps.tags_for({tags.NETWORK: network_id}),
        }
        lsn = self._creator.find_or_create(lambda: self._find_lsn(network_id), _LSNS, body)
        return str(lsn["uuid"])

    def delete_lsn(self, network_id: str) -> bool:
        """Delete the LSN, its ports and our part of its switch. Returns whether it existed."""
        lsn_ids = self.lsn_ids(network_id)
        for lsn_id in lsn_ids:
            self.client.delete(lsn_path(lsn_id))
        self._switches.delete_all_ours(network_id)
        return bool(lsn_ids)

    def list_ports(self, lsn_id: str) -> list[LsnPort]:
        """Raises NsxNotFound if the LSN is gone."""
        ports = lsn_path(lsn_id, "lport")
        listed = replies.matching(self.client.find(ports), ports, lambda port: True)
        return [LsnPort(port["uuid"], lsn_id, replies.port_spec(port)) for port in listed]

    def find_port(
        self, lsn_id: str, *, subnet_id: str | None = None, mac_address: str | None = None
    ) -> LsnPort | None:
        return first_match(self.list_ports(lsn_id), subnet_id, mac_address)

    def create_port(self, lsn_id: str, spec: PortSpec) -> LsnPort:
        ports = lsn_path(lsn_id, "lport")
        values = {tags.MAC: spec.mac_address, tags.SUBNET: spec.subnet_id}
        body = {
            "type": "LogicalServicesNodePortConfig",
            "mac_address": spec.mac_address,
            "ip_address": spec.cidr,
            "tags": self.stamps.tags_for(values),
        }

        def find() -> Json | None:
            listed = self.client.find(ports)  # Not by its tag, which may be spelled otherwise.
            found = replies.matching(listed, ports, lambda port: replies.port_spec(port) == spec)
            return next(iter(found), None)

        return LsnPort(self._creator.find_or_create(find, ports, body)["uuid"], lsn_id, spec)

    def delete_port(self, network_id: str, port: LsnPort) -> None:
        # The LSN port goes last: while it exists, a rerun comes back here.
        self._switches.delete_our_ports(network_id)
        self.client.delete(port_path(port))

    def prepare_plug(self, network: Network, neutron_port_id: str | None) -> None:
        """All of `plug_port` that can be done, and can fail, before the patch itself."""
        self._switches.ensure_port(network, neutron_port_id)

    def plug_port(self, network: Network, port: LsnPort, neutron_port_id: str | None) -> None:
        """Patch the port to the network's switch. Raises SwitchMissing if there is none yet."""
        peer = self._switches.ensure_port(network, neutron_port_id)
        body = {"type": "PatchAttachment", "peer_port_uuid": peer}
        try:
            self.client.put(port_path(port, "attachment"), body)
        except NsxRefused as error:
            if error.status != 409 or not self._must_be_plugged(network.id, port):
                raise

    def read_lsn(self, lsn_id: str) -> LsnState:
        """All that NSX shows of an LSN. Raises NsxNotFound if it is gone."""
        ports = tuple(map(self.read_port, self.list_ports(lsn_id)))
        dhcp_enabled, proxy = self.read_dhcp_enabled(lsn_id), self.read_metadata_proxy(lsn_id)
        return LsnState(lsn_id, dhcp_enabled, proxy, ports)

    def read_network_lsn(self, network_id: str, lsn_id: str) -> LsnState:
        """As `read_lsn`, and with any other LSN that is tagged with the network."""
        tagged = {lsn["uuid"]: lsn for lsn in self._tagged_lsns(network_id)}
        usable = [key for key, lsn in tagged.items() if self.stamps.may_use(lsn)]
        if lsn_id in tagged and lsn_id not in usable:  # Our tables may be a copy of that cloud's.
            raise _foreign(tagged[lsn_id])
        return replace(
            self.read_lsn(lsn_id),
            doubles=tuple(other for other in usable if other != lsn_id),
            lacks_stamp=lsn_id in tagged and self.stamps.is_due(tagged[lsn_id]),
        )

    def _find_dialect(self) -> Dialect:
        """The dialect under whose URL our cluster exists. Some 4.1 controllers speak like 4.2."""
        version, cluster_id = self.client.version, self.cluster_id
        usual = dialect_for(version)
        first = self._dialects.get(version, usual)
        for dialect in (first, other_than(first)):
            with contextlib.suppress(NsxNotFound):
                self.client.get(path(dialect.cluster_collection, cluster_id))
                self._dialects[version] = dialect
                return dialect
        raise ClusterNotFound(f"NSX has no {usual.cluster_collection} {cluster_id}")

    def _must_be_plugged(self, network_id: str, port: LsnPort) -> bool:
        """After a conflict: NSX hides which LSN port is patched in, and only this one can be."""
        return (
            self.read_port(port).plugged is None
            and len(self.client.find(_LSNS, tags.NETWORK, network_id)) == 1
            and self.list_ports(port.lsn_id) == [port]
        )

    def _marked(self, collection: str, scope: str) -> set[str]:
        marked = self.client.find(collection, tags.OWNER, self._placement.deployment_id)
        listed = replies.readable(marked, collection)
        unsure = replies.tagged_ids(filter(self.stamps.is_unsure, listed), scope)
        self._unsure[collection] = unsure
        return replies.tagged_ids(filter(self.stamps.is_stamped, listed), scope) | unsure

    def _tagged_lsns(self, network_id: str) -> list[Json]:
        tagged = self.client.find_tagged(_LSNS, tags.NETWORK, network_id)
        # An LSN that is tagged with two networks belongs to the first.
        return [lsn for lsn in tagged if tags.value(lsn, tags.NETWORK) == network_id]

    def _find_lsn(self, network_id: str) -> Json | None:
        tagged = self._tagged_lsns(network_id)
        usable = next(filter(self.stamps.may_use, tagged), None)
        if tagged and usable is None:
            raise _foreign(tagged[0])
        return usable


def _foreign(lsn: Json) -> NsxRefused:
    owner, cloud = tags.value(lsn, tags.OWNER), tags.value(lsn, tags.CLOUD)
    of_cloud = f" of the cloud {cloud}" if cloud else ""
    return NsxRefused(f"its LSN {lsn['uuid']} belongs to deployment {owner!r}{of_cloud}")


def first_match(
    ports: list[LsnPort], subnet_id: str | None, mac_address: str | None
) -> LsnPort | None:
    for port in ports:
        spec = port.spec
        if subnet_id in (None, spec.subnet_id) and mac_address in (None, spec.mac_address):
            return port
    return None
