"""The cached networks, behind one lock under which no I/O happens.

An event or an invalidation also queues its network, so no caller has to.
"""

import itertools
import threading
from collections.abc import Collection, Mapping

from ...backend.contract import Backend
from ...backend.optional import Metadata, call
from ...model.messages import events
from ...model.resources import FloatingIp, Port, Subnet
from ...model.snapshot import KnownPorts, Snapshot
from ..runtime.triggers import Triggers
from .network import CachedNetwork
from .state import HeardFloatingIp, NetworkState, View
from .table import NetworkTable


class NetworkCache:
    def __init__(self, backend: Backend, triggers: Triggers) -> None:
        self._table = NetworkTable(backend)
        self._triggers = triggers
        self._lock = threading.Lock()
        self._ticks = itertools.count(1)
        #: Whether neutron-server has yet said which networks are ours.
        self.has_been_listed = False

    def get(self, network_id: str) -> CachedNetwork | None:
        """For reading single fields, which may change at any time. `view` is consistent."""
        return self._table.networks.get(network_id)

    def all(self) -> dict[str, CachedNetwork]:
        return self._table.networks.copy()

    def scheduled_count(self) -> int:
        return sum(cached.scheduled for cached in self.all().values())

    def port_count(self) -> int:
        return sum(len(cached.ports) for cached in self.all().values())

    def is_stale(self, network_id: str) -> bool:
        cached = self.get(network_id)
        return bool(cached and cached.stale)

    def is_released(self, network_id: str) -> bool:
        return network_id in self._table.released

    def has_released(self) -> bool:
        return bool(self._table.released)

    def has_lsn_agent(self, network_id: str) -> bool:
        cached = self.get(network_id)
        return cached.scheduled if cached else self.is_released(network_id)

    def is_marked_deleted(self, network_id: str) -> bool:
        with self._lock:
            return network_id in self._table.deleted

    def keeps(self, view: View, address: str, port_id: str) -> bool:
        """Whether a pass must leave this guest's entry in IPAM or the back end."""
        state = view.state
        with self._lock:
            if view.snapshot.has_guest(address, port_id):
                return False
            is_announced = self._table.was_announced(state.network_id, address, port_id)
            return not is_announced and state.unannounced.keep(address, port_id)

    def is_current(self, port: Port, subnets: Mapping[str, Subnet]) -> bool:
        """Whether these are the last known versions of the port and of its network's subnets."""
        with self._lock:
            cached = self.get(port.network_id)
            if cached is None or cached.ports.get(port.id) != port:
                return False
            return cached.subnets is subnets or cached.subnets == subnets

    def view(self, network_id: str, *, for_a_pass: bool = False) -> View | None:
        """None if the network has not been read."""
        with self._lock:
            cached = self.get(network_id)
            if cached is None or (snapshot := cached.snapshot()) is None:
                return None
            view = View(
                snapshot,
                cached.state,
                cached.scheduled,
                cached.schedule_confirmed,
                cached.stale,
                cached.read_began < self._table.all_invalidated_at,
            )
            if for_a_pass:
                cached.begin_pass()
        # Outside the lock, since it may take long. An older index only costs the next reader time.
        cached.index = snapshot.index
        return view

    # Events and invalidation

    def apply(self, event: events.Event, scheduled: bool | None = None) -> set[str]:
        """Returns the networks that have changed. `scheduled` is what the event implies, if any."""
        with self._lock:
            named, now = event.network_id or "", next(self._ticks)
            if isinstance(event, events.PortDeleted):
                # Also on a peer's network, which may be ours by the time that a late update comes.
                self._table.deleted.add(event.port_id, now)
                self._table.free(named, event.addresses, now)
            if named in self._table.released:
                if scheduled is None and not isinstance(event, events.NetworkRemoved):
                    return set()
                self._table.mark_stale([named], now)
            changed = self._table.apply(event, now)
            if cached := self.get(named):
                was_scheduled = cached.scheduled
                if scheduled is not None:
                    cached.set_scheduled(scheduled, now)
                if cached.scheduled != was_scheduled or cached.invalidated_at == now:
                    changed.add(named)
            for network_id in changed:
                self._table.networks[network_id].changed_by_event = True
        for network_id in changed:
            self._triggers.withdrawals.add(network_id)
            self._triggers.passes.add(network_id)
        return changed

    def note_floating_ip(self, floating_ip: FloatingIp) -> None:
        with self._lock:
            cached = self.get(floating_ip.network_id)
            if cached is None or self._triggers.labels is None:
                return
            cached.state.floating_ips[floating_ip.id] = HeardFloatingIp(floating_ip)
        self._triggers.labels.add(floating_ip.network_id)

    def forget_floating_ip(self, state: NetworkState, heard: HeardFloatingIp) -> None:
        """Unless a later event has replaced it."""
        with self._lock:
            if state.floating_ips.get(heard.floating_ip.id) is heard:
                del state.floating_ips[heard.floating_ip.id]

    def invalidate(self, network_id: str, scheduled: bool | None = None) -> None:
        """Have the network read again and reconciled, whether it is cached or not."""
        self.mark_stale(network_id, scheduled)
        self._triggers.passes.add(network_id)

    def mark_stale(self, network_id: str, scheduled: bool | None = None) -> None:
        """As `invalidate`, for a caller that runs the pass itself, or that queues an audit."""
        with self._lock:
            self._table.mark_stale([network_id], now := next(self._ticks))
            if scheduled is not None:
                self._table.networks[network_id].set_scheduled(scheduled, now)

    def holders(self, resource_ids: Collection[str]) -> set[str]:
        """The known networks that are, or that hold, any of these resources."""
        with self._lock:
            known = self._table.networks.keys() | self._table.released.keys()
            return known.intersection(resource_ids) | self._table.holders(resource_ids)

    def mark_all_stale(self) -> None:
        """For when any network may have gone to a peer unnoticed, and come back. Resync after."""
        with self._lock:
            self._table.all_invalidated_at = now = next(self._ticks)
            for cached in self._table.networks.values():
                cached.invalidated_at, cached.schedule_confirmed = now, False
                cached.audit_due = True
                call(cached.state.lsn, Metadata.invalidate_identities)

    def audit(self, network_id: str, *, background: bool = False) -> None:
        """Have a pass compare the network with what IPAM and the back end really hold."""
        with self._lock:
            if cached := self.get(network_id):
                cached.audit_due = True
        self._triggers.passes.add(network_id, background=background)

    def queue_due_audits(self) -> None:
        """A network that waits is retried too, since its audit may be what has failed."""
        for network_id, cached in self.all().items():
            if cached.audit_due or cached.state.waiting:
                self._triggers.passes.add(network_id, background=True)

    def mark_deleted(self, network_id: str, *, is_orphan: bool = False) -> None:
        """If the next read does not find the network, all that we hold for it is deleted."""
        with self._lock:
            now = next(self._ticks)
            self._table.mark_stale([network_id], now)
            if is_orphan and network_id not in self._table.deleted:
                cached = self._table.networks[network_id]
                cached.is_orphan = cached.state.auditing = True
            self._table.deleted.add(network_id, now)
        self._triggers.passes.add(network_id, background=is_orphan)

    def permit_deletions(self, network_id: str, addresses: Collection[str] | None = None) -> None:
        """Let an audit delete these guests, or any, though no event has announced that."""
        with self._lock:
            if cached := self.get(network_id):
                cached.invalidated_at = next(self._ticks)  # A stock listing may lack ports.
                cached.permitted.released.update(addresses or ())
                cached.permitted.is_confirmed |= addresses is None
        self.audit(network_id, background=addresses is not None)

    def abandon(self, network_id: str) -> None:
        """If the next read does not find the network, its identities alone are deleted."""
        with self._lock:
            self._table.mark_stale([network_id], next(self._ticks))
            self._table.networks[network_id].is_abandoned = True
        self._triggers.passes.add(network_id, background=True)

    # Reads

    def begin_read(self) -> int:
        """Call this before asking the server, and hand the result in with the answer."""
        with self._lock:
            return next(self._ticks)

    def known_ports(self, network_id: str) -> KnownPorts | None:
        """What the server need not send again, if it is unchanged."""
        return cached.last_read if (cached := self.get(network_id)) else None

    def merge(self, read: Snapshot, began: int) -> bool:
        """Returns whether the read showed anything new."""
        with self._lock:
            if self._table.released.get(read.network.id, 0) > began:
                return False
            cached = self._table.ensure(read.network.id)
            before = cached.network, cached.scheduled, cached.subnets, cached.ports
            for port_id in cached.merge(read, began, next(self._ticks), self._table.deleted):
                self._table.vanished.add(port_id, began)
            is_new = before != (cached.network, cached.scheduled, cached.subnets, cached.ports)
        self._triggers.withdrawals.add(read.network.id)
        return is_new

    def merge_absence(self, network_id: str, began: int) -> None:
        """A read has not found the network, though no event has announced its deletion."""
        with self._lock:
            old = self._table.ensure(network_id)
            is_abandoned = old.is_abandoned or old.may_have_lsn
            self._table.networks[network_id] = CachedNetwork(
                old.state,
                audit_due=old.audit_due or old.network is not None,  # In case it comes back.
                is_abandoned=is_abandoned,
                read_began=began,
                invalidated_at=old.invalidated_at,
            )
        if is_abandoned:
            self._triggers.withdrawals.add(network_id)
        if not old.is_abandoned:
            self._triggers.orphan_search.fire()

    def merge_schedule(self, ours: Collection[str], began: int) -> set[str]:
        """Take in a listing of the networks that are scheduled to us. Returns the changed ones."""
        with self._lock:
            for network_id in ours:
                if self._table.released.get(network_id, 0) < began:
                    self._table.ensure(network_id)
            changed = set()
            for network_id, cached in self._table.networks.items():
                before = cached.scheduled, cached.schedule_confirmed
                cached.set_scheduled(network_id in ours, began)
                if network_id in ours and began > self._table.all_invalidated_at:
                    cached.schedule_confirmed = cached.scheduled
                if before != (cached.scheduled, cached.schedule_confirmed):
                    changed.add(network_id)
            self.has_been_listed = True
            return changed

    # Dropping

    def drop_deleted(self, network_id: str) -> None:
        with self._lock:
            if cached := self._table.networks.pop(network_id, None):
                call(cached.state.lsn, Metadata.invalidate_identities)
            if cached and cached.is_orphan:  # It may come back, with a restored database.
                self._table.deleted.discard(network_id)
            else:
                self._table.deleted.add(network_id, next(self._ticks))

    def release_to_peer(self, network_id: str) -> bool:
        """Drop the network. If there is news of it since the last view, drop only our state."""
        with self._lock:
            cached = self._table.networks[network_id]
            # The back end's threads may still hold it.
            call(cached.state.lsn, Metadata.invalidate_identities)
            if cached.scheduled or cached.stale:
                cached.state = self._table.new_state(network_id)
                return False
            del self._table.networks[network_id]
            self._table.released[network_id] = next(self._ticks)
            return True

    def prune_released(self, existing: Collection[str], began: int) -> None:
        with self._lock:
            released = self._table.released.items()
            self._table.released = {
                key: at for key, at in released if key in existing or at > began
            }
