"""The agent's picture of one network, merged from reads and events that overtake each other.

Time here is a counter. Events are sent after their commit, so a read that began after an event
already shows it; only what was heard after the read began can be newer than the read.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..model.port_index import PortIndex
from ..model.resources import Network, Port, Snapshot, Subnet
from ..model.sides import Custody


class Tombstones:
    """When the most recent deletions were heard of. Older ones are left to the resync."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._deleted_at: dict[str, int] = {}

    def __contains__(self, resource_id: str) -> bool:
        return resource_id in self._deleted_at

    def __len__(self) -> int:
        return len(self._deleted_at)

    def add(self, resource_id: str, now: int) -> None:
        self._deleted_at.pop(resource_id, None)
        self._deleted_at[resource_id] = now
        if len(self._deleted_at) > self._capacity:
            del self._deleted_at[next(iter(self._deleted_at))]

    def overrule(self, resource_id: str, read_began: int) -> bool:
        """Whether a read that lists the resource is out of date. If not, the resource lives."""
        if self._deleted_at.get(resource_id, 0) > read_began:
            return True
        self._deleted_at.pop(resource_id, None)
        return False


@dataclass
class Picture:
    network: Network | None = None
    subnets: dict[str, Subnet] = field(default_factory=dict)
    ports: dict[str, Port] = field(default_factory=dict)
    #: Of the ports that were last looked at.
    index: PortIndex = field(default_factory=PortIndex)
    #: A copy of `ports` for readers, made when the first of them asks after a change.
    frozen_ports: Mapping[str, Port] | None = None
    #: Whether the network is scheduled to us, and when that was learnt.
    hosted: bool = False
    hosted_at: int = 0
    #: Whether a listing has said so. A cast says so too, but may have waited in the queue.
    listed: bool = False
    #: Whether the next pass must look at IPAM and NSX instead of trusting its memory.
    audit_due: bool = False
    #: Whether an event has changed the picture since the last pass, or there was none yet.
    stirred: bool = True
    #: Whether it stems from a listing, and no pass has yet compared it with IPAM and NSX.
    may_lack_ports: bool = False
    read_began: int = 0
    doubted_at: int = 0
    #: For the ports that events told of since the last read.
    heard_at: dict[str, int] = field(default_factory=dict)

    @property
    def in_doubt(self) -> bool:
        return self.doubted_at > self.read_began

    @property
    def needs_read(self) -> bool:
        return self.network is None or self.in_doubt

    def holds(self, resource_id: str) -> bool:
        return resource_id in self.subnets or resource_id in self.ports

    def snapshot(self) -> Snapshot | None:
        if self.network is None:
            return None
        if self.frozen_ports is None:
            self.frozen_ports = self.ports.copy()
        return Snapshot(
            self.network, self.subnets, self.frozen_ports, self.index, self.may_lack_ports
        )

    def set_hosted(self, hosted: bool, as_of: int) -> None:
        if as_of >= self.hosted_at:
            self.hosted, self.hosted_at = hosted, as_of
            self.listed &= hosted
            self._doubt_contradicted_custody(as_of)

    def put_port(self, port: Port, now: int) -> bool:
        """Returns whether the picture changed."""
        known = self.ports.get(port.id)
        if known and _is_older(port, known):
            return False
        self.heard_at[port.id] = now
        if known == port:
            return False
        self.ports[port.id], self.frozen_ports = port, None
        # Revisions miss some changes, so of two versions with one number either may be the later.
        ambiguous = known and port.revision is not None and port.revision == known.revision
        if ambiguous or any(fixed.subnet_id not in self.subnets for fixed in port.fixed_ips):
            self.doubted_at = now
        return True

    def drop_port(self, port_id: str, now: int) -> bool:
        """Returns whether the picture changed."""
        port = self.ports.pop(port_id, None)
        self.heard_at.pop(port_id, None)
        self.frozen_ports = None
        # Unplugging one IPv6 subnet is cast as the deletion of a router port that lives on.
        if port and port.is_router_interface:
            self.doubted_at = now
        return port is not None

    def merge(self, read: Snapshot, began: int, now: int, tombstones: Tombstones) -> set[str]:
        """Returns the ports that the read shows to be gone."""
        if began < self.read_began:
            return set()
        # An equal port stays the same object, which makes every later comparison cheap.
        ports = {
            port.id: known if (known := self.ports.get(port.id)) and known == port else port
            for port in read.ports.values()
            if not tombstones.overrule(port.id, began)
        }
        self.heard_at = {key: at for key, at in self.heard_at.items() if at > began}
        for heard in (self.ports[port_id] for port_id in self.heard_at):
            if heard.id not in ports or not _is_older(heard, ports[heard.id]):
                ports[heard.id] = heard
        vanished = self.ports.keys() - ports.keys()
        if vanished and read.may_lack_ports:  # Only a read of the network itself can tell.
            ports |= {port_id: self.ports[port_id] for port_id in vanished}
            vanished, self.doubted_at = set(), now
        self.may_lack_ports = read.may_lack_ports and (self.may_lack_ports or not self.network)
        self.network, self.subnets, self.ports = read.network, dict(read.subnets), ports
        self.read_began, self.frozen_ports = began, None
        if any(tombstones.overrule(key, began) for key in (read.network.id, *read.subnets)):
            self.doubted_at = now
        if read.network.custody:
            self.set_hosted(read.network.custody is Custody.OURS, began)
            self._doubt_contradicted_custody(now)
        return vanished

    def _doubt_contradicted_custody(self, now: int) -> None:
        """Where the plugin tells who hosts the network, a cast that differs prompts a read."""
        custody = self.network and self.network.custody
        if custody and self.hosted != (custody is Custody.OURS):
            self.doubted_at = max(self.doubted_at, now)


def _is_older(port: Port, other: Port) -> bool:
    if port.revision is None or other.revision is None:
        return bool(other.defect)  # Only a read may then give it an identity again.
    return port.revision < other.revision
