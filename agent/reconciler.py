"""One pass over one network: from its picture to IPAM and NSX, and then to "ready"."""

import logging

from ..ipam_drivers.errors import IPAMError
from ..model.gaps import is_served
from ..model.lsn import Unserved
from ..rpc.neutron import NeutronClient
from .ipam_follower import IpamFollower, Rejections
from .lsn_server import LsnServer, Outcome
from .pictures import Pictures, View
from .readiness import Readiness
from .status import StatusBoard

LOG = logging.getLogger(__name__)


class Reconciler:
    """Without an LsnServer it only keeps IPAM in step."""

    def __init__(
        self,
        neutron: NeutronClient,
        pictures: Pictures,
        ipam: IpamFollower,
        lsns: LsnServer | None,
        readiness: Readiness,
        status: StatusBoard,
    ) -> None:
        self._neutron = neutron
        self._pictures = pictures
        self._ipam = ipam
        self._lsns = lsns
        self._readiness = readiness
        self._status = status

    def reconcile(self, network_id: str) -> None:
        """Raises if the network has to wait. Any pass can be repeated."""
        if not self._pictures.knows(network_id):  # It was queued again while it was retired.
            return
        view = None if self._pictures.needs_read(network_id) else self._view(network_id)
        if view is None or view.snapshot.has_clash():
            view = self._read(network_id)
        if view is None:
            self._retire(network_id)
        else:
            self._follow(view)

    def _view(self, network_id: str) -> View | None:
        view = self._pictures.view(network_id)
        if view and view.audit_due:
            self._ipam.distrust(network_id)
            if self._lsns:
                self._lsns.distrust(network_id)
        return view

    def _read(self, network_id: str) -> View | None:
        self._pictures.doubt(network_id)  # It stays in doubt if the read fails.
        began = self._pictures.begin_read()
        snapshot = self._neutron.read_network(network_id)
        if snapshot is None:
            return None
        self._pictures.merge(snapshot, began)
        return self._view(network_id)

    def _follow(self, view: View) -> None:
        snapshot = view.snapshot
        self._readiness.withdraw_changed(snapshot)
        try:
            rejections = self._ipam.follow(snapshot)
        except IPAMError:
            self._serve(view)  # Running guests should not suffer from an outage of IPAM.
            raise
        outcome = self._serve(view)
        self._status.set_unserved(snapshot.network.id, outcome.unserved + _as_gaps(rejections))
        if config := outcome.config:
            accepted = (
                port
                for port in self._readiness.not_yet_served(snapshot)
                if port.id not in rejections and is_served(snapshot, port, config)
            )
            self._readiness.add(snapshot.network.id, accepted)
        else:
            self._readiness.forget(snapshot.network.id)
        if outcome.shortage:
            raise outcome.shortage

    def _serve(self, view: View) -> Outcome:
        return self._lsns.serve(view.snapshot, view.hosted) if self._lsns else Outcome(None, [])

    def _retire(self, network_id: str) -> None:
        self._readiness.forget(network_id)
        self._ipam.remove_network(network_id)
        if self._lsns:
            self._lsns.remove_network(network_id)
        self._status.set_unserved(network_id, [])
        self._pictures.forget(network_id)
        LOG.info("Network %s is gone, and so is all that we held for it", network_id)


def _as_gaps(rejections: Rejections) -> list[Unserved]:
    return [
        Unserved(f"port {port_id}", f"it is not reported ready, since IPAM says: {reason}")
        for port_id, reason in rejections.items()
    ]
