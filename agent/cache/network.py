"""One cached network, merged from reads and events that overtake each other.

Time here is a counter. Neutron sends an event after its commit, so a read that began after an event
already shows it. Only an event that arrived after the read began can be newer than the read.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from ...backend.optional import Metadata, call
from ...model.port_index import PortIndex
from ...model.resources import Cause, Network, Port, Subnet, is_guests
from ...model.rules.prefixes import overlap
from ...model.sharded_map import ShardedMap, differing, without
from ...model.sides import NetworkOwner, Side
from ...model.snapshot import KnownPorts, Snapshot
from .state import NetworkState
from .tombstones import Tombstones
from .unannounced import Unannounced


@dataclass
class CachedNetwork:
    state: NetworkState
    #: None until a read has found the network.
    network: Network | None = None
    subnets: dict[str, Subnet] = field(default_factory=dict)
    ports: ShardedMap[str, Port] = field(default_factory=ShardedMap)
    #: What the last read has found, without the events since, if it was through our plugin.
    last_read: KnownPorts | None = None
    #: The ports that were blocked at that read.
    blocked: Collection[str] = ()
    #: The next pass adds these to its state's `to_report`.
    to_report: set[str] = field(default_factory=set)
    #: That of the last snapshot.
    index: PortIndex = field(default_factory=PortIndex)
    #: A copy of `ports` for snapshots, made when the first of them is taken after a change.
    frozen_ports: Mapping[str, Port] | None = None
    #: Whether Neutron has scheduled the network to us, and when we learnt that.
    scheduled: bool = False
    scheduled_at: int = 0
    #: Whether a listing has said so. A cast implies it too, but may have waited in the broker.
    schedule_confirmed: bool = False
    #: Whether the next pass must read IPAM and the back end, and not rely on what it remembers.
    audit_due: bool = False
    #: Whether an event has changed the network since the last pass, or it has had no pass yet.
    changed_by_event: bool = True
    #: Whether it comes from a listing, and no pass has compared it with IPAM and the back end.
    may_lack_ports: bool = False
    #: What may be deleted at the next audit, though no event has announced it.
    permitted: Unannounced = field(default_factory=Unannounced)
    #: Whether it is surely ours and Neutron lacks it, so that its identities must go.
    is_abandoned: bool = False
    #: Whether it is marked as deleted, though no event has announced that.
    is_orphan: bool = False
    read_began: int = 0
    invalidated_at: int = 0
    #: When each port's last event arrived, for the events since the last read.
    heard_at: dict[str, int] = field(default_factory=dict)

    @property
    def stale(self) -> bool:
        return self.invalidated_at > self.read_began

    @property
    def needs_read(self) -> bool:
        return self.network is None or self.stale

    @property
    def may_have_lsn(self) -> bool:
        return self.network is not None and self.network.placement.side is not Side.LEGACY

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

    def begin_pass(self) -> None:
        """Hand a due audit to this pass alone. What it writes after an event is no repair."""
        if self.audit_due:
            self.state.ipam_subnets = None
            self.state.invalidate_lsn()
            self.state.unannounced = self.state.unannounced.for_an_audit(self.permitted)
            self.permitted = Unannounced()
            self.state.is_being_audited = True
        self.state.auditing = (self.state.auditing or self.audit_due) and not self.changed_by_event
        self.audit_due = self.changed_by_event = False
        self.state.to_report |= self.to_report
        self.to_report = set()

    def set_scheduled(self, scheduled: bool, as_of: int) -> None:
        if as_of >= self.scheduled_at:
            if self.scheduled and not scheduled:  # It may be back before the next pass.
                call(self.state.lsn, Metadata.invalidate_identities)
            self.scheduled, self.scheduled_at = scheduled, as_of
            self.schedule_confirmed &= scheduled
            self._invalidate_if_plugin_disagrees(as_of)

    def put_port(self, port: Port, now: int) -> bool:
        """Returns whether anything changed."""
        known = self.ports.get(port.id)
        if known and _is_older(port, known):
            return self._announce(known, port.cause)
        self.heard_at[port.id] = now
        if known and known == port:
            return self._announce(known, port.cause)
        self.ports[port.id], self.frozen_ports = port, None
        # Revisions miss some changes, so of two versions with one number either may be the later.
        ambiguous = known and port.revision is not None and port.revision == known.revision
        if ambiguous or any(fixed.subnet_id not in self.subnets for fixed in port.fixed_ips):
            self.invalidated_at = now
        return True

    def drop_port(self, port_id: str, now: int) -> None:
        port = self.ports.pop(port_id)
        self.heard_at.pop(port_id, None)
        self.frozen_ports = None
        # Unplugging one IPv6 subnet is cast as the deletion of a router port that lives on.
        if port.is_router_interface:
            self.invalidated_at = now

    def release_guests_of(self, subnet_id: str) -> None:
        """Neutron deletes no subnet that has guests, so the events of these were lost."""
        if (subnet := self.subnets.get(subnet_id)) is None:
            return
        ports = (port for port in self.ports.values() if is_guests(port.device_owner))
        addresses = {address for port in ports for address in port.addresses_on(subnet_id)}
        addresses |= {a for a in self.state.unannounced.kept.copy() if overlap(a, subnet.cidr)}
        self.permitted.released |= addresses
        self.audit_due |= bool(addresses)

    def merge(self, read: Snapshot, began: int, now: int, tombstones: Tombstones) -> set[str]:
        """Returns the ports that the read shows to be gone."""
        if began < self.read_began:
            return set()
        found = self._take_in(read)
        ports = without(found, (key for key in found if tombstones.overrule(key, began)))
        self.heard_at = {key: at for key, at in self.heard_at.items() if at > began}
        for heard in (self.ports[port_id] for port_id in self.heard_at):
            if heard.id not in ports or not _is_older(heard, ports[heard.id]):
                ports[heard.id] = heard
        vanished = {key for key in differing(self.ports, ports) if key not in ports}
        has_come_back = self.network is None and self.read_began > 0  # We forgot its ports.
        if (vanished or has_come_back) and read.may_lack_ports:  # Only its own read can tell.
            ports.update({port_id: self.ports[port_id] for port_id in vanished})
            vanished, self.invalidated_at = set(), now
        self.may_lack_ports = read.may_lack_ports and (self.may_lack_ports or not self.network)
        self.network, self.subnets, self.ports = read.network, dict(read.subnets), ports
        self.read_began, self.frozen_ports = began, None
        self.is_abandoned = self.is_orphan = False
        if any(tombstones.overrule(key, began) for key in (read.network.id, *read.subnets)):
            self.invalidated_at = now
        if read.network.placement.owner:
            self.set_scheduled(read.network.placement.owner is NetworkOwner.OURS, began)
            self._invalidate_if_plugin_disagrees(now)
        return vanished

    def _announce(self, known: Port, cause: Cause | None) -> bool:
        """A read was faster than the port's event. Its report must not wait in the backlog."""
        if known.cause or not cause or known.is_unblocked or self.state.has_reported(known):
            return False
        self.ports[known.id], self.frozen_ports = replace(known, cause=cause), None
        self.to_report.add(known.id)
        return True

    def _take_in(self, read: Snapshot) -> Mapping[str, Port]:
        """An equal port stays the same object, which makes every later comparison cheap."""
        if not (self.last_read and read.ports is self.last_read.ports):
            self.blocked = [p.id for p in read.ports.values() if read.digest and not p.is_unblocked]
        self.to_report.update(self.blocked)
        ports = without(self.ports, [key for key in self.ports if key not in read.ports])
        for key, port in read.ports.items():
            if (known := ports.get(key)) is None:
                ports[key] = port
            elif known is not port and known != port:
                cause = None if self.state.has_reported(known) else known.cause
                ports[key] = replace(port, cause=cause) if cause else port
        self.last_read = KnownPorts(read.digest, ports) if read.digest else None
        return ports

    def _invalidate_if_plugin_disagrees(self, now: int) -> None:
        owner = self.network and self.network.placement.owner
        if owner and self.scheduled != (owner is NetworkOwner.OURS):
            self.invalidated_at = max(self.invalidated_at, now)


def _is_older(port: Port, other: Port) -> bool:
    if port.revision is None or other.revision is None:
        return bool(other.defect)  # Only a read may give a malformed port an identity again.
    return port.revision < other.revision
