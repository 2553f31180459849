"""One pass over one network: from its picture to IPAM and NSX, and then to "ready"."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from ..model.gaps import is_served, suspect_ports
from ..model.lsn import Unserved
from ..model.resources import Snapshot
from ..model.sides import Custody
from ..rpc.neutron import NeutronClient
from .ipam_follower import IpamFollower, Rejections
from .lsn_server import IpamVerdict, LsnServer, Outcome
from .pictures import Pictures, View
from .readiness import Readiness
from .repairs import Repairs
from .status import MustRead, StatusBoard

LOG = logging.getLogger(__name__)

_CONTESTED_ROUNDS = 5


@dataclass(frozen=True)
class Reconciler:
    neutron: NeutronClient
    pictures: Pictures
    ipam: IpamFollower
    #: None: only IPAM is kept in step.
    lsns: LsnServer | None
    readiness: Readiness
    status: StatusBoard
    repairs: Repairs
    request_sweep: Callable[[], None]
    require_lease: Callable[[], None]

    def reconcile(self, network_id: str) -> None:
        """Raises if the network has to wait. Any pass can be repeated."""
        if not self.pictures.knows(network_id):  # It was queued again while it was dropped.
            return
        view = None if self.pictures.needs_read(network_id) else self._view(network_id)
        if view is None or view.snapshot.has_clash():
            view = self._read(network_id)
        try:
            self._settle(view)
        except MustRead:
            self._settle(self._read(network_id))
        if view and view.snapshot.may_lack_ports:
            self.pictures.note_complete(network_id)
        self.repairs.end_audit(network_id)

    def _settle(self, view: View | None) -> None:
        if view and self.lsns and self.lsns.is_contested(view):
            self._settle_contested(self.lsns, view)
        elif view:
            self._act(view)

    def _settle_contested(self, lsns: LsnServer, view: View) -> None:
        """Nobody tells us when another agent writes, so whoever has written looks once more."""
        for _ in range(_CONTESTED_ROUNDS):
            lsns.look_first(view.snapshot)
            fresh = self._read(view.snapshot.network.id)
            if fresh is None or not self._act(fresh):
                return
            view = fresh

    def _act(self, view: View) -> bool:
        """Returns whether it changed an LSN that is not ours."""
        custody = self.lsns.custody(view) if self.lsns else Custody.NOBODY
        if custody is Custody.PEER:
            self._cede(view.snapshot.network.id)
            return False
        return self._follow(view.snapshot, custody).changed

    def _view(self, network_id: str) -> View | None:
        view = self.pictures.view(network_id)
        if view and view.audit_due:
            self.repairs.begin_audit(network_id)
            self.ipam.distrust(network_id)
            if self.lsns:
                self.lsns.distrust(network_id)
        if view and view.stirred:  # What the pass writes is then no repair.
            self.repairs.end_audit(network_id)
        return view

    def _read(self, network_id: str) -> View | None:
        """None if the network is gone, which is then dealt with."""
        self.pictures.doubt(network_id)  # It stays in doubt if the read fails.
        began = self.pictures.begin_read()
        if snapshot := self.neutron.read_network(network_id):
            self.pictures.merge(snapshot, began)
            view = self._view(network_id)
            if view and view.snapshot.has_clash() and not snapshot.has_clash():
                # An event came during the read, and may be a late one. The pass goes on without
                # the ports that clash, so that a stream of such events holds up no other.
                self.pictures.doubt(network_id)
            return view
        self.readiness.forget(network_id)
        if self.pictures.is_condemned(network_id):
            self._retire(network_id)
        else:
            self.pictures.merge_absence(network_id, began)
            self.request_sweep()
        return None

    def _follow(self, snapshot: Snapshot, custody: Custody) -> Outcome:
        self.require_lease()
        unreported = self.readiness.withdraw_changed(snapshot)
        try:
            rejections = self.ipam.follow(snapshot)
        except MustRead:
            raise
        except Exception:  # Running guests should not suffer from an IPAM outage.
            rejected = self.ipam.last_rejections(snapshot.network.id)
            self._serve(snapshot, custody, IpamVerdict(rejected, pending=unreported))
            raise
        outcome = self._serve(snapshot, custody, IpamVerdict(rejections))
        self.status.set_unserved(snapshot.network.id, outcome.unserved + _as_gaps(rejections))
        if config := outcome.config:
            self.require_lease()
            accepted = (
                port
                for port in unreported
                if port.id not in rejections and is_served(snapshot, port, config)
            )
            self.readiness.add(snapshot.network.id, accepted)
        else:
            self.readiness.forget(snapshot.network.id)
        if outcome.wait:
            raise outcome.wait
        return outcome

    def _serve(self, snapshot: Snapshot, custody: Custody, ipam: IpamVerdict) -> Outcome:
        if self.lsns is None:
            return Outcome(None, suspect_ports(snapshot))
        return self.lsns.serve(snapshot, custody, ipam)

    def _cede(self, network_id: str) -> None:
        self._drop_memories(network_id)
        if self.pictures.cede(network_id):
            LOG.info("Network %s is left to the LSN agent that hosts it", network_id)

    def _retire(self, network_id: str) -> None:
        self.ipam.remove_network(network_id)
        if self.lsns:
            self.lsns.remove_network(network_id)
        self._drop_memories(network_id)
        self.pictures.forget(network_id)
        LOG.info("Network %s is gone, and so is all that we held for it", network_id)

    def _drop_memories(self, network_id: str) -> None:
        self.readiness.forget(network_id)
        self.ipam.forget(network_id)
        if self.lsns:
            self.lsns.forget(network_id)
        self.status.set_unserved(network_id, [])
        self.repairs.end_audit(network_id)


def _as_gaps(rejections: Rejections) -> list[Unserved]:
    return [
        Unserved(f"port {key}", f"it is not reported ready, since IPAM says: {why}", fault="ipam")
        for key, why in rejections.items()
    ]
